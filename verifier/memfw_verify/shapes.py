"""Predicates over parsed JSON, so that each format reads like its table in the specification."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

Shape = Callable[[Any], bool]

TRUST_LEVELS = ("external", "tool_unverified", "agent", "tool_verified", "user")
TRUST_BEFORE_FORMAT_3 = ("external", "agent", "tool_unverified", "tool_verified", "user")


def exactly(kind: type) -> Shape:
    # Not isinstance: true is not an integer.
    return lambda value: type(value) is kind


def matching(pattern: str) -> Shape:
    match = re.compile(pattern).fullmatch
    return lambda value: type(value) is str and match(value) is not None


def one_of(*choices: str | int) -> Shape:
    return lambda value: type(value) is type(choices[0]) and value in choices


def nullable(shape: Shape) -> Shape:
    return lambda value: value is None or shape(value)


def list_of(shape: Shape) -> Shape:
    return lambda value: type(value) is list and all(map(shape, value))


def record(**fields: Shape) -> Shape:
    """An object with exactly these keys."""
    names, checks = fields.keys(), tuple(fields.items())

    def fits(value: Any) -> bool:
        if type(value) is not dict or value.keys() != names:
            return False
        for name, shape in checks:  # noqa: SIM110 (all() takes half as long again)
            if not shape(value[name]):
                return False
        return True

    return fits


def instant(value: Any) -> bool:
    """A real time, in the one spelling."""
    try:
        spelt = datetime.fromisoformat(value).replace(tzinfo=None).isoformat("T", "microseconds")
    except (TypeError, ValueError):
        return False
    return bool(value == f"{spelt}Z")


def anything(_: Any) -> bool:
    return True


boolean = exactly(bool)
integer = exactly(int)
string = exactly(str)
any_object = exactly(dict)
version = one_of(1)  # of an export's layout
trust = one_of(*TRUST_LEVELS)
hex32 = matching("[0-9a-f]{64}")
hex64 = matching("[0-9a-f]{128}")
uuid = matching("[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
