"""Verifying a whole store: the client replays an export, while Postgres checks its rows."""

import json
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from threading import Thread

from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection, Database
from memfw_pl.ledger.audit import Audit
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.tenant import Tenant


def export(database: Database, tenant: str) -> Generator[str, None, None]:
    with database.connection() as connection:
        yield from _lines(connection, tenant)


def _lines(connection: Connection, tenant: str) -> Generator[str, None, None]:
    for row in connection.cursor().stream(queries.EXPORT, [tenant], size=200):
        yield row["line"]


def replay(connection: Connection, audit: Audit) -> None:
    with closing(_lines(connection, audit.tenant.name)) as lines:
        audit.run(map(json.loads, lines))
        deque(lines, maxlen=0)  # to stop early would cancel the query


def verify(database: Database, tenant: str, root_key: str, kept: str | None) -> Json:
    """A superuser can replace any SQL function, so no store passes without the client's replay."""
    audit = Audit(Tenant.pinned(tenant, root_key), kept, partial=True)
    # An export lacks derived data, and an application's lacks quarantined content too.
    rows_hold: Callable[[], bool] = partial(database.value, queries.VERIFY_ROWS, root_key, tenant)
    if database.size > 1:  # or one would wait for the other's connection, and time out
        rows_hold = _started(rows_hold)
    with database.connection() as connection:
        replay(connection, audit)
    if not audit.problems and rows_hold():
        return audit.result
    # Only the SQL verifier sees everything, so it can name every problem.
    report: Json = database.value(queries.VERIFY, root_key, kept, tenant)
    return audit.result if report["ok"] else report


def _started(question: Callable[[], bool]) -> Callable[[], bool]:
    """Not in an executor, whose thread Ctrl-C would have to wait for."""
    answer: Future[bool] = Future()

    def ask() -> None:
        try:
            answer.set_result(question())
        except Exception as error:
            answer.set_exception(error)

    Thread(target=ask, name="memfw-verify", daemon=True).start()
    return answer.result
