"""All that the rule of consequences knows of one memory."""

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import NamedTuple

from memfw_pl.ledger import records
from memfw_pl.ledger.encoding import Json, opens
from memfw_pl.ledger.entry import Entry, Heads
from memfw_pl.ledger.provenance import successor_after
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.violation import Violation


class Origin(NamedTuple):
    """What consequences depend on that no entry shows."""

    source: str
    namespace: str
    key: str | None

    @classmethod
    def of(cls, content: Json | None) -> "Origin | None":
        return cls(content["source"], content["namespace"], content["key"]) if content else None


class Standing(NamedTuple):
    """`written` and `reviewed` are the indexes of its write and of its last review."""

    heads: Heads = Heads()
    written: int = -1
    parents: Sequence[str] = ()
    successor: str | None = None
    reviewed: int = -1
    origin: Origin | None = None

    def after(self, entry: Entry) -> "Standing":
        heads, kind = self.heads.after(entry), entry.kind
        if kind == "write":
            return Standing(heads, entry.index, entry.detail["derived_from"])
        successor = successor_after(kind, entry.detail, self.successor)
        reviewed = entry.index if kind == "review" else self.reviewed
        return Standing(heads, self.written, self.parents, successor, reviewed, self.origin)

    @classmethod
    def read(cls, record: Json, tenant: Tenant) -> "Standing":
        """From a record with all its `entries`, which must verify. Its other rows need not."""
        found = reduce(cls.after, records.chains(record["id"], record["entries"], tenant), cls())
        return found._replace(origin=origin_in(record, found.heads))


def origin_in(record: Json, heads: Heads) -> Origin | None:
    """If the content is not what was signed, the second copy of its origin stands in."""
    if heads.provenance is None:
        raise Violation("broken_chain", "the memory's entries are gone")
    content = record["content"]
    intact = opens(heads.provenance.state["content"], "content", record["salt"], content)
    return Origin.of(content if intact else record["origin"] or content)


def lines_of(memory: str, heads: Heads, origin: Origin | None) -> list[Hashable]:
    """A memory gives way only to a later one that shares one of these: its key, or a correction."""
    corrections = heads.provenance.state.get("line", memory) if heads.provenance else memory
    keyed = [(origin.namespace, origin.key)] if origin and origin.key is not None else []
    return [corrections, *keyed]
