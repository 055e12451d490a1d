"""A lived-in store of any size, filled without the models so that its own time shows."""

import functools
import json
import random
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import islice
from unittest.mock import patch

import numpy as np

import memfw
from bench.scale import sentences
from memfw._core.embedding import Vectors
from memfw._core.postgres import queries
from memfw.screening.classifier import Classifier
from memfw.tenancy.discovery import Profile
from memfw_pl.ledger.encoding import Json

BLOCKED = "wormwood"  # the one word that the stand-in screen quarantines
WIDE, OLD_KEY = "wide", "status"  # the namespace of half the memories, and its most rewritten key
_WIDTH, _BATCH = 384, 1000


class Hashing:
    """Each word is a fixed random direction."""

    def __init__(self, model: str = "hashing") -> None:
        self.model = model

    def embed(self, texts: Sequence[str]) -> Vectors:
        sums = np.array([sum(map(_direction, text.lower().split())) for text in texts])
        return np.array(sums / np.linalg.norm(sums, axis=1, keepdims=True), dtype=np.float32)


@functools.cache
def _direction(word: str) -> Vectors:
    return np.random.default_rng(zlib.crc32(word.encode())).standard_normal(_WIDTH, np.float32)


@contextmanager
def without_classifier() -> Iterator[None]:
    def scores(_: Classifier, windows: Sequence[str]) -> list[int]:
        return [1000 * (BLOCKED in window) for window in windows]

    with patch.object(Classifier, "scores", scores):
        yield


def fill(store: memfw.Store, size: int) -> None:
    """Half go in one namespace and the rest in namespaces of ten. A quarter have keys, a tenth a
    parent, and one in fifty is quarantined. Each has been recalled about once.
    """
    rows, chance = _rows(size), random.Random(0)
    ids: list[str] = []
    while batch := list(islice(rows, min(_BATCH, size // 2))):
        for row in batch[::10] if ids else []:
            row["derived_from"] = [chance.choice(ids)]
        ids += [str(m.id) for m in store.remember_many(batch) if m.status == "stored"]
    now = datetime.now(UTC).isoformat()
    recalls = [{"time": now, "ids": chance.sample(ids, 5)} for _ in range(size // 5)]
    profile = Profile(tenant=store.tenant)
    with closing(profile.open(profile.first("app"), pool_size=1)) as database:
        database.value(queries.RECORD_RECALLS, json.dumps(recalls), store.tenant)


def _rows(size: int) -> Iterator[Json]:
    for place, text in enumerate(islice(sentences(), size)):
        key = OLD_KEY if place % 40 == 0 else f"fact {place}" if place % 8 in (1, 2) else None
        yield {
            "text": f"{text} {BLOCKED}" if place % 50 == 7 else text,
            "source": f"web:site{place // 20}",
            "namespace": f"user.{place // 20}" if place % 2 else WIDE,
            "session": f"session {place // 20}",
            "metadata": {"place": place},
            "key": key,
        }
