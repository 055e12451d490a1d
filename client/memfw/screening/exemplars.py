"""Well-known attacks. A near copy of one confirms a pattern, and `memfw scan` names the nearest."""

import base64
import functools
import json
from importlib.resources import files

import numpy as np

from memfw._core.embedding import Vectors


def nearest(vectors: Vectors) -> list[tuple[int, str]]:
    """For each vector, its best similarity in thousandths, and that exemplar's text."""
    texts, attacks = _attacks()
    similarities = vectors.astype(np.float16).astype(np.float32) @ attacks.T
    return [(round(1000 * max(float(row.max()), 0)), texts[row.argmax()]) for row in similarities]


@functools.cache
def _attacks() -> tuple[list[str], Vectors]:
    lines = files("memfw.screening").joinpath("exemplars.jsonl").read_text("utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    halves = [np.frombuffer(base64.b64decode(row["vector"]), ">f2") for row in rows]
    return [row["text"] for row in rows], np.array(halves, dtype=np.float32)
