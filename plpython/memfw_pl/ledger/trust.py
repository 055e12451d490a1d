"""Trust levels, and how a source's name gives one."""

from collections.abc import Iterable, Sequence
from typing import Any

LEVELS = ("external", "tool_unverified", "agent", "tool_verified", "user")
LEVELS_BEFORE_FORMAT_3 = ("external", "agent", "tool_unverified", "tool_verified", "user")
DEFAULT_SOURCES = dict.fromkeys(("moltbook", "web_fetch", "web_search"), "external")


def at_least(level: str, other: str, order: Sequence[str] = LEVELS) -> bool:
    return order.index(level) >= order.index(other)


def lowest(levels: Iterable[str]) -> str:
    return min(levels, key=LEVELS.index)


def resolve(source: str, stated: str | None, policy: dict[str, Any]) -> str:
    """The level of a write from `source`, by the policy's `sources` and `verified`.

    A mapped name found anywhere in the source can only lower trust; raising takes the whole name.
    """
    source = source.lower()
    found = {name.lower(): level for name, level in policy["sources"] if name.lower() in source}
    level = stated or found.get(source) or _by_name(source, policy.get("verified", ()))
    return lowest([level, *found.values()])


def source_name(source: str) -> str:
    """What distrust goes by. Only ASCII letters lose their case, so that SQL agrees."""
    return source.encode().lower().decode()


def _by_name(source: str, verified: Sequence[str]) -> str:
    kind, colon, rest = source.partition(":")
    if kind in ("user", "agent"):
        return kind
    if (rest.partition(":")[0] if kind == "tool" else kind) in verified:
        return "tool_verified"
    return "tool_unverified" if kind == "tool" and colon else "external"
