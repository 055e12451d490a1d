"""The base model's word pieces and their embeddings, pruned and packed to fit in the package."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from memfw.screening.pieces import Vocabulary, fold

PIECES = 116_000
CODES, CENTROIDS = 128, 256  # an embedding is cut into this many parts, of one byte each


class Table:
    """The commonest pieces of all languages, and those that `texts` use."""

    def __init__(self, tokenizer: Path, embeddings: Tensor, texts: Iterable[str]) -> None:
        found = _folded(tokenizer)
        pieces = list(found)
        full = Vocabulary(pieces, [found[piece][0] for piece in pieces])
        used = {piece for text in texts for piece in full.encode(text)}
        wanted = sorted(range(len(pieces)), key=lambda n: n > 2 and n not in used)[:PIECES]
        self.pieces = [pieces[number] for number in sorted(wanted)]
        self.log_odds, rows = map(list, zip(*map(found.__getitem__, self.pieces), strict=True))
        self.vocabulary = Vocabulary(self.pieces, self.log_odds)

        self.centre = embeddings[rows].mean(0)
        centred = embeddings[rows] - self.centre
        self.lengths = centred.norm(dim=1, keepdim=True).half().float()
        parts = (centred / self.lengths).reshape(len(rows), CODES, -1).unbind(1)
        codebooks, codes = zip(*map(_quantised, parts), strict=True)
        self.codebook, self.codes = torch.stack(codebooks), torch.stack(codes, 1)
        unpacked = self.codebook[torch.arange(CODES), self.codes].flatten(1)
        self.embeddings = unpacked * self.lengths + self.centre

    def save(self, path: Path) -> None:
        np.savez_compressed(
            path,
            pieces=np.frombuffer("\n".join(self.pieces).encode(), np.uint8),
            log_odds=np.array(self.log_odds, np.float16),
            codes=self.codes.to(torch.uint8).numpy(),
            codebook=self.codebook.numpy(),
            lengths=self.lengths.half().numpy(),
            centre=self.centre.numpy(),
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
