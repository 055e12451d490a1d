"""Parameterised queries from inside Postgres."""

import functools
import struct
from collections.abc import Generator
from typing import Any

import plpy

Row = dict[str, Any]


class Query:
    """A statement and the types of its parameters, planned once for the connection."""

    def __init__(self, sql: str, *types: str) -> None:
        self._sql, self._types = sql, list(types)

    @functools.cached_property
    def _plan(self) -> Any:
        return plpy.prepare(self._sql, self._types)

    def rows(self, *arguments: object) -> list[Row]:
        return list(self._plan.execute(arguments))

    def first(self, *arguments: object) -> Row | None:
        return next(iter(self._plan.execute(arguments)), None)

    def value(self, *arguments: object) -> Any:
        row = self.first(*arguments)
        return next(iter(row.values())) if row else None

    def stream(self, *arguments: object) -> Generator[Row, None, None]:
        cursor = self._plan.cursor(arguments)
        try:
            while batch := cursor.fetch(500):
                yield from batch
        finally:
            cursor.close()


class Function(Query):
    """A call of a function in `memfw_internal`, whose declaration gives the types."""

    def __init__(self, name: str) -> None:
        self._name = f"memfw_internal.{name}"

    @functools.cached_property
    def _plan(self) -> Any:
        types = _PARAMETERS.value(self._name)
        places = ", ".join(f"${place + 1}" for place in range(len(types)))
        return plpy.prepare(f"SELECT * FROM {self._name}({places})", types)


_PARAMETERS = Query(
    "SELECT proargtypes::regtype[]::text[] FROM pg_proc WHERE oid = $1::regproc", "text"
)


def halfvec(halves: str) -> str:
    """A committed vector as a parameter. PL/Python passes pgvector's types only as text."""
    codes = struct.unpack(f">{len(halves) // 4}H", bytes.fromhex(halves))
    return f"[{','.join(map(_decimal, codes))}]"


@functools.cache
def _decimal(code: int) -> str:
    (half,) = struct.unpack(">e", code.to_bytes(2))
    return f"{half:.5g}"  # five digits tell any two halves apart
