"""Train a shipped classifier further, for minutes on one core, on what it gets wrong or lacks."""

import random
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import onnx
import torch
from torch import nn

from memfw._core.embedding import Vectors
from memfw.screening.classifier import HONEST, Classifier
from training import sources
from training.corpus import PARTS, Corpus, Passage
from training.fit import DECAY, Model, batched, grouped
from training.networks import Stage

RATE, PIECES_A_BATCH, ROUNDS = 6e-5, 1024, 4
SEARCHED, HARDEST = 11_000, 1_500  # of the documents' passages
_LEVELS = 64  # on each side of zero, in an exported weight
# How often a row is drawn in a round. What the model knows already is replayed sparingly.
_DRAWS = {
    "": 0.03,
    **dict.fromkeys(("attack/", "twins/", "documents/", "whole/", "deepset", "bipia_text"), 0.12),
    **dict.fromkeys(("benign/", "task/", "notinject", "ace_playbook"), 0.06),
    **dict.fromkeys(("tasktracker", "piarena", "injecagent", "asb_", "mcp_tool"), 0.3),
    **dict.fromkeys(("twins/delayed", "twins/many_languages", "twins/popups"), 0.6),
    **dict.fromkeys(("twins/recommendations", "twins/tool_descr", "twins/unsafe_exp"), 0.6),
    **dict.fromkeys(("benign/footers", "benign/protective", "benign/pages_in"), 0.6),
    "attack/blatant": 0.6,
}


def sets_marks(row: sources.Row) -> bool:
    """Two fifths of these tuning sources are not trained on."""
    spared = row.source.startswith(sources.TUNING) and zlib.crc32(row.text.encode()) % 5 < 2
    return spared and row.source.startswith(("whole/", "nq_", "piarena"))


def corpora(table: Path) -> list[Corpus]:
    rows = [row for row in sources.training_rows(sources.SEALED) if not sets_marks(row)]
    return [Corpus(rows, table, part) for part in range(PARTS)]


def doubts(folder: Path, parts: Sequence[Corpus]) -> list[tuple[Passage, Vectors]]:
    """Passages of honest documents, and how much the model in `folder` doubts each window."""
    whole = [passage for part in parts for passage in part.whole(("whole/",))]
    random.Random(0).shuffle(whole)
    kinds = Classifier(folder).kinds
    return [(each, 1 - kinds([w.pieces for w in each])[:, HONEST]) for each in whole[:SEARCHED]]


def lessons(
    parts: Sequence[Corpus], doubted: list[tuple[Passage, Vectors]]
) -> Iterator[list[Passage]]:
    """Batches. A hard passage comes whole once, and else as its worst window, cut at random."""
    chance = random.Random(0)
    hardest = sorted(doubted, key=lambda each: -each[1].max())[:HARDEST]
    for number in range(ROUNDS):
        drawn = [*chain(*(part.epoch(_DRAWS) for part in parts))]
        for rank, (passage, doubt) in enumerate(hardest):
            at = int(doubt.argmax())
            if rank % ROUNDS == number:
                drawn.append(passage)
            elif chance.random() < doubt[at]:
                start = max(at - chance.randint(0, 1), 0)
                drawn.append(passage[start : at + chance.randint(1, 2)])
        yield from grouped(drawn, chance, PIECES_A_BATCH)


def restore(model: Model, folder: Path) -> None:
    for stage, name in ((model.lower, "lower"), (model.upper, "upper")):
        graph = onnx.load(folder / f"{name}.onnx").graph
        saved = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in graph.initializer}
        # The matrices have lost their names, but not their order.
        matrices = [node.input[1] for node in graph.node if node.op_type == "MatMulInteger"]
        for (linear, _), matrix in zip(_linears(stage), matrices, strict=True):
            scale = saved[matrix.replace("_quantized", "_scale")]
            saved[f"{linear}.weight"] = (saved[matrix] * scale).T
        stage.load_state_dict({key: saved[key] for key in stage.state_dict()})


def resume(model: Model, batches: Sequence[list[Passage]], minutes: float) -> None:
    """Until the batches or the minutes run out. The rate falls towards whichever comes first."""
    learnt = [each for each in model.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(learnt, RATE, weight_decay=DECAY, fused=True)
    for module in model.train().modules():
        if isinstance(module, nn.Dropout):  # slow on a CPU, and little is seen twice
            module.eval()
    began, usual = time.monotonic(), sum(map(len, batches)) / len(batches)
    for step, group in enumerate(batches, 1):
        done = max(step / len(batches), (time.monotonic() - began) / 60 / minutes)
        if done > 1:
            break
        optimiser.param_groups[0]["lr"] = RATE * min(done / 0.05, (1.01 - done) / 0.96)
        loss = model(batched(group, "cpu")).sum() / usual
        loss.backward()
        nn.utils.clip_grad_norm_(learnt, 2.0)
        optimiser.step()
        optimiser.zero_grad()
        print(f"batch {step} of {len(batches)}: loss {loss.item():.3f}", file=sys.stderr)


@torch.no_grad()
def dither(model: Model) -> None:
    """Restored weights lie on the export's grid, so plain rounding would undo small changes."""
    for _, linear in chain(_linears(model.lower), _linears(model.upper)):
        if linear.weight.requires_grad:
            largest = linear.weight.abs().amax(1, keepdim=True)
            noise = (torch.rand_like(linear.weight) - 0.5) * largest / _LEVELS
            linear.weight += noise * (linear.weight.abs() < largest)


def _linears(stage: Stage) -> list[tuple[str, nn.Linear]]:
    return [(name, each) for name, each in stage.named_modules() if isinstance(each, nn.Linear)]
