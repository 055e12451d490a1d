"""The hub models that memfw names: the revision of each, and the hashes of its files.

All but the default run from their safetensors, with a graph that ships here. `training/graphs.py`
makes the graphs. Each fits one revision of its repository.
"""

from dataclasses import dataclass
from pathlib import Path

WEIGHTS = "model.safetensors"

MINILM, MINILM_FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_MULTILINGUAL_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_E5_REVISION = "ffb93f3bd4047442299a41ebb6fa998a38507c52"

SHA256 = {
    MINILM_REVISION: {
        "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
        MINILM_FILE: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    },
    _MULTILINGUAL_REVISION: {
        "tokenizer.json": "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
        WEIGHTS: "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
    },
    _E5_REVISION: {
        "tokenizer.json": "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66",
        WEIGHTS: "45bfa60070649aae2244fbc9d508537779b93b6f353c17b0f95ceccb1c5116c1",
    },
}


@dataclass(frozen=True)
class Pinned:
    repository: str
    revision: str
    prefixes: tuple[str, str] = ("", "")  # what an embedder expects before a query and a passage

    @property
    def graph(self) -> Path:
        return Path(__file__).parent / "graphs" / f"{self.repository.partition('/')[2]}.onnx"


EMBEDDERS = {
    "multilingual": Pinned(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", _MULTILINGUAL_REVISION
    ),
    "e5": Pinned("intfloat/e5-small-v2", _E5_REVISION, ("query: ", "passage: ")),
}
