"""A housekeeper's view of the queue: what goes first, and the bulk that the models have begun."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from time import monotonic

from memfw._core.postgres import queries
from memfw._core.postgres.database import Database
from memfw.housekeeper.scoring import Measured, Models
from memfw.housekeeper.sequencer import Request

# Others wait for one commit of bulk. It has at most this many characters, or one write.
PART = 10_000
_LEAST_WRITE, _LEAST_OTHER = 300, 30  # what a request counts for, in characters
# Once a request has overtaken the bulk more are likely to, so for a while its batches are small.
_YIELDING_SECONDS, _YIELDING_COUNT = 10.0, 8


@dataclass
class Batch:
    """Requests that are screened against one state of the store."""

    requests: list[Request]
    measuring: Iterator[Measured]
    read: float = field(default_factory=monotonic)
    is_begun: bool = False

    def take_part(self) -> "Batch":
        sizes = accumulate(map(_size, self.requests))
        count = max(1, sum(size <= PART for size in sizes))
        part, self.requests, self.is_begun = self.requests[:count], self.requests[count:], True
        return Batch(part, self.measuring, self.read)


class Backlog:
    """The models work on two batches of bulk, so that they keep on during each commit."""

    def __init__(self, database: Database, tenant: str, models: Models) -> None:
        self.newest = 0  # the number at which the queue ended when it was last read
        self._is_cut = False  # bulk was forgotten since then
        self._database, self._tenant, self._models = database, tenant, models
        self._bulk: deque[Batch] = deque()
        self._yields_until = 0.0

    def read(self, count: int, with_bulk: bool) -> Batch | None:
        """The requests that go before any bulk."""
        self._is_cut = False
        first, behind = self._ask(count, count if with_bulk and len(self._bulk) < 2 else 0)
        batch = Batch(first, self._models.measure(first)) if first else None
        if first and (self._bulk or behind):
            self._yields_until = monotonic() + _YIELDING_SECONDS
        if self._is_outdated_by(first):
            self.forget()
            return batch
        self._start(behind)
        if behind and len(self._bulk) < 2 and not behind[-1].is_last():
            self._start(self._ask(0, count, first)[1])
        return batch

    def take_bulk(self) -> Batch | None:
        """As much as one commit should hold."""
        if not self._bulk:
            return None
        part = self._bulk[0].take_part()
        if not self._bulk[0].requests:
            self._bulk.popleft()
        return part

    def has_bulk(self, up_to: int) -> bool:
        """Whether any may be left that is no newer than this."""
        return self._is_cut or any(batch.requests[0].number <= up_to for batch in self._bulk)

    def forget(self) -> None:
        """Call off the models. The next `read` starts from the queue as it then stands."""
        self._is_cut |= bool(self._bulk)
        self._bulk.clear()

    def _is_outdated_by(self, first: list[Request]) -> bool:
        """A batch that has begun would not see these in its baseline, clusters or lessons."""
        is_begun = bool(self._bulk) and self._bulk[0].is_begun
        return any(not each.memory or (is_begun and each.kind != "outcome") for each in first)

    def _start(self, requests: list[Request]) -> None:
        if requests:
            self._bulk.append(Batch(requests, self._models.measure(requests)))

    def _ask(
        self, count: int, more: int, besides: Sequence[Request] = ()
    ) -> tuple[list[Request], list[Request]]:
        more = min(more, _YIELDING_COUNT) if monotonic() < self._yields_until else more
        taken = [*besides, *(request for batch in self._bulk for request in batch.requests)]
        numbers = [request.number for request in taken] if more else []
        first: list[Request] = []
        behind: list[Request] = []
        for row in self._database.rows(queries.QUEUE, count, self._tenant, more, numbers):
            (behind if row.pop("behind") else first).append(Request(**row))
        # An order jumps the queue, and knows nothing of its end.
        self.newest = max((r.newest for r in (*taken, *first, *behind) if r.memory), default=0)
        return first, behind


def _size(request: Request) -> int:
    if request.kind == "write":
        return max(len(str(request.body.get("text"))), _LEAST_WRITE)
    return _LEAST_OTHER if request.kind == "outcome" else _LEAST_WRITE
