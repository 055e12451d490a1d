"""Whether the entries shown for a memory are its latest."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from memfw_pl.ledger.encoding import Json, is_signature
from memfw_pl.ledger.entry import Entry, Heads, parse_head
from memfw_pl.ledger.headmap import HeadMap, Marks, mark_of
from memfw_pl.ledger.merkle import HASH_SIZE, leaf_hash
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.violation import require

Moved = dict[str, Marks]  # by memory

# Any other kind can change what recall serves, or end a key, and is committed with a checkpoint.
MAY_WAIT = ("write", "screen", "outcome", "reembed")


class Latest(NamedTuple):
    """The true heads at a `size`: a signed map's, and those that have `moved` since."""

    tenant: Tenant
    size: int
    map: HeadMap
    moved: Mapping[str, Marks]

    def of(self, memory: str) -> Marks:
        return self.map.heads(memory) | self.moved.get(memory, {})

    def heads(self, memory: str, entries: Iterable[Json]) -> Heads:
        """Each chain must end at its true head, or in later signed entries that continue it."""
        true, shown, heads = self.of(memory), {}, Heads()
        for signed in entries:
            body = (signed["body"] or "").encode()
            mark = signed_mark(leaf_hash(body), signed["signature"])
            if mark in true.values():  # the map vouches for its form and its signature
                entry = Entry(body, json.loads(body))
            else:
                entry = parse_head(signed["body"])
                self.tenant.require_signed(entry, signed["signature"])
                require(entry.memory == memory, "broken_chain", "the entry is another memory's")
                if entry.index >= self.size:
                    require_continues(true.get(entry.chain), entry)
                    true[entry.chain] = mark
            shown[entry.chain], heads = mark, heads.after(entry)
        require(shown == true, "stale", "the memory's entries are not its latest")
        return heads


def signed_mark(entry_hash: bytes, signature: object) -> str:
    """From a signature in hex, which may be anything if a server gave it."""
    return mark_of(entry_hash, bytes.fromhex(str(signature)) if is_signature(signature) else b"")


def require_continues(head: str | None, entry: Entry) -> None:
    """Of an entry that no checkpoint covers, and that may have been signed and never committed."""
    waits = entry.kind in MAY_WAIT or entry.format == 1
    require(waits, "stale", f"entry {entry.index} lacks its checkpoint")
    follows = entry.fields["previous"] == (head and head[: 2 * HASH_SIZE])
    require(follows, "stale", f"entry {entry.index} does not continue its chain's true head")
