"""The weight rule. Weights are in thousandths, and `total` sums the outcomes with this one."""

import math

LOWEST, FIRST, HIGHEST = 100, 1000, 3000
RATE = 0.2
_LEAST_VALENCE = 0.05  # enough to move the lowest weight
_FAR = 20  # a total whose aim is out of any step's reach


def reweigh(weight: int, total: int, outcome: int) -> int:
    """One step in the outcome's direction, as near as it can get to what the total has earned."""
    aim = FIRST * math.exp(RATE * math.tanh(1) * min(max(total, -_FAR), _FAR))
    least = weight * math.exp(RATE * outcome * _LEAST_VALENCE)
    most = weight * math.exp(RATE * outcome)
    return _bounded(sorted([least, aim, most])[1])


def reweigh_in_format_1(weight: int, total: int, outcome: int) -> int:
    valence = math.tanh(total)
    return weight if valence * outcome < 0 else _bounded(weight * math.exp(RATE * valence))


def _bounded(weight: float) -> int:
    return round(min(max(weight, LOWEST), HIGHEST))
