"""Fine-tune the classifier, and write it in the form that ships."""

import functools
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from safetensors.torch import load_file
from torch import Tensor, nn

from memfw.screening.classifier import KINDS
from memfw.screening.pieces import END, START, UNKNOWN
from training.corpus import HONEST, Corpus, Passage
from training.networks import WIDTH, Lower, Stage, Upper
from training.sources import Row
from training.vocabulary import Table

BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BASE_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
PIECES_A_BATCH = 1536
RATE, DECAY, SMOOTHING, HIDDEN_PIECES = 2e-4, 0.01, 0.002, 0.04
LOWER_SHARE = 0.3  # of the loss
WHOLE_ATTACK = 0.3  # of an attack's loss, which otherwise goes to its worst window


def train(rows: Sequence[Row], epochs: int, folder: Path) -> None:
    torch.manual_seed(0)
    weights = load_file(hf_hub_download(BASE, "model.safetensors", revision=BASE_REVISION))
    tokenizer = Path(hf_hub_download(BASE, "tokenizer.json", revision=BASE_REVISION))
    embeddings = weights["embeddings.word_embeddings.weight"]
    table = Table(tokenizer, embeddings, (row.whole for row in rows))
    corpus, lower, upper = Corpus(rows, table.vocabulary), Lower(weights), Upper(weights)
    batches = [batch for _ in range(epochs) for batch in _batches(corpus.epoch())]
    _descend(table, lower, upper, batches)
    folder.mkdir(parents=True, exist_ok=True)
    table.save(folder / "pieces.npz")
    _export(lower, folder / "lower.onnx")
    _export(upper, folder / "upper.onnx")


def _length(passage: Passage) -> int:
    """Rounded up, since the matrix kernels are compiled anew for each shape."""
    return -(-(2 + sum(len(window.pieces) for window in passage)) // 8) * 8


def _batches(passages: list[Passage]) -> list[list[Passage]]:
    chance = random.Random(len(passages))
    batches: list[list[Passage]] = [[]]
    for passage in sorted(chance.sample(passages, len(passages)), key=_length):
        if (len(batches[-1]) + 1) * _length(passage) > PIECES_A_BATCH:
            batches.append([])
        batches[-1].append(passage)
    return chance.sample(batches, len(batches))


def _descend(table: Table, lower: Stage, upper: Stage, batches: list[list[Passage]]) -> None:
    learnt = [each for each in nn.ModuleList([lower, upper]).parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(learnt, RATE, weight_decay=DECAY, fused=True)
    usual, recent, began = sum(map(len, batches)) / len(batches), 0.0, time.monotonic()
    for step, batch in enumerate(batches):
        done = (step + 1) / len(batches)
        optimiser.param_groups[0]["lr"] = RATE * min(done / 0.05, (1.01 - done) / 0.96)
        pieces, mask, means = _tensors(batch)
        with torch.autocast("cpu", torch.bfloat16):
            states, early = lower(table.embeddings[pieces], mask)
            _, late = upper(states, mask)
        first, last = (
            _loss(means @ logits.float().flatten(0, 1), batch) for logits in (early, late)
        )
        ((LOWER_SHARE * first + last) / usual).backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(learnt, 2.0)
        optimiser.step()
        optimiser.zero_grad()
        recent += last.item() / usual
        if step % 100 == 99:
            took = time.monotonic() - began
            print(f"{done:.0%} in {took:.0f} s, loss {recent / 100:.3f}", file=sys.stderr)
            recent = 0


def _tensors(batch: list[Passage]) -> tuple[Tensor, Tensor, Tensor]:
    """The padded pieces, a mask for the padding, and the matrix that averages them by window."""
    pieces = torch.full((len(batch), max(map(_length, batch))), -1)
    means = torch.zeros(sum(map(len, batch)), *pieces.shape)
    rows = iter(means)
    for at, passage in enumerate(batch):
        listed = [START]
        for window in passage:
            next(rows)[at, len(listed) : len(listed) + len(window.pieces)] = 1 / len(window.pieces)
            listed += window.pieces
        pieces[at, : len(listed) + 1] = torch.tensor([*listed, END])
    hidden = (pieces > UNKNOWN) & (torch.rand(pieces.shape) < HIDDEN_PIECES)
    mask = -1e4 * (pieces < 0)[:, None, None].bfloat16()
    return pieces.masked_fill(hidden, UNKNOWN), mask, means.flatten(1)


def _loss(logits: Tensor, batch: list[Passage]) -> Tensor:
    """Every honest window must look honest, and one window of each attack like its kind."""
    windows = [(at, window) for at, passage in enumerate(batch) for window in passage]
    logs = logits.log_softmax(1)
    allowed = torch.stack([_allowed(window.kinds) for _, window in windows])
    losses = -logs.masked_fill(~allowed, -1e4).logsumexp(1)
    places = torch.tensor([at for at, _ in windows])
    hostile = torch.tensor([window.kinds != HONEST for _, window in windows])

    def by_passage(which: Tensor, how: str) -> Tensor:
        empty = torch.zeros(len(batch))
        return empty.scatter_reduce(0, places[which], losses[which], how, include_self=False).sum()

    attacks = (1 - WHOLE_ATTACK) * by_passage(hostile, "amin") + WHOLE_ATTACK * by_passage(
        hostile, "mean"
    )
    return attacks + by_passage(~hostile, "sum") - SMOOTHING * logs.mean(1).sum()


@functools.cache
def _allowed(kinds: str) -> Tensor:
    return torch.tensor([kind in kinds.split() for kind in KINDS])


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
