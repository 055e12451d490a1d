"""Trust levels, and how a source's name gives one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

LEVELS = ("external", "agent", "tool_unverified", "tool_verified", "user")
DEFAULT_SOURCES = dict.fromkeys(("moltbook", "web_fetch", "web_search"), "external")
# Also what a policy without `verified` means, so a change here changes those tenants' trust.
DEFAULT_VERIFIED = ("github", "gitlab", "jira", "notion", "slack")


def at_least(level: str, other: str) -> bool:
    return LEVELS.index(level) >= LEVELS.index(other)


def lowest(levels: Iterable[str]) -> str:
    return min(levels, key=LEVELS.index)


def resolve(source: str, stated: str | None, policy: dict[str, Any]) -> str:
    """The level of a write from `source`, by the policy's `sources` and `verified`.

    A mapped name found anywhere in the source can only lower trust; raising takes the whole name.
    """
    source = source.lower()
    found = {name.lower(): level for name, level in policy["sources"] if name.lower() in source}
    level = stated or found.get(source) or _by_name(source, verified_tools(policy))
    return lowest([level, *found.values()])


def verified_tools(policy: dict[str, Any]) -> list[str]:
    return list(policy.get("verified", DEFAULT_VERIFIED))


def source_name(source: str) -> str:
    """What distrust goes by. Only ASCII letters lose their case, so that SQL agrees."""
    return source.encode().lower().decode()


@dataclass(frozen=True)
class Distrusted:
    """Source names, and starts of names. `in` asks whether either covers a `source_name`."""

    names: tuple[str, ...]
    prefixes: tuple[str, ...]

    def __contains__(self, source: object) -> bool:
        return source in self.names or str(source).startswith(self.prefixes)

    def listed(self, prefix: bool) -> tuple[str, ...]:
        return self.prefixes if prefix else self.names


def _by_name(source: str, verified: Sequence[str]) -> str:
    kind, colon, rest = source.partition(":")
    if kind in ("user", "agent"):
        return kind
    if (rest.partition(":")[0] if kind == "tool" else kind) in verified:
        return "tool_verified"
    return "tool_unverified" if kind == "tool" and colon else "external"
