"""Deleting keys' values, for the adapters that keep one value under each key."""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from uuid import UUID

from memfw._core.arguments import validation
from memfw._core.postgres import queries
from memfw_pl.ledger.trust import at_least

if TYPE_CHECKING:
    from memfw.store import Slot, Store


def delete(
    store: "Store", slots: Sequence["Slot"], level: str, where: str | None = None
) -> dict["Slot", tuple[UUID, str]]:
    """Retire their values, as a writer of this trust. For each that stays: its id, and why."""
    namespaces = [validation.string("namespace", namespace) for namespace, _ in slots]
    keys = [validation.string("key", key) for _, key in slots]
    # Asked first, so that a write which settles meanwhile is among these or the current.
    waiting = store._database.rows(queries.HELD_UNDER, namespaces, keys, store.tenant)
    current = store._under_keys(slots, where)
    values = {slot: found[0] for slot, found in current.items() if found}
    outranked = {slot for slot, value in values.items() if not at_least(level, value.trust)}
    # A held write that is released later must not undo the delete.
    held = [row["id"] for row in waiting if (row["namespace"], row["key"]) not in outranked]
    due = [memory for memory in store._get(held) if at_least(level, memory.trust)]
    # The value goes last, so that an outranked one never shows.
    due += [memory for slot in values if slot not in outranked for memory in current[slot][::-1]]
    retired = store._retire([str(memory.id) for memory in due])
    pending = {memory.id for memory in retired if memory.status == "pending"}
    return {
        slot: (value.id, "outranked" if slot in outranked else "pending")
        for slot, value in values.items()
        if slot in outranked or value.id in pending
    }
