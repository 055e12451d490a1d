"""Whether the entries shown for a memory are its latest."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Entry, Heads, parse_head
from memfw_pl.ledger.headmap import Hashes, HeadMap
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.violation import require

Moved = dict[str, Hashes]  # by memory

# Any other kind can change what recall serves, or end a key, and is committed with a checkpoint.
MAY_WAIT = ("write", "screen", "outcome", "reembed")


class Latest(NamedTuple):
    """The true heads at a `size`: a signed map's, and those that have `moved` since."""

    tenant: Tenant
    size: int
    map: HeadMap
    moved: Mapping[str, Hashes]

    def of(self, memory: str) -> Hashes:
        return self.map.heads(memory) | self.moved.get(memory, {})

    def heads(self, memory: str, entries: Iterable[Json]) -> Heads:
        """Each chain must end at its true head, or in later signed entries that continue it.

        A hash that the housekeeper has signed stands for the entry's own signature.
        """
        true, heads = self.of(memory), Heads()
        for signed in entries:
            entry = parse_head(signed["body"])
            require(entry.memory == memory, "broken_chain", "the entry is another memory's")
            if entry.index >= self.size:
                self.tenant.require_signed(entry, signed["signature"])
                true = continued(true, entry)
            heads = heads.after(entry)
        require(hashes_of(heads) == true, "stale", "the memory's entries are not its latest")
        return heads


def continued(true: Hashes, entry: Entry) -> Hashes:
    """The heads after an entry that no checkpoint covers. It may be signed and never committed."""
    waits = entry.kind in MAY_WAIT or entry.format == 1
    require(waits, "stale", f"entry {entry.index} lacks its checkpoint")
    follows = entry.fields["previous"] == true.get(entry.chain)
    require(follows, "stale", f"entry {entry.index} does not continue its chain's true head")
    return true | {entry.chain: entry.hash.hex()}


def hashes_of(heads: Heads) -> Hashes:
    return {chain: head.hash for chain, head in zip(Heads._fields, heads, strict=True) if head}
