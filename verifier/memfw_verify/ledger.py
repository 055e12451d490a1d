"""Replays entries, one at a time, through the nine steps of the specification."""

from array import array
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from . import epistemic, provenance
from .chains import EMPTY, Head, Memories, mark_of
from .encoding import Object, parse_canonical, same
from .merkle import Tree, leaf_hash
from .notes import Notes
from .report import Failure, require, rule
from .shapes import (
    any_object,
    hex32,
    integer,
    nullable,
    one_of,
    record,
    string,
    uuid,
)
from .signatures import Claim
from .tenant import Tenant

MAX_ENTRY = 64 * 1024

ENTRY = record(
    v=one_of(1, 2, 3),
    tenant=string,
    index=integer,
    chain=one_of("tenant", "provenance", "epistemic"),
    memory=nullable(uuid),
    position=integer,
    previous=nullable(hex32),
    kind=string,
    epoch=integer,
    time=integer,
    by=nullable(string),
    note=nullable(hex32),
    detail=any_object,
    state=any_object,
)


class Ledger:
    """A tenant's state after the entries appended so far."""

    def __init__(self, tenant: str, root_key: bytes) -> None:
        self.tenant = Tenant(tenant, root_key)
        self.log = Tree()
        self.memories = Memories()
        self.notes = Notes()
        self.tenant_head = EMPTY
        self.distrusts: dict[int, Object] = {}  # each one's detail, by index

    def append(self, line: Object) -> Iterator[Claim]:
        """Check and apply an entry line, yielding its signatures for the caller to check."""
        entry: Object = {}
        try:
            # 1. The body is canonical and has the right keys and types.
            body, entry = _read(line["body"])
            yield from self._append(body, entry, line)
        except Failure as failure:
            reason, detail = failure.problem.reason, failure.problem.detail
            raise Failure(reason, detail, self.log.size, entry.get("memory")) from None

    def _append(self, body: bytes, entry: Object, line: Object) -> Iterator[Claim]:
        index, memory, entry_hash = self.log.size, entry["memory"], leaf_hash(body)

        # A log never goes back to an earlier format, whose rules could be milder.
        require(entry["v"] >= self.tenant.format, "malformed", "it goes back to an earlier format")
        self.tenant.format = entry["v"]

        # 2. It names the export's tenant.
        require(entry["tenant"] == self.tenant.name, "wrong_tenant", "it names another tenant")

        # 3. Its index is the number of entries before it.
        if entry["index"] != index:
            raise Failure("log_gap", f"expected index {index}, found {entry['index']}")

        # 4. An order is the owner's, and its effect is allowed.
        if entry["chain"] == "tenant":
            self.tenant.obey(entry["kind"], entry["detail"], self.log)

        # 5. With that effect applied, its housekeeper key covers it.
        key = self.tenant.keys["housekeeper"].get(entry["epoch"])
        if key is None or not key.covers(index):
            raise Failure("bad_key", f"no housekeeper key of epoch {entry['epoch']} covers it")

        # 6. That key signed it.
        yield Claim("entry", key.public, body, _text(line["signature"]), index, memory)

        # 7. It continues its chain.
        head = self._head(entry)
        continues = entry["position"] == head.position and entry["previous"] == head.previous
        require(continues, "broken_chain", "it does not follow the last entry of its chain")

        # 8. It follows the rules, and records their result.
        state = self._next_state(entry, head.state)
        rule(same(entry["state"], state), "its state is not what the rules give")

        # 9. An outcome, and nothing else, has a second signature over the change of weight.
        if entry["kind"] == "outcome":
            message = _transition(entry, head.state["weight"], entry_hash)
            yield Claim("transition", key.public, message, _text(line["transition"]), index, memory)
        else:
            require(line["transition"] is None, "bad_signature", "a stray transition signature")

        self._advance(entry, entry_hash, mark_of(entry_hash, line["signature"]))

    def _head(self, entry: Object) -> Head:
        match entry["chain"]:
            case "provenance":
                return self.memories.provenance[entry["memory"]]
            case "epistemic":
                return self.memories.epistemic[entry["memory"]]
            case _:
                return self.tenant_head

    def _next_state(self, entry: Object, state: Object) -> Object:
        match entry["chain"]:
            case "provenance":
                return provenance.next_state(entry, state, self.memories, self.tenant)
            case "epistemic":
                return epistemic.next_state(
                    entry, state, self.memories.provenance, self.tenant.policy
                )
            case _:
                named = entry["by"] is not None and entry["note"] is not None
                rule(named or entry["kind"] != "distrust", "a distrust lacks its login or source")
                return self.tenant.state()

    def _advance(self, entry: Object, entry_hash: bytes, mark: bytes) -> None:
        memory, position, state = entry["memory"], entry["position"], entry["state"]
        match entry["chain"]:
            case "provenance":
                self.memories.provenance.advance(memory, position, mark, state)
            case "epistemic":
                self.memories.epistemic.advance(memory, position, mark, state)
            case _:
                self.tenant_head = Head(position + 1, entry_hash.hex(), state)
        self._keep(entry)
        self.notes.append(entry["note"], memory)
        self.log.append(entry_hash)

    def _keep(self, entry: Object) -> None:
        """Keep what later checks need, and no state records."""
        memories, memory, detail = self.memories, entry["memory"], entry["detail"]
        match entry["kind"]:
            case "write":
                for format in memories.before_format:
                    memories.before_format[format] += entry["v"] < format
                if parents := [memories.rows[parent] for parent in detail["derived_from"]]:
                    memories.parents[memories.rows[memory]] = array("L", parents)
            case "review":
                memories.exemplars[memory] = detail["exemplars"]
                memories.reviewed[memory] = entry["index"]
            case "supersede":
                memories.successors[memory] = detail["successor"]
            case "retire" | "reinstate":
                memories.successors.pop(memory, None)
            case "distrust":
                self.distrusts[entry["index"]] = detail


def _read(text: Any) -> tuple[bytes, Object]:
    require(string(text), "malformed", "the body is not a string")
    try:
        body = text.encode()
        require(len(body) <= MAX_ENTRY, "malformed", "the body is longer than 64 KiB")
        entry = parse_canonical(text)
    except ValueError:
        raise Failure("malformed", "the body is not canonical JSON") from None
    fits = ENTRY(entry) and (entry["memory"] is None) == (entry["chain"] == "tenant")
    require(fits, "malformed", "the body lacks the keys and types of an entry")
    return body, entry


def _text(signature: Any) -> str:
    """Claims wait in a queue, so a value that cannot be a signature is dropped for its size."""
    return signature if string(signature) and len(signature) == 128 else ""


def _transition(entry: Object, old_weight: int, entry_hash: bytes) -> bytes:
    new_weight: int = entry["state"]["weight"]
    memory = bytes.fromhex(entry["memory"].replace("-", ""))
    names = sha256(entry["tenant"].encode()).digest() + memory
    return names + old_weight.to_bytes(2, "big") + new_weight.to_bytes(2, "big") + entry_hash
