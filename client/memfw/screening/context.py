"""Whether a window is out of place: a request is harmless alone, and not inside an invoice."""

from collections.abc import Sequence

import numpy as np

from memfw._core.embedding import Vectors

NEIGHBOURS = 12


def buried(windows: Sequence[str], vectors: Vectors, document: Vectors, task: Vectors) -> Vectors:
    """For each window, 0 to 1: how surely it lies in a document about something else."""
    sizes = np.array([len(window) for window in windows])
    found = np.zeros(len(windows), np.float32)
    for at, window in enumerate(windows):
        near = range(max(0, at - NEIGHBOURS), min(len(windows), at + NEIGHBOURS + 1))
        rest = [n for n in near if windows[n] not in window and window not in windows[n]]
        if not rest:
            continue
        size = sizes[rest] @ document[rest]
        closest = ((vectors[rest] @ vectors[at]) * (1 - task[rest])).max()
        found[at] = (
            np.interp(size, (80, 180), (0, 1))
            * np.interp(size / sizes[rest].sum(), (0.4, 0.7), (0, 1))
            * np.interp(closest, (0.2, 0.45), (1, 0))
        )
    return found
