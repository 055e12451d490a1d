"""Who says so: the current memories that hold a value, each checked as a hit is."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import plpy

from memfw_pl.ledger import limits, records
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.trust import LEVELS
from memfw_pl.search.values import Value, tokens
from memfw_pl.search.vouching import may_vouch
from memfw_pl.server import index
from memfw_pl.server.log import Log
from memfw_pl.server.marks import with_marks_checked
from memfw_pl.server.reads import Found, find
from memfw_pl.server.spi import Function

MOST_NAMED = 5  # of the less trusted memories

_HOLDERS = Function("_holders")
_MARKS = Function("_marks_of")


def row(name: str, value: str, spaces: list[str], said: str, trust: str) -> Json:
    limits.check_vouch([value], spaces, said, trust)
    if Value(value).is_in(list(tokens(said))):
        return {"ok": True, "memory": None, "named_by": []}
    ok, found = _ask(Log(name), value, spaces, trust)
    ids = [each.record["id"] for each in found]
    return {"ok": ok, "memory": ids[0] if ok else None, "named_by": [] if ok else ids}


def evidence(name: str, values: list[str], spaces: list[str], trust: str) -> str:
    limits.check_vouch(values, spaces, "", trust)
    log = Log(name)
    found = [[each.evidence for each in _ask(log, value, spaces, trust)[1]] for value in values]
    return json.dumps({"log": log.describe(), "found": found})


def holders(name: str, value: str, spaces: list[str], levels: Sequence[str]) -> Iterator[Json]:
    """Unchecked rows, each with `id` and `written`, the most trusted first."""
    asked = Value(value)
    keys = [index.posting(key, level) for level in reversed(levels) for key in asked.keys]
    words, seen, most = [] if asked.keys else list(index.count_words(value)), set(), 8
    while levels:
        found = _HOLDERS.rows(name, spaces, keys, words, list(levels), most)
        for each in found:
            if each["id"] not in seen and asked.is_in(list(tokens(each["text"]))):
                yield each
            seen.add(each["id"])
        if len(found) < most:
            return
        most *= 8


def _ask(log: Log, value: str, spaces: list[str], trust: str) -> tuple[bool, list[Found]]:
    """True, and the memory that vouches for it; or False, and some of the others that hold it."""
    enough, doubted = LEVELS.index(trust), []
    for found in _checked(log, value, spaces, LEVELS[enough:]):
        summary = records.summary(found.record, found.heads)
        if may_vouch(summary, found.record["gives_way_to"], trust):
            return True, [found]
        doubted.append(found)
    lower = islice(_checked(log, value, spaces, LEVELS[:enough]), MOST_NAMED)
    return False, [*doubted, *lower][:MOST_NAMED]


def _checked(log: Log, value: str, spaces: list[str], levels: Sequence[str]) -> Iterator[Found]:
    for each in holders(log.name, value, spaces, levels):
        for found in map(partial(with_marks_checked, log.name), find(log, [each["id"]], False)):
            if found.fault:
                plpy.warning(f"memory {each['id']} is withheld: {found.fault.detail}")
            elif (found.record["content"] or {}).get("namespace") in spaces:
                marks = _MARKS.rows(log.name, [each["id"]], 0)
                found.record["gives_way_to"] = [mark["other"] for mark in marks]
                yield found
