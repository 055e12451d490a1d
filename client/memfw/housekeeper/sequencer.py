"""Signs entries onto a verified log. It never signs over anything that it has not checked."""

import functools
import json
import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from memfw._core import queries
from memfw._core.credentials import Keyring
from memfw._core.database import Connection, value
from memfw_pl.ledger import admission, records
from memfw_pl.ledger.checkpoint import Checkpoint, log_name
from memfw_pl.ledger.encoding import Json, canonical, commitment
from memfw_pl.ledger.entry import FORMAT, Entry, Heads, link
from memfw_pl.ledger.labels import QUARANTINED, label_of
from memfw_pl.ledger.merkle import Tree
from memfw_pl.ledger.provenance import status_of, successor_in
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.trust import Distrusted
from memfw_pl.ledger.violation import Violation, require


class Request(NamedTuple):
    id: str
    kind: str
    memory: str | None
    login: str
    body: Json
    note: str | None
    number: int = 0
    newest: int = 0  # the highest number in the queue when this was read
    attempts: int = 0  # that have failed
    waited: float = 0  # seconds, when this was read

    def is_last(self, newest: int | None = None) -> bool:
        """Whether the queue ended here. An order jumps it, so says nothing of the rest."""
        return self.memory is not None and self.number >= (newest or self.newest)


class NotReady(Exception):
    """The request depends on a write that is still waiting."""


class Sequencer:
    """Appends within one transaction that holds the tenant's lock. `tree` is the log so far."""

    def __init__(
        self, connection: Connection, keyring: Keyring, tenant: Tenant, tree: Tree
    ) -> None:
        self.connection = connection
        self.tenant = tenant.in_format(FORMAT)
        self.tree = Tree(tree.size, tree.subtrees)
        self.quarantined: list[Entry] = []
        self._shifted: list[str] = []
        self._turned: list[str] = []
        self._keyring = keyring
        self._records: dict[str, Json | None] = {}
        self._heads: dict[str, Heads] = {}
        self._rows: list[Json] = []

    def load(self, memories: Iterable[str]) -> None:
        """Fetch in one query what `heads` will be asked for."""
        if wanted := list(set(memories) - self._records.keys() - self._heads.keys()):
            found = value(self.connection, queries.EVIDENCE, wanted, self.tenant.name)["records"]
            self._records |= dict.fromkeys(wanted) | {record["id"]: record for record in found}

    def adopt(self, rows: Iterable[Json]) -> None:
        """Verify rows that came with the lock. `load` will say what is wrong with any other."""
        for row in rows:
            record = row["record"] | {"heads": row["heads"]}
            with suppress(Violation):
                self._heads[record["id"]] = records.check_stored(record, self.tenant)
                self._records[record["id"]] = record

    def summaries(self) -> dict[str, Json | None]:
        """Each memory that was used here, as an application would read it, if that is known."""
        return {
            memory: records.summary({"id": memory} | self.stored(memory), heads)
            if status_of(heads) == "stored"
            and not records.may_be_outranked(self.stored(memory)["content"], heads)
            else None
            for memory, heads in self._heads.items()
        }

    def heads(self, memory: str) -> Heads:
        """A memory's heads, once its stored rows have verified."""
        if memory not in self._heads:
            self.load([memory])
            record = self._records[memory]
            if record is None:
                raise Violation("bad_transition", f"there is no memory {memory}")
            heads = records.check_evidence(record, self.tenant)
            if heads.provenance is None:
                raise NotReady(f"memory {memory} is still pending")
            self._heads[memory] = heads
        return self._heads[memory]

    def stored(self, memory: str) -> Json:
        """A memory's verified `salt` and `content`."""
        self.heads(memory)
        return self._records[memory] or {}

    def history(self, memory: str) -> list[Json]:
        """A memory's verified entries, oldest first."""
        self.flush()
        entries = value(self.connection, queries.HISTORY, memory, self.tenant.name)["entries"]
        history, heads = records.history(memory, entries, self.tenant)
        require(heads == self.heads(memory), "broken_chain", "the history stops short of the heads")
        return history

    def successor(self, memory: str) -> str | None:
        """The memory that this one stands superseded by."""
        return successor_in(self.history(memory))

    def take_shifted(self) -> list[str]:
        """The memories that became recallable, or changed sides in the quarantine, since last."""
        shifted, self._shifted = self._shifted, []
        return shifted

    def take_turned(self) -> list[str]:
        """The screened memories whose quarantine has begun or ended since the last call."""
        turned, self._turned = self._turned, []
        return turned

    @functools.cached_property
    def distrusted(self) -> Distrusted:
        notes = (
            value(self.connection, queries.ORDER_NOTES, self.tenant.name)
            if self.tenant.distrusts
            else []
        )
        return self.tenant.distrusted(notes)

    def knows(self, memory: str) -> bool:
        """Whether the ledger has this memory, sound or not."""
        self.load([memory])
        record = self._records.get(memory) or {}
        return memory in self._heads or "fault" in record or bool(record.get("heads"))

    def append(
        self,
        kind: str,
        memory: str,
        detail: Json,
        request: Request | None = None,
        by: str | None = None,
        **attached: object,
    ) -> None:
        """Add an entry to one of a memory's chains."""
        heads = self._heads.setdefault(memory, Heads()) if kind == "write" else self.heads(memory)
        by = request.login if request else by
        state = admission.next_state(kind, detail, by, memory, self.heads, self.tenant)
        chain = admission.chain_of(kind)
        fields: Json = {
            "chain": chain,
            "memory": memory,
            "kind": kind,
            "detail": detail,
            "state": state,
        }
        fields |= {"by": by, **link(heads.of(chain))}
        entry = self._sign(fields, self.tenant, request, attached, heads)
        after = self._heads[memory] = heads.after(entry)
        if kind == "write" and request:
            self._records[memory] = {"salt": attached["salt"], "content": request.body}
        if status_of(after) == "stored" != status_of(heads):
            self._shifted.append(memory)
        was, now = label_of(heads) in QUARANTINED, label_of(after) in QUARANTINED
        if now and not was:
            self.quarantined.append(entry)
        if now != was and kind != "screen":
            self._turned.append(memory)
            self._shifted.append(memory)

    def obey(self, request: Request) -> None:
        """Add an owner's order, or a reviewer's distrust, to the tenant chain."""
        tenant = self.tenant.obey(request.kind, request.body, self.tree.size)
        fields = {"chain": "tenant", "memory": None, "kind": request.kind, "detail": request.body}
        fields |= {"by": request.login, "state": tenant.state, **link(tenant.head)}
        entry = self._sign(fields, tenant, request, {}, Heads())
        self.tenant = self.tenant.after(entry, self._rows[-1]["signature"])
        vars(self).pop("distrusted", None)

    def flush(self) -> None:
        if self._rows:
            self.connection.execute(queries.APPEND, [self.tenant.name, json.dumps(self._rows)])
            self._rows = []

    def _sign(
        self, fields: Json, tenant: Tenant, request: Request | None, attached: Json, before: Heads
    ) -> Entry:
        key, signer = self._keyring.pick(tenant.housekeepers_at(self.tree.size), "housekeeper")
        note = None
        if request and request.note is not None:
            attached["note_salt"] = secrets.token_hex(32)
            note = commitment("note", attached["note_salt"], request.note)
        fields |= {
            "v": FORMAT,
            "tenant": tenant.name,
            "index": self.tree.size,
            "epoch": key.epoch,
            "time": time.time_ns() // 1000,
            "note": note,
        }
        entry = Entry(canonical(fields), fields)
        row = {
            "body": entry.body.decode(),
            "signature": signer.sign(entry.message).hex(),
            "request": request.id if request else None,
            "attachment": attached,
        }
        if entry.kind == "outcome" and before.provenance:
            message = entry.transition_message(before.provenance.state["weight"])
            row["transition"] = signer.sign(message).hex()
        self._rows.append(row)
        self.tree.append(entry.hash)
        return entry


def catch_up(connection: Connection, tenant: Tenant, known: Tree, log: Json) -> Tree:
    """The tree of `log`, built from `known` or a checkpoint, and signed entries after it."""
    require(known.size <= log["size"], "rollback", "entries that were just signed are gone")
    tree = Tree(known.size, known.subtrees)
    published = Checkpoint.parse(log["checkpoint"], tenant)
    if published.size > tree.size:
        published.require_signed(tenant)
        subtrees = value(connection, queries.SUBTREES, published.size, tenant.name)
        require(len(subtrees) == published.size.bit_count(), "fork", "the Merkle nodes are wrong")
        tree = Tree(published.size, subtrees)
        published.require_root(tree.root)
    if tree.size < log["size"]:
        for signed in connection.execute(
            queries.ENTRIES_BETWEEN, [tree.size, log["size"], tenant.name]
        ):
            entry = Entry.parse(signed["body"])
            require(entry.index == tree.size, "log_gap", f"entry {tree.size} is missing")
            tenant.require_signed(entry, signed["signature"])
            tree.append(entry.hash)
    require(tree.root.hex() == log["root"], "fork", "the log is not the one that was signed")
    return tree


def sign_checkpoint(keyring: Keyring, tenant: Tenant, tree: Tree) -> Checkpoint:
    key, signer = keyring.pick(tenant.housekeepers_at(tree.size - 1), "housekeeper")
    checkpoint = Checkpoint(log_name(tenant), tenant.generation, tree.size, tree.root)
    stamp = checkpoint.key_id(key.public) + signer.sign(checkpoint.message)
    return checkpoint._replace(stamps=(stamp,))
