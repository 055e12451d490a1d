"""Text to vectors: the interface, a local ONNX model, and a remote endpoint."""

import functools
import json
import os
from collections.abc import Mapping, Sequence

import numpy as np

from memfw._core import http
from memfw._core.embedding import Embedder, Vectors
from memfw._core.settings import ONNX_FILE, POOLINGS
from memfw.errors import InvalidInput, Unavailable
from memfw.models.local import LocalModel
from memfw_pl.ledger.encoding import Json

MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MAX_WIDTH = 4096

_PAGE, _LONGEST = 64, 2000  # texts in a request to an endpoint, and characters of each
_UNRELATED = (
    "The ferry leaves at dawn.",
    "Copper conducts heat well.",
    "She prefers jazz to opera.",
    "Quarterly revenue fell by a tenth.",
    "Knead the dough for ten minutes.",
    "The compiler rejected the patch.",
)


class OnnxEmbedder:
    """A sentence-transformers model in ONNX form: a folder, or a Hugging Face repository.

    `pooling` is how the model makes one vector of its tokens': `mean` or `cls`.
    """

    def __init__(
        self,
        place: str | os.PathLike[str],
        file: str = ONNX_FILE,
        pooling: str = "mean",
        revision: str | None = None,
    ) -> None:
        if pooling not in POOLINGS:
            raise InvalidInput(f"pooling must be mean or cls, not {pooling!r:.40}")
        self._model, self._pooling = LocalModel(os.fspath(place), file, revision), pooling
        # A short note is embedded for the screen and again for recall.
        self._embed_one = functools.lru_cache(maxsize=1024)(self._run)

    @functools.cached_property
    def model(self) -> str:
        name = self._model.name
        return name if self._pooling == "mean" else f"{name}+{self._pooling}"

    def embed(self, texts: Sequence[str]) -> Vectors:
        # One at a time: a quantised model's output depends on the rest of its batch.
        return np.stack([self._embed_one(text) for text in texts])

    def _run(self, text: str) -> Vectors:
        states = np.atleast_2d(self._model.run(text))
        return _unit(states[0] if self._pooling == "cls" else states.mean(axis=0))


class RemoteEmbedder:
    """A model at an OpenAI-compatible endpoint, which is sent every memory and query."""

    def __init__(
        self, url: str, model: str, api_key: str | None = None, timeout: float = 30
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise InvalidInput(f"the endpoint's model needs a name, not {model!r:.40}")
        self.model = model
        self._url, self._timeout = http.join(url, "embeddings"), timeout
        self._headers = http.bearer(self._url, api_key, "MEMFW_EMBEDDER_KEY")

    def embed(self, texts: Sequence[str]) -> Vectors:
        pages = (texts[at : at + _PAGE] for at in range(0, len(texts), _PAGE))
        return np.concatenate([self._request(page) for page in pages])

    def _request(self, texts: Sequence[str]) -> Vectors:
        body = {"model": self.model, "input": [text[:_LONGEST] for text in texts]}
        reply = http.post(self._url, body, self._headers, self._timeout)
        try:
            found = {row["index"]: row["embedding"] for row in json.loads(reply)["data"]}
            return np.stack([_unit(np.array(found[at], np.float32)) for at in range(len(texts))])
        except (ValueError, LookupError, TypeError):
            raise Unavailable("the embedder's reply is not one vector for each text") from None


def _unit(vector: Vectors) -> Vectors:
    if vector.ndim != 1 or not 0 < (length := np.linalg.norm(vector)) < np.inf:
        raise Unavailable("the embedder gave a vector without a direction")
    return np.asarray(vector / length, dtype=np.float32)


@functools.cache
def minilm() -> OnnxEmbedder:
    """The default embedder, and the screen's. It is loaded once in a process."""
    return OnnxEmbedder(MINILM, "onnx/model_quantized.onnx", revision=MINILM_REVISION)


def configured(chosen: Mapping[str, Mapping[str, str]]) -> Embedder:
    """The embedder that these settings name."""
    named = chosen["embedder"]
    if not named["model"]:
        return minilm()
    if named["url"]:
        return RemoteEmbedder(named["url"], named["model"])
    return _onnx(named["model"], named["file"], named["pooling"])


_onnx = functools.cache(OnnxEmbedder)


def describe(embedder: Embedder) -> Json:
    """A policy's `embedder`. `floor` is the cosine, in thousandths, that counts as unrelated."""
    if embedder.model == minilm().model:
        return {"model": embedder.model, "width": 384, "floor": 0}
    vectors = embedder.embed(_UNRELATED)
    if (width := vectors.shape[1]) > MAX_WIDTH:
        raise InvalidInput(f"the embedder has {width:,} dimensions, and the limit is {MAX_WIDTH:,}")
    mean = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean()
    # Recall's bars were set with MiniLM, where unrelated texts lie up to 0.1 apart.
    floor = round(1000 * float(np.clip((mean - 0.1) / 0.9, 0, 0.9)))
    return {"model": embedder.model, "width": width, "floor": floor}
