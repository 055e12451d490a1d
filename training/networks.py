"""A multilingual MiniLM in two stages, each of which sorts every piece into the kinds."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from torch.nn import functional

from memfw.screening.classifier import KINDS
from memfw.screening.pieces import POSITIONS

BASE = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BASE_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
WIDTH, HEADS, LAYERS = 384, 12, 12
FROZEN, LOWER = 1, 4  # layers
DROPOUT = 0.1

Weights = dict[str, Tensor]


def base_file(name: str) -> Path:
    return Path(hf_hub_download(BASE, name, revision=BASE_REVISION))


class Layer(nn.Module):
    def __init__(self, weights: Weights, number: int) -> None:
        super().__init__()

        def load(module: nn.Module, *names: str) -> nn.Module:
            for kind, parameter in module.named_parameters():
                parts = [weights[f"encoder.layer.{number}.{name}.{kind}"] for name in names]
                parameter.data = torch.cat(parts)
            return module.requires_grad_(number >= FROZEN)

        parts = (f"attention.self.{part}" for part in ("query", "key", "value"))
        self.attend = load(nn.Linear(WIDTH, 3 * WIDTH), *parts)
        self.mix = load(nn.Linear(WIDTH, WIDTH), "attention.output.dense")
        self.mix_norm = load(nn.LayerNorm(WIDTH, 1e-12), "attention.output.LayerNorm")
        self.widen = load(nn.Linear(WIDTH, 4 * WIDTH), "intermediate.dense")
        self.narrow = load(nn.Linear(4 * WIDTH, WIDTH), "output.dense")
        self.norm = load(nn.LayerNorm(WIDTH, 1e-12), "output.LayerNorm")
        self.drop = nn.Dropout(DROPOUT)

    def forward(self, states: Tensor, mask: Tensor | None) -> Tensor:
        parts = self.attend(states).reshape(states.shape[0], -1, 3, HEADS, WIDTH // HEADS)
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
        # By hand, since torch's own attention is six times slower in bfloat16.
        attention = query * (WIDTH // HEADS) ** -0.5 @ key.transpose(2, 3)
        attended = (attention if mask is None else attention + mask).softmax(-1) @ value
        states = self.mix_norm(states + self.drop(self.mix(attended.transpose(1, 2).flatten(2))))
        change = self.drop(self.narrow(functional.gelu(self.widen(states))))
        return self.norm.forward(states + change)  # type: ignore[no-any-return]


class Stage(nn.Module):
    """From states to deeper states, and each piece's logits."""

    def __init__(self, weights: Weights, numbers: range) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(weights, number) for number in numbers)
        self.output = nn.Linear(WIDTH, len(KINDS))

    def forward(self, states: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        for layer in self.layers:
            states = layer(states, mask)
        return states, self.output(states)


class Lower(Stage):
    def __init__(self, weights: Weights) -> None:
        super().__init__(weights, range(LOWER))
        positions = weights["embeddings.position_embeddings.weight"][:POSITIONS]
        self.positions = nn.Buffer(
            positions + weights["embeddings.token_type_embeddings.weight"][0]
        )
        self.norm = nn.LayerNorm(WIDTH, 1e-12).requires_grad_(False)
        self.norm.weight.data = weights["embeddings.LayerNorm.weight"].clone()
        self.norm.bias.data = weights["embeddings.LayerNorm.bias"].clone()

    def forward(self, states: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return super().forward(self.norm(states + self.positions[: states.shape[1]]), mask)


class Upper(Stage):
    def __init__(self, weights: Weights) -> None:
        super().__init__(weights, range(LOWER, LAYERS))
