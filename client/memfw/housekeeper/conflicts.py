"""Compares each memory that has become recallable with the nearest ones of other trust levels."""

import json
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from memfw._core.postgres import queries
from memfw._core.postgres.database import Database
from memfw.errors import Unavailable
from memfw.models.cross import nli
from memfw.screening.disagreement import Inference, disagreeing
from memfw_pl.ledger.encoding import Json

logger = logging.getLogger("memfw")

NEIGHBOURS = 8  # for each passage, among the more trusted and again among the less
PATIENCE = 20.0  # seconds that writes wait for the model to be fetched
_PAGE = 32
_RETRY = 60.0


def compare(database: Database, tenant: str, mark: Callable[[list[Json]], None]) -> bool:
    """Deal with some of the memories that wait, and say whether more may."""
    rows = database.rows(queries.TO_COMPARE, _PAGE, NEIGHBOURS, tenant)
    done: list[str] = []
    put_off: list[str] = []
    pairs: list[tuple[str, str]] = []
    for row in rows:
        try:
            found = disagreeing(row["text"] or "", row["others"], _infer)
        except Exception as error:  # a model may fail in any way
            if not put_off:
                logger.warning("memories will be checked for conflicts later: %s", error)
            put_off.append(row["id"])
        else:
            pairs += [(row["id"], other) for other in found]
            # Otherwise it goes round again, since these may have crowded out more of their kind.
            done += [] if found else [row["id"]]
    if pairs:  # first, since they mark the memories that may have been copied
        database.value(queries.COMPARED, [], [], json.dumps(pairs), tenant)
    if rows:
        near = json.dumps({row["id"]: list(row["others"]) for row in rows})
        if copies := database.rows(queries.COPIES, near, tenant):
            mark(copies)
        database.value(queries.COMPARED, done, put_off, "[]", tenant)
    return len(rows) == _PAGE or bool(pairs)


class _Download:
    """Fetches the model in a thread of its own, since that may never end."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ready: Future[None] | None = None
        self._started = 0.0

    def wait(self) -> None:
        with self._lock:
            failed = self._ready and self._ready.done() and self._ready.exception()
            if self._ready is None or (failed and time.monotonic() > self._started + _RETRY):
                self._ready, self._started = Future(), time.monotonic()
                threading.Thread(target=_fetch, args=[self._ready], daemon=True).start()
            ready, deadline = self._ready, self._started + PATIENCE
        try:
            ready.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            raise Unavailable(f"the model {nli().model} is still being fetched") from None


def _fetch(ready: Future[None]) -> None:
    try:
        nli().fetch()
    except Unavailable as error:
        ready.set_exception(error)
    else:
        ready.set_result(None)


_download, _running = _Download(), threading.Lock()


def _infer(premise: str, hypothesis: str) -> Inference:
    _download.wait()
    with _running:  # or each thread could load a copy
        (logits,) = nli().logits([(premise, hypothesis)])
    odds = np.exp(logits - logits.max())
    return Inference(**dict(zip(nli().labels, (odds / odds.sum()).tolist(), strict=True)))
