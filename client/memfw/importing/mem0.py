"""mem0's memories, as its `get_all` returns them or OpenMemory backs them up."""

from memfw.importing.fields import ARGUMENTS
from memfw.importing.rows import folded
from memfw_pl.ledger.encoding import Json

# A memory without a user still belongs to someone, so it gets a namespace of its own.
_OWNERS = {"userid": "", "agentid": "agent:", "appid": "app:", "runid": "run:"}
_ARGUMENTS = {"createdat": "at", "runid": "session", "expirationdate": "expires"}
_DROPPED = ("memory", "id", "userid", "hash", "score", "structuredattributes")


def listed(value: Json, text_column: str) -> list[object] | None:
    """The memories, if this object is an envelope around them."""
    items = value.get("results", value.get("memories"))
    if not isinstance(items, list) or folded(text_column) in map(folded, value):
        return None
    if not isinstance(user := value.get("user"), dict):
        return items
    # OpenMemory keeps deleted memories, and gives each a row's id in place of the user's.
    return [
        {name: item.get(name) for name in ("id", "metadata", "created_at", "updated_at")}
        | {"memory": item.get("content"), "user_id": user.get("user_id")}
        for item in items
        if isinstance(item, dict) and item.get("state", "active") == "active"
    ]


def mapped(row: Json, text_column: str) -> Json:
    """A mem0 memory under the names of `remember`'s arguments. Any other row stays as it is."""
    given = {folded(name): value for name, value in row.items() if value not in (None, "")}
    has_own_text = folded(text_column) in given.keys() - {"memory"}
    if "memory" not in given or has_own_text or not given.keys() & {*_OWNERS, "hash"}:
        return row
    ours = {argument: given[name] for name, argument in _ARGUMENTS.items() if name in given}
    if "id" in given:  # so that a later export's version supersedes this one
        ours["key"] = f"mem0:{given['id']}"
    if owner := next((name for name in _OWNERS if name in given), None):
        is_name = type(given[owner]) in (str, int)
        ours["namespace"] = f"{_OWNERS[owner]}{given[owner]}" if is_name else given[owner]
    metadata = given.get("metadata")
    taken = metadata if isinstance(metadata, dict) else {}
    others = {
        name: value
        for name, value in row.items()
        if folded(name) in given.keys() - {*_DROPPED, *_ARGUMENTS}
        and (name not in taken or folded(name) in ARGUMENTS)
    }
    return ours | others | {text_column: given["memory"]}
