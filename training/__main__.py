"""Train the classifier. By default this rewrites the weights that ship."""

from pathlib import Path

import click

from memfw.screening.classifier import WEIGHTS
from training import sources
from training.fit import train


@click.command(help=__doc__)
@click.option("--tuning", type=Path, help="Leave out the tuning sources too, and write here.")
@click.option("--epochs", default=4, show_default=True)
def main(tuning: Path | None, epochs: int) -> None:
    left_out = sources.SEALED + sources.TUNING if tuning else sources.SEALED
    rows = [*sources.own_rows(), *sources.public_rows(), *sources.background_rows()]
    train([row for row in rows if not row.source.startswith(left_out)], epochs, tuning or WEIGHTS)


main()
