"""The geometry of a memory's weight over its history, one step an entry."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from memfw.results import Event

LEFT, RIGHT, TOP, BOTTOM = 36, 552, 12, 152
_TICKS = (0.1, 0.3, 1, 3)


class Band(NamedTuple):
    label: str | None
    x: float
    width: float


class Plot(NamedTuple):
    path: str
    ticks: list[tuple[float, float]]  # a weight and its height
    bands: list[Band]
    left: int = LEFT
    right: int = RIGHT


def plot(history: Sequence[Event]) -> Plot:
    step = (RIGHT - LEFT) / len(history)
    path = f"M{LEFT} {_height(history[0].weight)}" + "".join(
        f"V{_height(event.weight)}H{LEFT + step * count:.1f}"
        for count, event in enumerate(history, 1)
    )
    bands, x = [], float(LEFT)
    for label, events in groupby(history, lambda event: event.label):
        width = step * len(list(events))
        bands.append(Band(label, round(x, 1), round(width, 1)))
        x += width
    return Plot(path, [(weight, _height(weight)) for weight in _TICKS], bands)


def _height(weight: float) -> float:
    """Outcomes multiply a weight, so the scale is logarithmic."""
    share = math.log(weight / _TICKS[0], _TICKS[-1] / _TICKS[0])
    return round(BOTTOM - share * (BOTTOM - TOP), 1)
