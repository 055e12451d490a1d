"""The weight rule. Weights are in thousandths."""

import math

LOWEST, FIRST, HIGHEST = 100, 1000, 3000
RATE = 0.2


def reweigh(weight: int, total: int, outcome: int) -> int:
    """The weight after `outcome`, where `total` is the sum of outcomes with this one."""
    valence = math.tanh(total)
    if valence * outcome < 0:
        return weight  # a bad outcome never raises a weight, nor a good one lowers it
    return round(min(max(weight * math.exp(RATE * valence), LOWEST), HIGHEST))
