"""Fine-tune the stages together, on a GPU if there is one."""

import sys
from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor, nn

from memfw.relating.model import COMPATIBLE, REPLACES, STAGES, encode
from memfw.screening.classifier import Table
from memfw.screening.pieces import UNKNOWN
from training.relation.corpus import Example, draw
from training.relation.examples import Family
from training.relation.network import Stage, Weights

BATCH, RATE, DECAY, SMOOTHING, HIDDEN_PIECES = 32, 8e-5, 0.01, 0.02, 0.02
EARLY_SHARE = 0.25  # of the loss, for each stage but the last
UNSURE, AGREEING, SWAPPED = 0.35, 700, 150  # in an epoch: a share, and two counts


class Network(nn.Module):
    def __init__(self, weights: Weights, table: Table) -> None:
        super().__init__()
        self.vocabulary = table.vocabulary
        self.embeddings = nn.Buffer(torch.from_numpy(table.embeddings([*range(table.size)])))
        self.stages = nn.ModuleList(Stage(weights, number) for number in range(STAGES))

    def forward(self, examples: Sequence[Example]) -> Tensor:
        """Logarithms of chances, by stage, example and relation."""
        rows = [encode(self.vocabulary, each.earlier, each.later) for each in examples]
        length = -(-max(map(len, rows)) // 8) * 8
        pieces = torch.tensor([row + [-1] * (length - len(row)) for row in rows])
        pieces = pieces.to(self.embeddings.device, non_blocking=True)
        hidden = (pieces > UNKNOWN) & (torch.rand_like(pieces.float()) < HIDDEN_PIECES)
        pieces = pieces.masked_fill(hidden, UNKNOWN)
        states, found = self.embeddings[pieces], []
        mask = -1e4 * (pieces < 0)[:, None, None].bfloat16()
        with torch.autocast(mask.device.type, torch.bfloat16):
            for stage in self.stages:
                states, logits = stage(states, mask)
                found.append(logits)
        return torch.stack(found).float().log_softmax(2)


def fit(
    network: Network,
    families: Sequence[Family],
    agreeing: list[Example],
    swapped: list[Example],
    epochs: int,
) -> None:
    network.to("cuda" if torch.cuda.is_available() else "cpu")
    learnt = [each for each in network.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(learnt, RATE, weight_decay=DECAY, fused=True)
    chance = Random(torch.initial_seed())
    for epoch in range(epochs):
        drawn = draw(families, chance)
        examples = [each for each in drawn if each.is_sure or chance.random() < UNSURE]
        examples += chance.sample(agreeing, AGREEING) + chance.sample(swapped, SWAPPED)
        examples.sort(key=lambda each: _length(each) * chance.uniform(0.9, 1.1))
        batches = [examples[at : at + BATCH] for at in range(0, len(examples), BATCH)]
        for step, batch in enumerate(chance.sample(batches, len(batches)), 1):
            done = (epoch + step / len(batches)) / epochs
            optimiser.param_groups[0]["lr"] = RATE * min(done / 0.02, 1.01 - done)
            _loss(network(batch), batch).backward()
            nn.utils.clip_grad_norm_(learnt, 1.0)
            optimiser.step()
            optimiser.zero_grad()
        print(f"epoch {epoch + 1}: {len(examples):,} pairs", file=sys.stderr)


def _length(example: Example) -> int:
    return len(example.earlier) + len(example.later)


def _loss(logs: Tensor, batch: Sequence[Example]) -> Tensor:
    labels = torch.tensor([(each.relation, each.is_sure) for each in batch])
    relations, sure = labels.to(logs.device, non_blocking=True).unbind(1)
    exact = logs.gather(2, relations[None, :, None].expand(STAGES, -1, 1))[..., 0]
    # What counts most is whether it replaces: many a compatible sentence restates a part.
    others = logs[..., REPLACES + 1 : COMPATIBLE + 1].logsumexp(2)
    right = torch.where(relations == REPLACES, exact, others)
    # An unsure label's loss is bounded, so that a wrong one can be ignored.
    losses = torch.where(sure > 0, -right - 0.2 * exact, 2 * (1 - (right / 2).exp()))
    by_stage = (losses - SMOOTHING * (logs[..., REPLACES] + others) / 2).sum(1) / BATCH
    return EARLY_SHARE * by_stage[:-1].sum() + by_stage[-1]
