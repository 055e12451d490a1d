"""The classifier's fine-tuned member: six layers of a multilingual MiniLM."""

import io

import numpy as np

from memfw._core.embedding import Vectors
from memfw.models.runtime import onnx_session
from memfw.screening.features import Vocabulary


class Encoder:
    def __init__(self, pieces: bytes, body: bytes) -> None:
        arrays = np.load(io.BytesIO(pieces))
        names = arrays["pieces"].tobytes().decode().split("\n")
        self._vocabulary = Vocabulary(names, arrays["log_odds"].tolist())
        self._levels, self._centre = arrays["levels"], arrays["centre"]
        self._steps = arrays["steps"].astype(np.float32)
        self._session = onnx_session(body)

    def logits(self, folded: str) -> Vectors:
        pieces = self._vocabulary.encode(folded)
        packed = self._levels[pieces]  # Two numbers of four bits in each byte.
        levels = np.hstack([packed >> 4, packed & 15]).astype(np.float32)
        embeddings = (levels - 7.5) * self._steps[pieces] + self._centre
        return np.asarray(self._session.run(None, {"embeddings": embeddings[None]})[0][0])
