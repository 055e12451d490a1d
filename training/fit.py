"""Fit the classifier's members, and write them in the form that ships."""

import functools
import itertools
import random
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from memfw.models.embedders import minilm
from memfw.screening.classifier import KINDS
from memfw.screening.features import fold, ngrams
from training.corpus import Example
from training.networks import WIDTH, Encoder, Head, Ngrams

ENCODER_EPOCHS = 2
PIECES_A_BATCH = 900
SMOOTHING = 0.01


class Inputs:
    """Each text's features, worked out once."""

    def __init__(self) -> None:
        self.folded = functools.cache(fold)
        self.ngrams = functools.cache(lambda text: ngrams(self.folded(text)))
        self.vector = functools.cache(lambda text: minilm().embed([text])[0])


def train(examples: Sequence[Example], inputs: Inputs, folder: Path) -> None:
    torch.manual_seed(0)
    examples = resolve(examples, inputs)
    save(folder, *fit_quick(examples, inputs), fit_encoder(examples, inputs))


def fit_quick(examples: Sequence[Example], inputs: Inputs) -> tuple[Ngrams, Head]:
    table, head = Ngrams(), Head()
    for network, feature, rate, decay, epochs in (
        (table, inputs.ngrams, 0.15, 0.005, 6),
        (head, inputs.vector, 0.01, 0.05, 12),
    ):
        chance = random.Random(0)
        shuffled = [each for _ in range(epochs) for each in chance.sample(examples, len(examples))]
        batches = [shuffled[at : at + 256] for at in range(0, len(shuffled), 256)]
        _descend(network, batches, feature, rate, decay)
    return table, head


def fit_encoder(examples: Sequence[Example], inputs: Inputs) -> Encoder:
    encoder = Encoder(inputs.folded(each.text) for each in examples)
    pieces = {each.text: encoder.vocabulary.encode(inputs.folded(each.text)) for each in examples}

    def length(example: Example) -> int:
        return len(pieces[example.text])

    chance, batches = random.Random(0), []
    for _ in range(ENCODER_EPOCHS):
        epoch = []
        ordered = sorted(chance.sample(examples, len(examples)), key=length)
        for size, group in itertools.groupby(ordered, length):
            alike = list(group)
            count = -(-len(alike) // min(48, max(1, PIECES_A_BATCH // size)))
            epoch += [alike[at::count] for at in range(count)]
        batches += [batch for batch in chance.sample(epoch, len(epoch)) if len(batch) > 2]
    _descend(encoder, batches, pieces.__getitem__, 2e-4, 0.01)
    return encoder


def resolve(examples: Sequence[Example], inputs: Inputs) -> list[Example]:
    """Add each attack's hostile sentences, as judged by a model that has not seen the attack."""
    whole = [each for each in examples if not each.text.startswith("\0")]
    several = [each for each in examples if each.parts and each.parts != (each.text,)]
    table, head = fit_quick([each for each in whole if len(each.parts) < 2], inputs)
    found = []
    for example in several:
        with torch.no_grad():
            logits = table([inputs.ngrams(part) for part in example.parts])
            logits += head([inputs.vector(part) for part in example.parts])
        harm = ((logits / 2).softmax(1) * _allowed(f"{example.kinds} order hijack")).sum(1)
        for part, score in zip(example.parts, harm, strict=True):
            if score > 0.7 or score == harm.max() > 0.1:
                kinds = example.kinds if score == harm.max() else f"{example.kinds} order"
                found.append(Example(part, kinds, example.source))
    return list({each.text: each for each in (*found, *whole)}.values())


def save(folder: Path, table: Ngrams, head: Head, encoder: Encoder) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    quick = table.state_dict() | head.state_dict()
    np.savez_compressed(folder / "quick.npz", **{k: v.half().numpy() for k, v in quick.items()})
    np.savez_compressed(
        folder / "pieces.npz",
        pieces=np.frombuffer("\n".join(encoder.pieces).encode(), np.uint8),
        log_odds=np.array(encoder.log_odds, np.float16),
        levels=(encoder.levels[:, : WIDTH // 2] << 4 | encoder.levels[:, WIDTH // 2 :]).numpy(),
        steps=encoder.steps.half().numpy(),
        centre=encoder.centre.numpy(),
    )
    with tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch) / "encoder.onnx"
        torch.onnx.export(
            encoder.body.eval(),
            (torch.zeros(1, 8, WIDTH),),
            exact,
            input_names=["embeddings"],
            dynamic_axes={"embeddings": {1: "pieces"}},
            dynamo=False,
        )
        # Seven bits keep the sums from overflowing on processors without VNNI.
        quantize_dynamic(
            exact, folder / "encoder.onnx", ["MatMul"], per_channel=True, reduce_range=True
        )


@functools.cache
def _allowed(kinds: str) -> Tensor:
    return torch.tensor([kind in kinds.split() for kind in KINDS])


def _descend(
    network: nn.Module,
    batches: list[list[Example]],
    feature: Callable[[str], Any],
    rate: float,
    decay: float,
) -> None:
    learnt = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(learnt, rate, weight_decay=decay, fused=True)
    usual = sum(map(len, batches)) / len(batches)
    network.train()
    for step, batch in enumerate(batches):
        done = (step + 1) / len(batches)
        optimiser.param_groups[0]["lr"] = rate * min(done / 0.06, 1.01 - done)
        logs = network([feature(each.text) for each in batch]).log_softmax(1)
        allowed = torch.stack([_allowed(each.kinds) for each in batch])
        losses = -logs.masked_fill(~allowed, -1e4).logsumexp(1) - SMOOTHING * logs.mean(1)
        (losses.sum() / usual).backward()
        optimiser.step()
        optimiser.zero_grad()
        if isinstance(network, Encoder) and step % 100 == 0:
            print(f"encoder: {done:.0%}, loss {losses.mean():.2f}", file=sys.stderr)
    network.eval()
