"""DeBERTa v3 in stages, each of which says how the later sentence stands to the earlier."""

import tempfile
from pathlib import Path

import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from torch.nn import functional

from memfw.relating.model import RELATIONS, STAGES

WIDTH, HEADS, LAYERS = 384, 6, 12
REACH = 64  # pieces that are further apart count as this far
FROZEN = 3  # layers

Weights = dict[str, Tensor]


def _loaded(module: nn.Module, weights: Weights, *names: str) -> nn.Module:
    for kind, parameter in module.named_parameters():
        parameter.data = torch.cat([weights[f"{name}.{kind}"] for name in names])
    return module


def _norm(weights: Weights, name: str) -> nn.Module:
    return _loaded(nn.LayerNorm(WIDTH, 1e-7), weights, f"{name}.LayerNorm")


def _heads(states: Tensor) -> Tensor:
    return states.reshape(states.shape[0], -1, HEADS, WIDTH // HEADS).transpose(1, 2)


class Layer(nn.Module):
    def __init__(self, weights: Weights, number: int) -> None:
        super().__init__()
        name = f"deberta.encoder.layer.{number}"
        parts = (f"{name}.attention.self.{part}_proj" for part in ("query", "key", "value"))
        self.attend = _loaded(nn.Linear(WIDTH, 3 * WIDTH), weights, *parts)
        self.mix = _loaded(nn.Linear(WIDTH, WIDTH), weights, f"{name}.attention.output.dense")
        self.mix_norm = _norm(weights, f"{name}.attention.output")
        self.widen = _loaded(nn.Linear(WIDTH, 4 * WIDTH), weights, f"{name}.intermediate.dense")
        self.narrow = _loaded(nn.Linear(4 * WIDTH, WIDTH), weights, f"{name}.output.dense")
        self.norm = _norm(weights, f"{name}.output")
        self.requires_grad_(number >= FROZEN)
        # Each distance's query and key are worked out once, and not trained.
        table = weights["deberta.encoder.rel_embeddings.weight"]
        near = table[None, len(table) // 2 - REACH : len(table) // 2 + REACH]
        with torch.no_grad():
            query, key, _ = self.attend(_norm(weights, "deberta.encoder")(near)).chunk(3, -1)
        self.queries, self.keys = (nn.Buffer(_heads(each).contiguous()) for each in (query, key))

    def forward(self, states: Tensor, distances: Tensor, mask: Tensor | None) -> Tensor:
        parts = self.attend(states).reshape(states.shape[0], -1, 3, HEADS, WIDTH // HEADS)
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
        key = key.transpose(2, 3)
        # The tables stand on the left, where the quantiser leaves them alone.
        to_place = (self.keys @ query.transpose(2, 3)).transpose(2, 3).gather(3, distances)
        from_place = (self.queries @ key).gather(2, distances)
        attention = (query @ key + to_place + from_place) * (3 * WIDTH // HEADS) ** -0.5
        attended = (attention if mask is None else attention + mask).softmax(-1) @ value
        states = self.mix_norm(states + self.mix(attended.transpose(1, 2).flatten(2)))
        return self.norm(states + self.narrow(functional.gelu(self.widen(states))))


class Stage(nn.Module):
    """From states to deeper states, and the logits of RELATIONS."""

    def __init__(self, weights: Weights, number: int) -> None:
        super().__init__()
        size = LAYERS // STAGES
        self.enter = nn.Identity() if number else _norm(weights, "deberta.embeddings")
        self.enter.requires_grad_(False)
        self.layers = nn.ModuleList(Layer(weights, number * size + at) for at in range(size))
        self.pool, self.output = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, len(RELATIONS))
        self.is_last = number == STAGES - 1
        if self.is_last:
            _loaded(self.pool, weights, "pooler.dense")
            _loaded(self.output, weights, "classifier")

    def forward(self, states: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        places = torch.arange(states.shape[1], device=states.device)
        distances = (places[:, None] - places + REACH).clamp(0, 2 * REACH - 1)
        distances = distances.expand(states.shape[0], HEADS, -1, -1)
        states = self.enter(states)
        for layer in self.layers:
            states = layer(states, distances, mask)
        if self.is_last:
            return states, self.output(functional.gelu(self.pool(states[:, 0])))
        # In the lower layers, the first piece has not yet gathered the rest.
        features = functional.gelu(self.pool(states))
        return states, self.output((features if mask is None else features + mask[:, 0].mT).amax(1))

    def export(self, path: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            exact = Path(scratch) / path.name
            torch.onnx.export(
                self.cpu().eval(),
                (torch.zeros(1, 8, WIDTH),),
                exact,
                input_names=["states"],
                dynamic_axes={"states": {1: "pieces"}},
                dynamo=False,
            )
            # Seven bits keep the sums from overflowing on processors without VNNI.
            quantize_dynamic(exact, path, ["MatMul"], per_channel=True, reduce_range=True)
