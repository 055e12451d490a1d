"""The trained model: the chance that a later sentence replaces an earlier one."""

import functools
import hashlib
import threading
from pathlib import Path

import numpy as np

from memfw.models.runtime import onnx_session
from memfw.screening.classifier import Table
from memfw.screening.pieces import END, START, Pieces, Vocabulary

WEIGHTS = Path(__file__).with_name("weights")

RELATIONS = ("replaces", "restates", "compatible")
REPLACES, RESTATES, COMPATIBLE = range(len(RELATIONS))
STAGES = 3
LONGEST = 80  # pieces that are read of each sentence
# A pair goes no further when a stage gives it less than this chance.
FLOORS = (0.1, 0.15, 0.0)


def encode(vocabulary: Vocabulary, earlier: str, later: str) -> Pieces:
    first, second = (vocabulary.encode(each)[:LONGEST] for each in (earlier, later))
    return [START, *first, END, *second, END]


class Model:
    def __init__(self, folder: Path) -> None:
        self._table = Table((folder / "pieces.npz").read_bytes())
        self._stages = [onnx_session(str(folder / f"stage{at}.onnx")) for at in range(STAGES)]
        self.chance = functools.lru_cache(maxsize=4096)(self._chance)

    def _chance(self, earlier: str, later: str) -> float:
        """One pair at a time: a quantised model's output depends on the rest of its batch."""
        states = self._table.embeddings(encode(self._table.vocabulary, earlier, later))[None]
        for stage, floor in zip(self._stages, FLOORS, strict=True):
            states, (logits,) = stage.run(None, {"states": states})
            odds = np.exp(logits - logits.max())
            if (chance := float(odds[REPLACES] / odds.sum())) < floor:
                break
        return chance


_loading, _load = threading.Lock(), functools.cache(Model)


def shipped() -> Model:
    """The package's own model, loaded once in a process."""
    with _loading:
        return _load(WEIGHTS)


@functools.cache
def digest() -> str:
    found = hashlib.sha256()
    for path in sorted(WEIGHTS.glob("*.*")):
        found.update(path.read_bytes())
    return found.hexdigest()
