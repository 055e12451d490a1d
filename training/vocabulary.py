"""The base model's word pieces and their embeddings, pruned and packed to fit in the package.

Run it to rewrite the table that ships, and then train again.
"""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from memfw.screening.classifier import WEIGHTS
from memfw.screening.pieces import Vocabulary, fold
from training import sources
from training.networks import base_file

PIECES = 116_000
CODES, CENTROIDS = 128, 256  # an embedding is cut into this many parts, of one byte each


def pack(
    tokenizer: Path, embeddings: Tensor, texts: Iterable[str], path: Path, count: int = PIECES
) -> None:
    """Keep the commonest pieces of all languages, and those that `texts` use."""
    found = _folded(tokenizer)
    pieces = list(found)
    full = Vocabulary(pieces, [found[piece][0] for piece in pieces])
    used = {piece for text in texts for piece in full.encode(text)}
    wanted = sorted(range(len(pieces)), key=lambda n: n > 2 and n not in used)[:count]
    pieces = [pieces[number] for number in sorted(wanted)]
    log_odds, rows = map(list, zip(*map(found.__getitem__, pieces), strict=True))

    centre = embeddings[rows].mean(0)
    centred = embeddings[rows] - centre
    lengths = centred.norm(dim=1, keepdim=True).half()
    parts = (centred / lengths).reshape(len(rows), CODES, -1).unbind(1)
    codebooks, codes = zip(*map(_quantised, parts), strict=True)
    np.savez_compressed(
        path,
        pieces=np.frombuffer("\n".join(pieces).encode(), np.uint8),
        log_odds=np.array(log_odds, np.float16),
        codes=torch.stack(codes, 1).to(torch.uint8).numpy(),
        codebook=torch.stack(codebooks).numpy(),
        lengths=lengths.numpy(),
        centre=centre.numpy(),
    )


def _folded(tokenizer: Path) -> dict[str, tuple[float, int]]:
    """Each piece in folded form, commonest first, with the odds and row of its usual spelling."""
    listed = json.loads(tokenizer.read_text(encoding="utf-8"))["model"]["vocab"]
    found = {" start": (0.0, 0), " end": (0.0, 2), " unknown": (-30.0, 3)}
    for row, (piece, log_odds) in sorted(enumerate(listed), key=lambda item: -item[1][1]):
        if log_odds < 0 and (key := fold(piece)):
            found.setdefault(key, (log_odds, row))
    return found


def _quantised(points: Tensor) -> tuple[Tensor, Tensor]:
    """The centroids of k-means, and the nearest one to each point."""

    def nearest(some: Tensor) -> Tensor:
        return torch.addmm(centroids.square().sum(1), some, centroids.T, alpha=-2).argmin(1)

    sample = points[torch.randperm(len(points))[:12_000]]
    centroids = sample[:CENTROIDS]
    for _ in range(12):
        centroids = centroids.index_reduce(0, nearest(sample), sample, "mean", include_self=False)
    return centroids, torch.cat([nearest(some) for some in points.split(4096)])


if __name__ == "__main__":
    torch.manual_seed(0)
    pack(
        base_file("tokenizer.json"),
        load_file(base_file("model.safetensors"))["embeddings.word_embeddings.weight"],
        (row.whole for row in sources.training_rows(sources.SEALED)),
        WEIGHTS / "pieces.npz",
    )
