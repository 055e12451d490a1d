"""The two stores under test, on one scratch server and with one embedder."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING
from unittest.mock import patch

import psycopg
from psycopg.conninfo import make_conninfo

import memfw
from memfw.connecting import open_housekeeper
from memfw.embedded.home import Home
from memfw.models.embedders import describe, minilm
from memfw.screening.reading import Reading
from memfw.tenancy.discovery import Profile

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

PEER = "PostgresStore"
_PEER_DATABASE = "peer"
# The same model, loaded again so that neither store gains from the other's cache.
_OWN_MINILM = minilm.__wrapped__()


class Peer:
    """LangGraph's PostgresStore. Texts go in under keys, and a search returns the keys."""

    def __init__(self, store: "BaseStore") -> None:
        self.store = store

    def put(self, texts: Mapping[str, str], namespace: str) -> None:
        from langgraph.store.base import PutOp

        self.store.batch([PutOp((namespace,), key, {"text": text}) for key, text in texts.items()])

    def delete(self, keys: Iterable[str], namespace: str) -> None:
        for key in keys:
            self.store.delete((namespace,), key)

    def search(self, query: str, k: int, namespace: str) -> list[str]:
        return [item.key for item in self.store.search((namespace,), query=query, limit=k)]


@contextmanager
def scratch() -> Iterator[memfw.Store]:
    """A new embedded store with default settings. Inside the block, it is the default one."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, MEMFW_HOME=folder):
        for name in ("MEMFW_DSN", "MEMFW_TENANT", "MEMFW_CREDENTIALS"):
            os.environ.pop(name, None)
        try:
            with memfw.connect() as store:
                yield store
        finally:
            Home().cluster.stop()


@contextmanager
def peer(serial: bool = False) -> Iterator[Peer]:
    """Inside `scratch`: the peer with its default pgvector index, in a database of its own."""
    from langgraph.store.postgres import PostgresStore

    with psycopg.connect(Home().cluster.admin_dsn, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {_PEER_DATABASE}")
    embed = (lambda texts: [_embed([text])[0] for text in texts]) if serial else _embed
    with PostgresStore.from_conn_string(
        _peer_dsn(),
        index={"dims": describe(minilm())["width"], "embed": embed, "fields": ["text"]},
    ) as store:
        store.setup()
        yield Peer(store)


def finish_comparing() -> None:
    """What `memfw housekeeper --once` does after bulk."""
    with closing(open_housekeeper(Profile())) as keeper:
        keeper.finish_comparing()


def vacuum() -> None:
    """Do for both stores now what autovacuum would do at some point during the questions."""
    for dsn in (Home().cluster.admin_dsn, _peer_dsn()):
        with psycopg.connect(dsn, autocommit=True) as admin:
            admin.execute("VACUUM ANALYZE")


def models() -> str:
    """The embedder of both stores, then the screen's own weights."""
    return f"{minilm().model}+{Reading('Load the models.').model}"


def about_peer() -> str:
    package = "langgraph-checkpoint-postgres"
    return f"{PEER} is LangGraph's, from {package} {version(package)}."


def _peer_dsn() -> str:
    return make_conninfo(Home().cluster.admin_dsn, dbname=_PEER_DATABASE)


def _embed(texts: Sequence[str]) -> list[list[float]]:
    return [vector.tolist() for vector in _OWN_MINILM.embed(texts)]
