"""A model that runs in this process, from a folder or a Hugging Face repository."""

import functools
import hashlib
import json
import mmap
import re
import threading
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from memfw.errors import InvalidInput, Unavailable
from memfw.models.hub import NotOffered, Repository
from memfw.models.pinned import WEIGHTS, Pinned
from memfw.models.pool import Task
from memfw.models.runtime import Tokenize, onnx_session, tokenizer

if TYPE_CHECKING:
    import onnxruntime

# An ONNX tensor that is kept in another file has this protobuf pair: "location", then the
# length and text of the file's name.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f])")


class LocalModel:
    """`file` is in ONNX form or, with a `graph`, holds that graph's weights as safetensors."""

    def __init__(
        self, place: str, file: str, revision: str | None = None, graph: Path | None = None
    ) -> None:
        self._place, self._file, self._revision, self._graph = place, file, revision, graph
        self._repository = Repository(place, revision)
        self._lock = threading.Lock()

    @classmethod
    def of(cls, pinned: Pinned) -> Self:
        return cls(pinned.repository, WEIGHTS, pinned.revision, pinned.graph)

    @functools.cached_property
    def name(self) -> str:
        """It differs whenever the weights do."""
        if self._revision and re.fullmatch("[0-9a-f]{40}", self._revision):
            return f"{self._place}@{self._revision[:12]}/{self._file}"
        digest = hashlib.sha256()  # a folder or a branch may change, or move
        for part in self._parts:
            with part.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return f"onnx@{digest.hexdigest()[:16]}"

    def prefixes(self) -> tuple[str, str]:
        """What sentence-transformers would put before a query, and before a passage."""
        self._fetch(self._file)  # so that a model that is not there is reported as such
        try:
            file = self._fetch("config_sentence_transformers.json")
        except (InvalidInput, NotOffered):
            return "", ""
        try:
            prompts = json.loads(file.read_bytes()).get("prompts") or {}
            passage = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
            return prompts.get("query") or "", passage or ""
        except (ValueError, AttributeError):
            raise InvalidInput(f"cannot read the model's prompts in {file}") from None

    @property
    def is_loaded(self) -> bool:
        return "_loaded" in vars(self)

    def load_soon(self) -> None:
        """In the background, unless that could take a download, which no thread can give up."""
        if not self.is_loaded and self._revision:
            self._loading = Task(self._load_if_cached)

    def _load_if_cached(self) -> None:
        with self._lock:
            if self._repository.has("tokenizer.json") and self._repository.has(self._file):
                _ = self._loaded

    def load(self) -> None:
        with self._lock:
            _ = self._loaded

    def run(self, text: str) -> NDArray[np.float32]:
        """The model's first output for a text."""
        tokenize, session, wanted = self._loaded
        tokens = tokenize(text)
        try:
            inputs = {name: np.array([tokens[name]], dtype=np.int64) for name in wanted}
            return np.asarray(session.run(None, inputs)[0][0])
        except Exception as error:
            raise Unavailable(f"the model {self._place} does not run: {error!r:.200}") from error

    @functools.cached_property
    def _loaded(self) -> tuple[Tokenize, "onnxruntime.InferenceSession", list[str]]:
        vocabulary, file = self._fetch("tokenizer.json"), self._parts[0]
        try:
            tokenize = tokenizer(vocabulary)
            graph = self._graph
            session = onnx_session(str(graph), file) if graph else onnx_session(str(file))
        except Exception as error:  # the libraries raise plain ones
            raise Unavailable(f"cannot load the model {self._place}: {error}") from error
        return tokenize, session, [each.name for each in session.get_inputs()]

    @functools.cached_property
    def _parts(self) -> list[Path]:
        """The model's file, then those beside it where it keeps tensors."""
        first = self._fetch(self._file)
        names = [] if self._graph else _external_data(first)
        return [first, *(self._fetch(str(PurePosixPath(self._file).parent / n)) for n in names)]

    def _fetch(self, file: str) -> Path:
        # A pinned repository is never a folder, or the working directory could stand in for it.
        if self._revision is None and Path(self._place).is_dir():
            if not (found := Path(self._place, file)).is_file():
                raise InvalidInput(f"the model's folder has no file {found}")
            return found
        return self._repository.fetch(file)


def _external_data(model: Path) -> list[str]:
    if not model.stat().st_size:
        raise InvalidInput(f"the model's file {model} is empty")
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        spans = [(found.end(), found[1][0]) for found in _LOCATION.finditer(data)]
        names = sorted({data[at : at + size].decode(errors="replace") for at, size in spans})
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            raise InvalidInput(f"{model} keeps weights outside its folder, in {name!r}")
    return names
