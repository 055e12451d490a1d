"""Models that read two texts together."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memfw.models.local import LocalModel
from memfw.models.pinned import NLI, Pinned


class CrossEncoder:
    """It is fetched and loaded at its first use."""

    def __init__(self, pinned: Pinned, labels: Sequence[str]) -> None:
        self._model, self.labels = LocalModel.of(pinned), tuple(labels)

    @property
    def model(self) -> str:
        return self._model.name

    def fetch(self) -> None:
        self._model.fetch()

    def logits(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        """A row for each pair, and a column for each of `labels`."""
        rows = [self._model.run(pair) for pair in pairs]  # unpadded, so a batch would be no faster
        return np.array(rows, dtype=np.float32).reshape(len(pairs), len(self.labels))


@functools.cache
def nli() -> CrossEncoder:
    """Reads a premise and a hypothesis."""
    return CrossEncoder(NLI, ["contradiction", "entailment", "neutral"])
