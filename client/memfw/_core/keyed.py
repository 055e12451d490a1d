"""Deleting a key's value, for the adapters that keep one value under each key."""

from collections.abc import Callable
from typing import TYPE_CHECKING
from uuid import UUID

from memfw._core import queries, validation
from memfw.results import Memory
from memfw_pl.ledger.trust import at_least

if TYPE_CHECKING:
    from memfw.store import Store


def delete(
    store: "Store",
    namespace: str,
    key: str,
    level: str,
    read: Callable[[str, str], list[Memory]],
) -> tuple[UUID, str] | None:
    """Retire what `read` finds, as a writer of this trust. If the value stays: its id, and why."""
    # Asked first, so that a write which settles meanwhile is among these or the current.
    asked = namespace, validation.string("key", key), store.tenant
    waiting = store._database.value(queries.HELD_UNDER, *asked)
    current = read(namespace, key)
    if current and not at_least(level, current[0].trust):
        return current[0].id, "outranked"
    # A held write that is released later must not undo the delete.
    for memory in map(store.get, waiting):
        if at_least(level, memory.trust):
            store.retire(memory.id)
    # The value goes last, so that an outranked one never shows.
    retired = [store.retire(memory.id) for memory in reversed(current)]
    return (current[0].id, "pending") if retired and retired[-1].status == "pending" else None
