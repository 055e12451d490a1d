"""Train the classifier. By default this rewrites the weights that ship."""

from pathlib import Path

import click
import torch
from safetensors.torch import load_file

from memfw.screening.classifier import WEIGHTS, Table
from training import resume, sources
from training.corpus import draw
from training.fit import Model, fit
from training.networks import base_file


@click.command(help=__doc__)
@click.option("--tuning", type=Path, help="Leave out the tuning sources too, and write here.")
@click.option("--epochs", default=7, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--resume", "start", type=Path, help="Go on from the weights in this folder.")
@click.option("--minutes", default=11.0, show_default=True, help="The longest to go on for.")
def main(tuning: Path | None, epochs: int, seed: int, start: Path | None, minutes: float) -> None:
    if start and tuning:
        raise click.UsageError("--resume leaves out its own tuning rows, and takes no --tuning.")
    table, folder = WEIGHTS / "pieces.npz", tuning or WEIGHTS
    torch.manual_seed(seed)
    packed = table.read_bytes()
    model = Model(load_file(base_file("model.safetensors")), Table(packed))
    if start:
        resume.restore(model, start)
        parts = resume.corpora(table)
        resume.resume(model, [*resume.lessons(parts, resume.doubts(start, parts))], minutes)
        resume.dither(model)
    else:
        left_out = sources.SEALED + sources.TUNING if tuning else sources.SEALED
        fit(model, *draw(sources.training_rows(left_out), table, epochs))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / table.name).write_bytes(packed)
    model.export(folder)


if __name__ == "__main__":
    main()
