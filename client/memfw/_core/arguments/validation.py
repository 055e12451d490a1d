"""A caller's Python values, checked and put in the form that the SQL functions take."""

import json
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import TypeVar
from uuid import UUID

from memfw.errors import InvalidInput
from memfw.results import Memory
from memfw_pl.ledger import limits
from memfw_pl.ledger.encoding import Json

Id = UUID | str | Memory
T = TypeVar("T")

_OUTCOMES: dict[int | str, int] = {1: 1, "good": 1, -1: -1, "bad": -1}
_WRITE: Json = {
    "text": None,
    "source": "external",
    "trust": None,
    "namespace": "",
    "session": None,
    "at": None,
    "metadata": None,
    "key": None,
    "derived_from": (),
    "expires": None,
    "replaces": None,
}


def memory_id(given: object) -> str:
    try:
        return str(UUID(str(given.id if isinstance(given, Memory) else given)))
    except ValueError:
        raise InvalidInput(f"a memory's id is a UUID, not {given!r:.60}") from None


def several(name: str, given: Iterable[T]) -> list[T]:
    """A string would be read letter by letter."""
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InvalidInput(f"{name} must be a list, not {type(given).__name__}")
    return list(given)


def count(name: str, given: object) -> int:
    if type(given) is not int or not 0 <= given < 2**31:
        raise InvalidInput(f"{name} must be a whole number, not {given!r:.40}")
    return given


def string(name: str, given: object) -> str:
    try:
        limits.check_string(name, given)
    except limits.Invalid as invalid:
        raise InvalidInput(str(invalid)) from None
    return str(given)


def slots(given: Iterable[object]) -> list[tuple[str, str]]:
    pairs = _pairs("slot", "a namespace and a key", given)
    return [(string("namespace", namespace), string("key", key)) for namespace, key in pairs]


def outcome(given: object) -> int:
    if not isinstance(given, int | str) or isinstance(given, bool) or given not in _OUTCOMES:
        raise InvalidInput(f'outcome must be +1 or -1, or "good" or "bad", not {given!r:.40}')
    return _OUTCOMES[given]


def outcomes(pairs: Iterable[object], once: object) -> list[Json]:
    """Without the caller's token each gets its own, so that the client can safely try again."""
    token = None if once is None else string("once", once)
    return [
        {"id": memory_id(id), "outcome": outcome(given), "once": token or secrets.token_hex(16)}
        for id, given in _pairs("outcome", "an id and +1 or -1", pairs)
    ]


def condition(where: str | None) -> str | None:
    if where is None:
        return None
    from memfw._core.arguments.filters import (
        to_jsonpath,  # its parser takes a tenth of a second to import
    )

    try:
        return to_jsonpath(where)
    except limits.Invalid as invalid:
        raise InvalidInput(str(invalid)) from None


def write(given: object) -> Json:
    """The arguments of one `remember`, with the defaults filled in."""
    if not isinstance(given, Mapping):
        raise InvalidInput(f"a row must be a dict, not {type(given).__name__}")
    for name in given.keys() - _WRITE.keys():
        raise InvalidInput(f"{name!r:.40} is not one of {', '.join(_WRITE)}")
    row = _WRITE | dict(given)
    try:
        row |= {
            "at": instant("at", row["at"]),
            "utc_offset": _offset(row["at"]),
            "metadata": _metadata(row["metadata"]),
            "derived_from": _parents(row["derived_from"]),
        }
        if expires := instant("expires", row.pop("expires")):
            row["expires"] = expires  # as in the signed content, which has the key only then
        if (replaced := row.pop("replaces")) is not None:
            row["replaces"] = memory_id(replaced)
        limits.check_write(row)
    except limits.Invalid as invalid:
        raise InvalidInput(str(invalid)) from None
    return row


def writes(rows: Iterable[object]) -> list[Json]:
    checked = []
    for place, row in enumerate(several("rows", rows)):
        try:
            checked.append(write(row))
        except InvalidInput as invalid:
            raise InvalidInput(f"rows[{place}]: {invalid}") from None
    return checked


def instant(name: str, at: object) -> str | None:
    if at is None:
        return None
    if not isinstance(at, datetime):
        raise InvalidInput(f"{name} must be a datetime, not {type(at).__name__}")
    # Not local time: the same row must give the same memory on every machine.
    try:
        return (at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)).isoformat()
    except OverflowError:
        raise InvalidInput(f"{name} must lie within the years 1 to 9999") from None


def day(name: str, given: object) -> date:
    if not isinstance(given, date):
        raise InvalidInput(f"{name} must be a date, not {type(given).__name__}")
    return given.date() if isinstance(given, datetime) else given


def _offset(at: datetime | None) -> int:
    """In minutes. A write that states no time happens now, on this machine's clock."""
    offset = (at or datetime.now().astimezone()).utcoffset()
    return int(offset.total_seconds() / 60) if offset else 0


def _pairs(name: str, parts: str, given: Iterable[object]) -> Iterator[Sequence[object]]:
    for pair in several(f"{name}s", given):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InvalidInput(f"each {name} is a pair of {parts}, not {pair!r:.40}")
        yield pair


def _metadata(metadata: object) -> str:
    if metadata is None:
        return "{}"
    limits.check_metadata(metadata)
    try:
        return json.dumps(metadata, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"metadata is not JSON: {error}") from None


def _parents(ids: Iterable[Id] | None) -> list[str]:
    return [memory_id(parent) for parent in several("derived_from", () if ids is None else ids)]
