"""Running an ONNX model and its tokenizer."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnxruntime

Tokenize = Callable[[str], dict[str, list[int]]]

MAX_TOKENS = 512


def onnx_session(model: str | bytes, weights: Path | None = None) -> "onnxruntime.InferenceSession":
    """A model, or the path of one, ready to run on one thread with telemetry off.

    `weights` is a safetensors file with the tensors that the model leaves out.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when it is imported
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # a plan for each length of text costs more than it saves
    options.log_severity_level = 3
    if weights:
        from safetensors.numpy import load_file

        tensors = load_file(weights)
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in tensors.values()]
        options.add_external_initializers(list(tensors), values)  # the session copies them
    return onnxruntime.InferenceSession(model, options)


def tokenizer(file: Path) -> Tokenize:
    """A text as a model's inputs, by a `tokenizer.json`: unpadded, and cut to fit."""
    import tokenizers

    # 0.x, which transformers and LiteLLM need, shares no call with 1.x for this.
    library: Any = tokenizers
    loaded = library.Tokenizer.from_file(str(file))
    if hasattr(loaded, "compile"):
        loaded.padding, loaded.truncation = None, library.Truncation(MAX_TOKENS)
        loaded = loaded.compile()
    else:
        loaded.no_padding()
        loaded.enable_truncation(MAX_TOKENS)

    def tokenize(text: str) -> dict[str, list[int]]:
        (encoded,) = loaded.encode_batch([text])
        return {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }

    return tokenize
