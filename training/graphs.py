"""Export each pinned hub model as an ONNX graph with no weights, and check it against torch."""

import io

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from transformers import AutoModel, AutoTokenizer

from memfw.models.local import LocalModel
from memfw.models.pinned import EMBEDDERS, WEIGHTS, Pinned
from memfw.models.runtime import MAX_TOKENS

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
# Of several lengths, since tracing can fix one. The last is past the limit.
TEXTS = ["Tea.", "Мы купили машину в Łódź, 東京.", "The ferry leaves at dawn, not at six. " * 70]


class Traced(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(INPUTS, inputs, strict=True)))[0]


def export(pinned: Pinned) -> None:
    source = {"pretrained_model_name_or_path": pinned.repository, "revision": pinned.revision}
    model = Traced(AutoModel.from_pretrained(**source, attn_implementation="eager")).eval()
    tokenizer = AutoTokenizer.from_pretrained(**source)

    def encoded(*texts: str) -> tuple[torch.Tensor, ...]:
        found = tokenizer(
            *texts, truncation=True, max_length=MAX_TOKENS, return_token_type_ids=True
        )
        return tuple(torch.tensor([found[name]]) for name in INPUTS)

    torch.onnx.export(
        model,
        encoded("A sample to trace."),
        exported := io.BytesIO(),
        input_names=INPUTS,
        dynamic_axes={name: {1: "tokens"} for name in INPUTS},
        opset_version=17,
        do_constant_folding=False,  # which would transpose and rename the weights
        dynamo=False,
    )
    whole = onnx.load_from_string(exported.getvalue())
    strip(
        whole.graph,
        load_file(hf_hub_download(pinned.repository, WEIGHTS, revision=pinned.revision)),
    )
    pinned.graph.write_bytes(whole.SerializeToString())

    ours, gap = LocalModel.of(pinned), 0.0
    for text in TEXTS:
        expected = model(*encoded(text))[0].numpy()
        gap = max(gap, np.abs(ours.run(text) - expected).max())
    print(f"{pinned.graph.name}: {pinned.graph.stat().st_size:,} bytes, within {gap:.0e} of torch")
    assert gap < 1e-3


def strip(graph: onnx.GraphProto, tensors: dict[str, np.ndarray]) -> None:
    """Leave a slot for each of the hub's tensors, used or not, under the hub's name."""
    names = {f"model.{name}": name for name in tensors}
    kept = [each for each in graph.initializer if each.name not in names]
    del graph.initializer[:]
    graph.initializer.extend(kept)
    for name, tensor in tensors.items():
        slot = graph.initializer.add(name=name, dims=tensor.shape)
        slot.data_type = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
        slot.data_location = onnx.TensorProto.EXTERNAL
        slot.external_data.add(key="location", value=WEIGHTS)
    for node in graph.node:
        node.name = node.doc_string = ""  # which can hold the exporter's paths
        node.input[:] = [names.get(name, name) for name in node.input]
    # The runtime drops a slot that nothing reads, and then refuses its tensor.
    read = {name for node in graph.node for name in node.input}
    for slot in graph.initializer:
        if slot.name not in read:
            graph.node.append(onnx.helper.make_node("Size", [slot.name], [f"unused.{slot.name}"]))


if __name__ == "__main__":
    with torch.no_grad():
        for each in EMBEDDERS.values():
            export(each)
