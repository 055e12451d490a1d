"""Tells the server what recalls returned, in batches and on another thread."""

import atexit
import json
import os
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from datetime import UTC, datetime
from uuid import UUID

from memfw._core.client import logger
from memfw._core.postgres import queries
from memfw._core.postgres.database import Database
from memfw.errors import Error

_DELAY = 1.0  # seconds
_BATCH = 1000
_MOST_WAITING = 100_000

_recorders: "weakref.WeakSet[Recorder]" = weakref.WeakSet()
_registering = threading.Lock()


class Recorder:
    """A batch that fails waits for the next flush, and never fails a recall."""

    def __init__(self, database: Database, tenant: str) -> None:
        self._database, self._tenant, self._process = database, tenant, os.getpid()
        self._waiting: deque[tuple[datetime, str | None, Sequence[UUID]]]
        self._waiting = deque(maxlen=_MOST_WAITING)
        self._flushing = threading.Lock()
        self._scheduled = self._failing = False
        with _registering:
            _recorders.add(self)

    def note(self, ids: Sequence[UUID], trace: str | None) -> None:
        self._waiting.append((datetime.now(UTC), trace, ids))
        if not self._scheduled:
            self._scheduled = True
            threading.Thread(target=self._flush_soon, daemon=False).start()

    def _flush_soon(self) -> None:
        # A multiprocessing worker skips atexit, but waits for its threads once its main one ends.
        threading.main_thread().join(_DELAY)
        self.flush()

    def flush(self) -> None:
        if os.getpid() != self._process:  # a fork's copy, which the parent will write
            return
        with self._flushing:
            self._scheduled = False
            for left in range(len(self._waiting), 0, -_BATCH):
                batch = [self._waiting.popleft() for _ in range(min(left, _BATCH))]
                rows = [{"time": time, "trace": trace, "ids": ids} for time, trace, ids in batch]
                recalls = json.dumps(rows, default=str)
                try:
                    self._database.value(queries.RECORD_RECALLS, recalls, self._tenant)
                except Error as error:
                    self._waiting.extendleft(reversed(batch))
                    if not self._failing:
                        logger.warning("recalls are not being recorded for exposure: %s", error)
                    self._failing = True
                    return
                self._failing = False

    def close(self) -> None:
        self.flush()
        self._waiting.clear()


@atexit.register
def flush_all() -> None:
    """Write what every store of this process still holds."""
    with _registering:
        recorders = [*_recorders]
    for recorder in recorders:
        recorder.flush()
