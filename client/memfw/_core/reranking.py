"""Reordering verified hits by a model that reads each one beside the query."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from memfw.results import Hit
from memfw_pl.ledger.trust import at_least

DEPTH = 30


class Reranker(Protocol):
    @property
    def model(self) -> str: ...

    def logits(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]: ...


def reranked(reranker: Reranker, query: str, hits: list[Hit]) -> list[Hit]:
    """The first `DEPTH` hits, best first, and then the rest as they were.

    A text can be written to please the model, so none passes a more trusted hit.
    """
    head = hits[:DEPTH]
    logits = reranker.logits([(query, hit.text or "") for hit in head])[:, 0]
    left, order = [*range(len(head))], []
    while left:
        free = (
            at for at in left if not any(_holds_back(head[i], head[at]) for i in left if i < at)
        )
        order.append(best := max(free, key=lambda at: logits[at]))
        left.remove(best)
    return [head[at] for at in order] + hits[DEPTH:]


def _holds_back(earlier: Hit, later: Hit) -> bool:
    if earlier.id in later.conflicts:  # the model cannot tell an update from its stale fact
        return True
    return later.untrusted > earlier.untrusted or not at_least(later.trust, earlier.trust)
