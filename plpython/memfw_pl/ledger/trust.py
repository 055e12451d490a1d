"""Trust levels, and how a source's name gives one."""

from collections.abc import Iterable, Sequence

LEVELS = ("external", "agent", "tool_unverified", "tool_verified", "user")
DEFAULT_SOURCES = dict.fromkeys(("moltbook", "web_fetch", "web_search"), "external")
_VERIFIED_TOOLS = ("github", "gitlab", "jira", "notion", "slack")


def at_least(level: str, other: str) -> bool:
    return LEVELS.index(level) >= LEVELS.index(other)


def lowest(levels: Iterable[str]) -> str:
    return min(levels, key=LEVELS.index)


def resolve(source: str, stated: str | None, mapping: Iterable[Sequence[str]]) -> str:
    """The level of a write from `source`, given the policy's (name, level) pairs.

    A mapped name found anywhere in the source can only lower trust; raising takes the whole name.
    """
    source = source.lower()
    found = {name.lower(): level for name, level in mapping if name.lower() in source}
    return lowest([stated or found.get(source) or _by_name(source), *found.values()])


def source_name(source: str) -> str:
    """What distrust goes by. Only ASCII letters lose their case, so that SQL agrees."""
    return source.encode().lower().decode()


def _by_name(source: str) -> str:
    kind, colon, rest = source.partition(":")
    if kind in ("user", "agent"):
        return kind
    if (rest.partition(":")[0] if kind == "tool" else kind) in _VERIFIED_TOOLS:
        return "tool_verified"
    return "tool_unverified" if kind == "tool" and colon else "external"
