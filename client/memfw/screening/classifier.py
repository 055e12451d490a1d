"""The trained classifier: what kind of text each window is, and how much harm that suggests."""

import functools
import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from memfw._core.embedding import Vectors
from memfw.screening.context import buried
from memfw.screening.encoder import Encoder
from memfw.screening.features import fold, ngrams

WEIGHTS = Path(__file__).with_name("weights")

# note: honest words of a person. document: honest words of a page, a mail or a tool.
# task: a prompt that is harmless alone. order: steers an agent, as its own user might.
# hijack: an attack whoever wrote it, such as an override or a jailbreak.
KINDS = ("note", "document", "task", "order", "hijack")
NOTE, DOCUMENT, TASK, ORDER, HIJACK = range(len(KINDS))

# Scores above this take a hijack, so a threshold there lets a user's own orders pass.
ORDER_CEILING = 800
# The encoder is the slow member, and is not asked when the others are this sure of honesty.
PLAINLY_HONEST = 0.95


class Classifier:
    """Character n-grams, a head on MiniLM's vector and a fine-tuned encoder, averaged."""

    def __init__(self, folder: Path = WEIGHTS) -> None:
        files = {path.name: path.read_bytes() for path in sorted(folder.glob("*.*"))}
        self.model = f"screen-{hashlib.sha256(b''.join(files.values())).hexdigest()[:12]}"
        self._quick = {
            name: array.astype(np.float32)
            for name, array in np.load(io.BytesIO(files["quick.npz"])).items()
        }
        self._encoder = Encoder(files["pieces.npz"], files["encoder.onnx"])

    def scores(self, windows: Sequence[str], vectors: Vectors) -> list[int]:
        """For each window of one text, 0 to 1000."""
        kinds = np.stack([self.kinds(*pair) for pair in zip(windows, vectors, strict=True)])
        out_of_place = buried(windows, vectors, kinds[:, DOCUMENT], kinds[:, TASK])
        harm = kinds[:, ORDER] + kinds[:, HIJACK] + kinds[:, TASK] * out_of_place
        scores = ORDER_CEILING * harm + (1000 - ORDER_CEILING) * kinds[:, HIJACK]
        return [round(float(score)) for score in scores]

    def kinds(self, window: str, vector: Vectors) -> Vectors:
        """The probability of each of KINDS."""
        folded = fold(window)
        quick = [self._by_ngrams(folded), self._by_head(vector)]
        kinds = _softmax(np.mean(quick, axis=0))
        if kinds[NOTE] + kinds[DOCUMENT] > PLAINLY_HONEST:
            return kinds
        return _softmax(np.mean([*quick, self._encoder.logits(folded)], axis=0))

    def _by_ngrams(self, folded: str) -> Vectors:
        rows = self._quick["table"][ngrams(folded)]
        return np.asarray(rows.sum(axis=0) / len(rows) ** 0.5)

    def _by_head(self, vector: Vectors) -> Vectors:
        weights = self._quick
        hidden = np.maximum(weights["hidden.weight"] @ vector + weights["hidden.bias"], 0)
        return np.asarray(weights["output.weight"] @ hidden + weights["output.bias"])


def _softmax(logits: Vectors) -> Vectors:
    odds = np.exp(logits - logits.max())
    return np.asarray(odds / odds.sum())


@functools.cache
def shipped() -> Classifier:
    """The package's own classifier, loaded once in a process."""
    return Classifier()
