"""Train the relation model, and rewrite the weights that ship."""

from pathlib import Path
from random import Random

import click
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

from bench.report import records
from memfw.relating.model import WEIGHTS
from memfw.screening.classifier import Table
from training import vocabulary
from training.relation import mining
from training.relation.examples import families
from training.relation.fit import Network, fit

BASE = "cross-encoder/nli-deberta-v3-xsmall"
BASE_REVISION = "a150876415327c80daeff35ca6f68f5ed8cf5c24"
PIECES = 64_000


def base_file(name: str) -> Path:
    return Path(hf_hub_download(BASE, name, revision=BASE_REVISION))


def pack(embeddings: torch.Tensor, path: Path) -> None:
    """The commonest pieces, and those that everyday notes and other languages need."""
    texts = [row[side] for row in records("note_pairs.jsonl") for side in ("earlier", "later")]
    everyday = ("xcopa", "storybooks", "mgsm")
    texts += [
        row["text"][:300] for row in records("multilingual.jsonl") if row["source"] in everyday
    ]
    embeddings[0] = embeddings[1]  # this model starts a text with its second piece
    vocabulary.pack(base_file("tokenizer.json"), embeddings, texts, path, PIECES)


@click.command(help=__doc__)
@click.option("--epochs", default=2, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(epochs: int, seed: int) -> None:
    torch.manual_seed(seed)
    weights, table = load_file(base_file("model.safetensors")), WEIGHTS / "pieces.npz"
    if not table.exists():
        pack(weights["deberta.embeddings.word_embeddings.weight"], table)
    network, chance = Network(weights, Table(table.read_bytes())), Random(0)
    taught = [family for family in families() if not family.is_held_out]
    fit(network, taught, [*mining.agreeing(chance)], [*mining.swapped(chance)], epochs)
    for number, stage in enumerate(network.stages):
        stage.export(WEIGHTS / f"stage{number}.onnx")


if __name__ == "__main__":
    main()
