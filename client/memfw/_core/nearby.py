"""Choosing among more namespaces than one recall can take."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from pgvector import Vector

from memfw._core.arguments import validation
from memfw._core.embedding import embed_queries
from memfw._core.postgres import queries
from memfw._core.postgres.database import translated
from memfw_pl.ledger import limits
from memfw_pl.search.query import focus

if TYPE_CHECKING:
    from memfw.store import Store


def namespaces(
    store: "Store", prefix: str, query: str, where: str, count: int
) -> Iterator[list[str]]:
    """The `count` under a prefix that are nearest to the query, and then twice as many in all,
    and so on to the last. No name comes twice."""
    with translated():
        limits.check_recall(query, 1, prefix, None)
    embedding = Vector(embed_queries(store.embedder, [focus(query)])[0])
    asked, condition = (prefix, embedding, store.embedder.model), validation.condition(where)
    seen: set[str] = set()
    store._settle_backlog()
    while True:
        names = store._database.value(
            queries.NEAREST_NAMESPACES, *asked, count, condition, store.tenant
        )
        yield [name for name in names if name not in seen]
        if len(names) < count:
            return
        seen.update(names)
        count *= 2
