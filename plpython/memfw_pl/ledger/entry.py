"""One ledger entry: its envelope, its hash and the messages that are signed for it."""

import functools
import hashlib
import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from memfw_pl.ledger import merkle
from memfw_pl.ledger.encoding import (
    RECENT,
    Json,
    fits,
    is_hash,
    is_id,
    of_type,
    one_of,
    optional,
    parse_canonical,
    tagged,
)
from memfw_pl.ledger.violation import Violation, require

FORMAT = 3  # of new entries
MAX_BYTES = 64 * 1024

_ENVELOPE = {
    "v": one_of(1, 2, 3),
    "tenant": of_type(str),
    "index": of_type(int),
    "chain": one_of("tenant", "provenance", "epistemic"),
    "memory": optional(is_id),
    "position": of_type(int),
    "previous": optional(is_hash),
    "kind": of_type(str),
    "epoch": of_type(int),
    "time": of_type(int),
    "by": optional(of_type(str)),
    "note": optional(is_hash),
    "detail": of_type(dict),
    "state": of_type(dict),
}


class Head(NamedTuple):
    """All that a chain's next entry depends on."""

    hash: str
    position: int
    state: Json


class Heads(NamedTuple):
    """A memory's two chains."""

    provenance: Head | None = None
    epistemic: Head | None = None

    def of(self, chain: str) -> Head | None:
        return self.provenance if chain == "provenance" else self.epistemic

    def after(self, entry: "Entry") -> "Heads":
        if entry.chain == "provenance":
            return Heads(entry.head, self.epistemic)
        require(entry.chain == "epistemic", "broken_chain", "the entry is no memory's")
        return Heads(self.provenance, entry.head)


class Entry:
    """An entry's exact bytes, and the fields that they spell."""

    def __init__(self, body: bytes, fields: Json) -> None:
        self.body = body
        self.fields = fields
        self.hash = merkle.leaf_hash(body)
        self.format: int = fields["v"]
        self.index: int = fields["index"]
        self.chain: str = fields["chain"]
        self.memory: str | None = fields["memory"]
        self.kind: str = fields["kind"]
        self.by: str | None = fields["by"]
        self.detail: Json = fields["detail"]
        self.state: Json = fields["state"]

    @classmethod
    def parse(cls, text: str | None) -> "Entry":
        body = (text or "").encode()
        require(len(body) <= MAX_BYTES, "malformed", "the entry is too long")
        try:
            fields = parse_canonical(body)
        except (json.JSONDecodeError, RecursionError) as error:
            raise Violation("malformed", "the entry is not JSON") from error
        except ValueError as error:
            raise Violation("malformed", "the entry is not canonical") from error
        require(
            fits(fields, _ENVELOPE) and (fields["chain"] == "tenant") == (fields["memory"] is None),
            "malformed",
            "the entry does not have the fields of a known format version",
        )
        return cls(body, fields)

    @property
    def head(self) -> Head:
        return Head(self.hash.hex(), self.fields["position"], self.state)

    @property
    def message(self) -> bytes:
        return tagged("entry", self.body)

    def transition_message(self, old_weight: int) -> bytes:
        """The fixed-width second commitment of a reweight."""
        tenant = hashlib.sha256(self.fields["tenant"].encode()).digest()
        memory = bytes.fromhex(str(self.memory).replace("-", ""))
        weights = old_weight.to_bytes(2) + self.state["weight"].to_bytes(2)
        return tagged("transition", tenant + memory + weights + self.hash)

    def require_follows(self, head: Head | None) -> None:
        if not link(head).items() <= self.fields.items():
            raise Violation("broken_chain", f"the entry does not continue the {self.chain} chain")


# For chain heads, whose fields no caller gets to change.
parse_head = functools.lru_cache(maxsize=RECENT)(Entry.parse)


def instant(time: int) -> datetime:
    """An entry's `time`."""
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time)


def link(head: Head | None) -> Json:
    """The fields that put an entry after `head`."""
    if head is None:
        return {"position": 0, "previous": None}
    return {"position": head.position + 1, "previous": head.hash}
