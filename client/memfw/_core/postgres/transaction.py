"""Writes that are filed in the application's own transaction, on its own connection."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from memfw._core.postgres import queries
from memfw._core.postgres.database import translated
from memfw.errors import Denied, Error, InvalidInput
from memfw_pl.ledger.encoding import Json

OwnConnection = psycopg.Connection[Any] | psycopg.AsyncConnection[Any]

# Where an async store's thread sends the statements for an AsyncConnection.
callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop", default=None)


def file_within(
    connection: OwnConnection, tenant: str, channel: str, pages: list[str]
) -> list[Json]:
    """The record of each write, as the transaction sees it. `channel` tells stores apart."""
    if not isinstance(connection, psycopg.Connection | psycopg.AsyncConnection):
        raise InvalidInput(f"connection must be psycopg 3's, not {type(connection).__name__}")
    if isinstance(connection, psycopg.AsyncConnection) and not callers_loop.get():
        raise InvalidInput("an AsyncConnection needs the store of memfw.connect_async")
    found: list[Json] = []
    try:
        with translated(), _savepoint(connection):
            if _value(connection, queries.JOIN_TRANSACTION, tenant) != channel:
                raise InvalidInput("the connection is to another database than this store's")
            for page in pages:
                ids = _value(connection, queries.REMEMBER, tenant, page)
                evidence = _value(connection, f"{queries.EVIDENCE}::text", ids, tenant)
                records = {record["id"]: record for record in json.loads(evidence)["records"]}
                found += [records[id] for id in ids]
    except Denied as denied:
        remedy = f"a DBA sets what a login may write with memfw.add_login('{tenant}', LOGIN, 'app')"
        raise Denied(f"{denied}: {remedy}") from denied
    except Error as error:
        if isinstance(error.__cause__, psycopg.errors.SerializationFailure):
            raise error.__cause__ from None  # the application's own retry expects this one
        raise
    return found


@contextmanager
def _savepoint(connection: OwnConnection) -> Iterator[None]:
    """A failure leaves the transaction usable. psycopg's own block would commit an idle one."""
    if connection.autocommit and connection.info.transaction_status == TransactionStatus.IDLE:
        begin, undo, end = "BEGIN", "ROLLBACK", "COMMIT"
    else:
        begin, undo, end = "SAVEPOINT memfw", "ROLLBACK TO memfw; RELEASE memfw", "RELEASE memfw"
    _value(connection, begin)
    try:
        yield
    except BaseException:
        with suppress(psycopg.Error):  # the first failure says more
            _value(connection, undo)
        raise
    _value(connection, end)


def _value(connection: OwnConnection, query: str, *arguments: object) -> Any:
    """Whatever factories the application has set for its own cursors and rows."""
    if isinstance(connection, psycopg.Connection):
        with psycopg.Cursor(connection, row_factory=tuple_row) as cursor:
            cursor.execute(query, arguments, prepare=False)
            return cursor.fetchall()[0][0] if arguments else None

    async def awaited() -> Any:
        async with psycopg.AsyncCursor(connection, row_factory=tuple_row) as cursor:
            await cursor.execute(query, arguments, prepare=False)
            return (await cursor.fetchall())[0][0] if arguments else None

    loop = callers_loop.get()
    assert loop
    return asyncio.run_coroutine_threadsafe(awaited(), loop).result()
