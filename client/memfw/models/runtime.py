"""Running an ONNX model and its tokenizer."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnxruntime

Tokenize = Callable[[str], list[int]]


def onnx_session(model: str | bytes) -> "onnxruntime.InferenceSession":
    """A model, or the path of one, ready to run on one thread with telemetry off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when it is imported
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def tokenizer(file: Path) -> Tokenize:
    """Text to ids by a `tokenizer.json`, without the padding and truncation that it may ask for."""
    import tokenizers

    # 0.x, which transformers and LiteLLM need, shares no call with 1.x for this.
    loaded: Any = tokenizers.Tokenizer.from_file(str(file))
    if hasattr(loaded, "compile"):
        loaded.padding = loaded.truncation = None
        loaded = loaded.compile()
    else:
        loaded.no_padding()
        loaded.no_truncation()
    return lambda text: list(loaded.encode(text).ids)
