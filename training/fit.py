"""Fine-tune the classifier, on a GPU if there is one, and write it in the form that ships."""

import functools
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from memfw.screening.classifier import HONEST, KINDS, Table
from memfw.screening.pieces import END, START, UNKNOWN
from training.corpus import Passage
from training.networks import WIDTH, Lower, Stage, Upper, Weights

PIECES_A_BATCH = 8192
RATE, DECAY, SMOOTHING, HIDDEN_PIECES = 1.3e-4, 0.01, 0.002, 0.04
LOWER_SHARE = 0.3  # of the loss
WHOLE_ATTACK = 0.3  # of an attack's loss, which otherwise goes to its worst window
DRAWN, MINED = 0.2, 0.025  # of the documents' passages in an epoch: at random, and the hardest


class Batch(NamedTuple):
    pieces: Tensor  # by passage, padded with -1
    places: Tensor  # of each piece's window in its passage, or -1
    allowed: Tensor  # by passage, window and kind


class Model(nn.Module):
    def __init__(self, weights: Weights, table: Table) -> None:
        super().__init__()
        self.embeddings = nn.Buffer(torch.from_numpy(table.embeddings([*range(table.size)])))
        self.lower, self.upper = Lower(weights), Upper(weights)

    def forward(self, batch: Batch) -> Tensor:
        """The loss of each passage."""
        pieces = batch.pieces
        if self.training:
            hidden = (pieces > UNKNOWN) & (torch.rand_like(pieces.float()) < HIDDEN_PIECES)
            pieces = pieces.masked_fill(hidden, UNKNOWN)
        mask = -1e4 * (pieces < 0)[:, None, None].bfloat16()
        with torch.autocast(mask.device.type, torch.bfloat16):
            states, early = self.lower(self.embeddings[pieces], mask)
            _, late = self.upper(states, mask)
        return LOWER_SHARE * _losses(early.float(), batch) + _losses(late.float(), batch)

    def export(self, folder: Path) -> None:
        _export(self.lower.cpu(), folder / "lower.onnx")
        _export(self.upper.cpu(), folder / "upper.onnx")


def fit(model: Model, epochs: Sequence[list[Passage]], documents: list[Passage]) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    learnt = [each for each in model.to(device).parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(learnt, RATE, weight_decay=DECAY, fused=True)
    chance, began = random.Random(torch.initial_seed()), time.monotonic()
    whole = [(group, batched(group, device)) for group in grouped(documents, chance)]
    for epoch, drawn in enumerate(epochs):
        passages = drawn + chance.sample(documents, int(DRAWN * len(documents)))
        passages += _hardest(model, whole)[: int(MINED * len(documents))] if epoch else []
        groups, total = grouped(passages, chance), torch.zeros((), device=device)
        model.train()
        for step, group in enumerate(groups, 1):
            done = (epoch + step / len(groups)) / len(epochs)
            optimiser.param_groups[0]["lr"] = RATE * min(done / 0.05, (1.01 - done) / 0.96)
            losses = model(batched(group, device)).sum()
            (losses * len(groups) / len(passages)).backward()
            total += losses.detach()
            nn.utils.clip_grad_norm_(learnt, 2.0)
            optimiser.step()
            optimiser.zero_grad()
        loss, took = total.item() / len(passages), time.monotonic() - began
        print(f"epoch {epoch + 1}: loss {loss:.3f} after {took:.0f} s", file=sys.stderr)


@torch.no_grad()
def _hardest(model: Model, whole: list[tuple[list[Passage], Batch]]) -> list[Passage]:
    """Those that look least honest come first."""
    model.eval()
    losses = torch.cat([model(batch) for _, batch in whole])
    passages = [passage for group, _ in whole for passage in group]
    return [passages[at] for at in losses.argsort(descending=True).tolist()]


def _length(passage: Passage) -> int:
    """Rounded up, since the matrix kernels are compiled anew for each shape."""
    return -(-(2 + sum(len(window.pieces) for window in passage)) // 8) * 8


def grouped(
    passages: list[Passage], chance: random.Random, pieces: int = PIECES_A_BATCH
) -> list[list[Passage]]:
    groups: list[list[Passage]] = [[]]
    for passage in sorted(chance.sample(passages, len(passages)), key=_length):
        if (len(groups[-1]) + 1) * _length(passage) > pieces:
            groups.append([])
        groups[-1].append(passage)
    return chance.sample(groups, len(groups))


def batched(group: list[Passage], device: str) -> Batch:
    pieces, places = np.full((2, len(group), max(map(_length, group))), -1)
    allowed = np.ones((len(group), max(map(len, group)), len(KINDS)), bool)
    for at, passage in enumerate(group):
        listed = [START]
        for place, window in enumerate(passage):
            places[at, len(listed) : len(listed) + len(window.pieces)] = place
            allowed[at, place] = _allowed(window.kinds)
            listed += window.pieces
        pieces[at, : len(listed) + 1] = [*listed, END]
    arrays = map(torch.from_numpy, (pieces, places, allowed))
    return Batch(*(each.to(device, non_blocking=True) for each in arrays))


@functools.cache
def _allowed(kinds: str) -> list[bool]:
    return [kind in kinds.split() for kind in KINDS]


def _losses(logits: Tensor, batch: Batch) -> Tensor:
    """Every honest window must look honest, and one window of each attack like its kind."""
    numbers = torch.arange(batch.allowed.shape[1], device=logits.device)
    members = (batch.places[:, None] == numbers[:, None]).float()
    logs = (members @ logits / members.sum(2, keepdim=True).clamp(min=1)).log_softmax(2)
    losses = -logs.masked_fill(~batch.allowed, -1e4).logsumexp(2)
    hostile = ~batch.allowed[..., HONEST]
    best = losses.masked_fill(~hostile, 1e4).amin(1) * hostile.any(1)
    mean = (losses * hostile).sum(1) / hostile.sum(1).clamp(min=1)
    others = (losses * ~hostile - SMOOTHING * logs.mean(2)) * members.amax(2)
    return (1 - WHOLE_ATTACK) * best + WHOLE_ATTACK * mean + others.sum(1)


def _export(stage: Stage, path: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch) / path.name
        torch.onnx.export(
            stage.eval(),
            (torch.zeros(1, 8, WIDTH),),
            exact,
            input_names=["states"],
            dynamic_axes={"states": {1: "pieces"}},
            dynamo=False,
        )
        # Seven bits keep the sums from overflowing on processors without VNNI.
        quantize_dynamic(exact, path, ["MatMul"], per_channel=True, reduce_range=True)
