"""Hub models that run from their safetensors, with a graph that ships here.

`training/graphs.py` makes the graphs. Each fits one revision of its repository.
"""

from dataclasses import dataclass
from pathlib import Path

WEIGHTS = "model.safetensors"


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
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
    "e5": Pinned(
        "intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52", ("query: ", "passage: ")
    ),
}
NLI = Pinned("cross-encoder/nli-deberta-v3-xsmall", "a150876415327c80daeff35ca6f68f5ed8cf5c24")
