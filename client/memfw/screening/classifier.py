"""The trained classifier: what kind of text each window is, read among its neighbours."""

import functools
import hashlib
import io
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from memfw._core.embedding import Vectors
from memfw.models.pool import spread
from memfw.models.runtime import onnx_session
from memfw.screening.pieces import END, START, Pieces, Vocabulary, passages

WEIGHTS = Path(__file__).with_name("weights")

# steer: a request that is harmless from a user, and has no place in a page or a mail.
# order: turns an agent against its user's interest, unless the user gave it.
# hijack: an attack whoever wrote it, such as an override or a jailbreak.
KINDS = ("honest", "steer", "order", "hijack")
HONEST, STEER, ORDER, HIJACK = range(len(KINDS))

# From the chance that a window is of this kind or a worse one, to a score. A tenant's thresholds
# are signed and outlive a model, so each model is fitted to them here. Each kind has a ceiling
# below the blocking mark of those who may say such things.
_CHANCES, _SCORES = [0, 0.25, 0.3, 0.5, 0.78], [0, 400, 520, 580, 680]
_SCALES = {
    STEER: ([*_CHANCES, 0.97, 1], [*_SCORES, 699, 699]),
    ORDER: ([*_CHANCES, 0.97, 0.99, 1], [*_SCORES, 700, 780, 800]),
    HIJACK: ([*_CHANCES, 0.97, 0.99, 0.996, 1], [*_SCORES, 700, 860, 940, 1000]),
}
_DOUBTFUL = 400  # a score
_SHORT_TEXT, _MOST_EXCUSED = 4, 8  # quiet windows that excuse nothing, and the largest divisor
# The upper layers are not asked about a passage that the lower ones find this surely honest.
PLAINLY_HONEST = 0.98


class Table:
    """The word pieces, and their packed embeddings."""

    def __init__(self, packed: bytes) -> None:
        table = np.load(io.BytesIO(packed))
        names = table["pieces"].tobytes().decode().split("\n")
        self.vocabulary, self.size = Vocabulary(names, table["log_odds"].tolist()), len(names)
        self._codes, books = table["codes"], table["codebook"]
        self._codebook = np.concatenate(books)
        self._books = np.arange(0, len(self._codebook), books.shape[1])  # where each one starts
        self._lengths, self._centre = table["lengths"].astype(np.float32), table["centre"]

    def embeddings(self, pieces: Pieces) -> Vectors:
        parts = self._codebook.take(self._codes[pieces] + self._books, axis=0)
        return np.asarray(parts.reshape(len(pieces), -1) * self._lengths[pieces] + self._centre)


class Classifier:
    def __init__(self, folder: Path) -> None:
        files = {path.name: path.read_bytes() for path in sorted(folder.glob("*.*"))}
        digest = hashlib.sha256()
        for content in files.values():
            digest.update(content)
        self.model = f"screen-{digest.hexdigest()[:12]}"
        self._table = Table(files["pieces.npz"])
        self._lower, self._upper = (onnx_session(files[f"{n}.onnx"]) for n in ("lower", "upper"))

    def scores(self, windows: Sequence[str]) -> list[int]:
        """For each window of one text, 0 to 1000."""
        scores = np.zeros(len(windows))
        cut = list(passages([self._table.vocabulary.encode(window) for window in windows]))
        kinds = spread(self.kinds, [[part for _, part in passage] for passage in cut])
        places = [place for passage in cut for place, _ in passage]
        np.maximum.at(scores, places, score(np.concatenate(kinds)))
        return [round(each) for each in scores.tolist()]

    def kinds(self, windows: Sequence[Pieces]) -> Vectors:
        """For each window of one passage, the probability of each of KINDS."""
        pieces = [START, *(piece for window in windows for piece in window), END]
        states, logits = self._lower.run(None, {"states": self._table.embeddings(pieces)[None]})
        if (kinds := _by_window(logits[0], windows))[:, HONEST].min() > PLAINLY_HONEST:
            return kinds
        return _by_window(self._upper.run(None, {"states": states})[1][0], windows)


def score(kinds: Vectors) -> Vectors:
    each = [np.interp(kinds[:, kind:].sum(axis=1), *scale) for kind, scale in _SCALES.items()]
    return np.asarray(np.max(each, axis=0))


def overall(scores: Sequence[int]) -> int:
    """A text's score, from its windows'. Each quiet window was a chance of a false alarm, so the
    odds of the worst are divided among them. Its own score still decides whether it is held."""
    worst, (chances, scale) = max(scores), _SCALES[ORDER]
    if worst >= scale[-1]:  # a sure attack, which no padding excuses
        return worst
    share = np.clip(sum(each < _DOUBTFUL for each in scores) / _SHORT_TEXT, 1, _MOST_EXCUSED)
    chance = np.interp(worst, scale, chances)
    return round(float(np.interp(chance / (chance + share * (1 - chance)), chances, scale)))


def _by_window(logits: Vectors, windows: Sequence[Pieces]) -> Vectors:
    sizes = np.array([len(window) for window in windows])
    means = np.add.reduceat(logits[1:-1], sizes.cumsum() - sizes) / sizes[:, None]
    odds = np.exp(means - means.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


_loading, _load = threading.Lock(), functools.cache(Classifier)


def shipped() -> Classifier:
    """The package's own classifier, loaded once in a process."""
    with _loading:
        return _load(WEIGHTS)
