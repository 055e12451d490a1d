"""Local models whose weights are apart from their graph."""

import numpy as np
import pytest

import memfw
from memfw._core.account.settings import defaults
from memfw.models.embedders import resolved
from tests.recall.hub import Hub, serving


def field(number, value):
    """One field of a protobuf message."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n % 128 + 128]) + varint(n // 128)

    if isinstance(value, int):
        return varint(number * 8) + varint(value)
    return varint(number * 8 + 2) + varint(len(value)) + value


def lookup_table(location):
    """An ONNX model that gives each token a row of a table, which it keeps in `location`."""
    table = field(1, 30522) + field(1, 4) + field(2, 1) + field(8, b"table")
    table += field(13, field(1, b"location") + field(2, location)) + field(14, 1)
    node = field(1, b"table") + field(1, b"input_ids") + field(2, b"out") + field(4, b"Gather")
    ids, out = (
        field(1, name) + field(2, field(1, field(1, kind)))
        for name, kind in ((b"input_ids", 7), (b"out", 1))
    )
    graph = field(1, node) + field(2, b"g") + field(5, table) + field(11, ids) + field(12, out)
    return field(1, 8) + field(7, graph) + field(8, field(2, 17))


def weights(*row):
    return np.tile(np.float32(row), 30522).tobytes()


def test_a_model_is_named_by_the_weights_beside_it_too(model_folder):
    (model_folder / "onnx/split.onnx").write_bytes(lookup_table(b"split.onnx_data"))
    names = set()
    for row in ([1, 0, 0, 0], [0, 1, 0, 0]):
        (model_folder / "onnx/split.onnx_data").write_bytes(weights(*row))
        embedder = memfw.OnnxEmbedder(model_folder, "onnx/split.onnx")
        assert embedder.embed(["tea"]).tolist() == [row]
        names.add(embedder.model)
    assert len(names) == 2


def test_the_weights_beside_a_hub_model_are_fetched_with_it(model_folder, tmp_path):
    files = {
        "tokenizer.json": (model_folder / "tokenizer.json").read_bytes(),
        "onnx/model.onnx": lookup_table(b"model.onnx_data"),
        "onnx/model.onnx_data": weights(0, 0, 1, 0),
    }
    program = "import memfw; print(memfw.OnnxEmbedder('some/model').embed(['tea']).tolist())"
    with serving(Hub(files, tmp_path / "models")) as hub:
        assert hub.run("-c", program).endswith("[[0.0, 0.0, 1.0, 0.0]]\n")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lookup_table(b"../weights"), "outside its folder"),
        (lookup_table(b"missing.data"), "no file .*missing.data"),
        (b"", "is empty"),
    ],
)
def test_a_model_without_its_weights_is_refused(model_folder, model, cause):
    (model_folder / "onnx/split.onnx").write_bytes(model)
    with pytest.raises(memfw.InvalidInput, match=cause):
        memfw.OnnxEmbedder(model_folder, "onnx/split.onnx").embed(["tea"])


def test_e5_goes_by_its_repository_too_and_knows_its_prefixes():
    named = resolved(defaults()["embedder"] | {"model": "intfloat/e5-small-v2"})
    prefixed = memfw.OnnxEmbedder("e5", query_prefix="query: ", passage_prefix="passage: ")
    assert memfw.OnnxEmbedder(named["model"]).model == prefixed.model
