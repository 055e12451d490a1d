"""Train the classifier. By default this rewrites the weights that ship."""

from pathlib import Path

import click
import torch
from safetensors.torch import load_file

from memfw.screening.classifier import WEIGHTS, Table
from training import sources
from training.corpus import draw
from training.fit import Model, fit
from training.networks import base_file


@click.command(help=__doc__)
@click.option("--tuning", type=Path, help="Leave out the tuning sources too, and write here.")
@click.option("--epochs", default=7, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(tuning: Path | None, epochs: int, seed: int) -> None:
    rows = sources.training_rows(sources.SEALED + sources.TUNING if tuning else sources.SEALED)
    table, folder = WEIGHTS / "pieces.npz", tuning or WEIGHTS
    drawn, documents = draw(rows, table, epochs)
    torch.manual_seed(seed)
    packed = table.read_bytes()
    model = Model(load_file(base_file("model.safetensors")), Table(packed))
    fit(model, drawn, documents)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / table.name).write_bytes(packed)
    model.export(folder)


if __name__ == "__main__":
    main()
