"""Signs entries onto a verified log. It never signs over anything that it has not checked."""

import functools
import json
import logging
import secrets
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from memfw._core.account.credentials import Keyring
from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection, value
from memfw._core.proofs import replay
from memfw.housekeeper.log_state import LogState
from memfw_pl.ledger import admission, records
from memfw_pl.ledger.consequences import Due, Scope
from memfw_pl.ledger.encoding import Json, canonical, commitment
from memfw_pl.ledger.entry import FORMAT, Entry, Heads, link
from memfw_pl.ledger.freshness import MAY_WAIT, Moved, signed_mark
from memfw_pl.ledger.labels import QUARANTINED, label_of
from memfw_pl.ledger.merkle import Tree
from memfw_pl.ledger.provenance import HeadsOf, status_of, successor_in
from memfw_pl.ledger.standing import Standing
from memfw_pl.ledger.tenant import Distrusts, Tenant
from memfw_pl.ledger.violation import Violation, require

logger = logging.getLogger("memfw")


class Request(NamedTuple):
    id: str
    kind: str
    memory: str | None
    login: str
    body: Json
    note: str | None
    cost_so_far: float = 0  # with those that were read before it, in short writes
    attempts: int = 0  # that have failed
    waited: float = 0  # seconds, when this was read


class NotReady(Exception):
    """The request depends on a write that is still waiting."""


class Sequencer:
    """Appends to `before` within one transaction. `nodes` are of its head map."""

    def __init__(
        self,
        connection: Connection,
        keyring: Keyring,
        before: LogState,
        nodes: Collection[bytes] = (),
    ) -> None:
        self.connection = connection
        self.tenant = before.tenant.in_format(FORMAT)
        self.tree = Tree(before.tree.size, before.tree.subtrees)
        self.used: dict[str, Heads] = {}  # the true heads of the memories that it has met
        self.quarantined: list[tuple[Entry, Json | None]] = []  # no content if it is altered
        self.needs_checkpoint = False
        self.scope = Scope()  # where consequences may be due
        self._before, self._latest = before, before.latest(nodes)
        self._moved: Moved = {}
        self._faults: dict[str, Violation] = {}  # of those whose other rows do not verify
        self._keyring = keyring
        self._records: dict[str, Json | None] = {}
        self._rows: list[Json] = []

    @property
    def state(self) -> LogState:
        """With the entries that were signed here."""
        moved = {**self._before.moved, **self._moved}
        return self._before._replace(tenant=self.tenant, tree=self.tree, moved=moved)

    def load(self, memories: Iterable[str]) -> None:
        """Fetch in one query what `heads` will be asked for."""
        if wanted := list(set(memories) - self._records.keys() - self.used.keys()):
            answer = value(self.connection, queries.EVIDENCE, wanted, self.tenant.name)
            self.learn(answer["log"]["nodes"])
            self._records |= dict.fromkeys(wanted) | {r["id"]: r for r in answer["records"]}

    def learn(self, nodes: Iterable[str]) -> None:
        self._latest.map.learn(replay.decoded(nodes))

    def adopt(self, rows: Iterable[Json]) -> None:
        """Verify rows that came with the lock."""
        for row in rows:
            record = row["record"] | {"heads": row["heads"]}
            try:
                heads = self._latest.heads(record["id"], record["heads"])
                records.check_stored(record, heads)
            except Violation:
                continue  # it is new, or `load` will say what is wrong with it
            self.used[record["id"]], self._records[record["id"]] = heads, record

    def standing(self, record: Json) -> Standing:
        """From a record with all its entries, which must be the latest. Its rows may be altered."""
        memory, found = record["id"], Standing.read(record, self.tenant)
        if memory not in self.used:
            self.used[memory] = self._latest.heads(memory, record["entries"])
            self._records[memory] = {name: record[name] for name in ("salt", "content")}
            try:
                records.check_stored(record, found.heads)
            except Violation as fault:
                self._faults[memory] = Violation(fault.reason, f"memory {memory}: {fault.detail}")
                self._records[memory] = {"content": None}
        require(found.heads == self.used[memory], "stale", "its entries are not its latest")
        return found

    def summaries(self) -> dict[str, Json | None]:
        """Each memory that was used here, as an application would read it, if that is known."""
        return {
            memory: records.summary({"id": memory} | self.stored(memory), heads)
            if status_of(heads) == "stored"
            and memory not in self._faults
            and not records.may_be_outranked(self.stored(memory)["content"], heads)
            else None
            for memory, heads in self.used.items()
        }

    def heads(self, memory: str) -> Heads:
        """A memory's heads, once its stored rows have verified."""
        if memory in self._faults:
            raise self._faults[memory]
        if memory not in self.used:
            self.load([memory])
            record = self._records[memory]
            if record is None:
                raise Violation("bad_transition", f"there is no memory {memory}")
            heads = records.check_evidence(record, self._latest)
            if heads.provenance is None:
                raise NotReady(f"memory {memory} is still pending")
            self.used[memory] = heads
        return self.used[memory]

    def is_sound(self, memory: str) -> bool:
        """Whether it verifies, and can take another entry."""
        try:
            return status_of(self.heads(memory)) != "erased"
        except Violation as fault:
            logger.warning("%s", fault.detail)
            return False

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

    @functools.cached_property
    def distrusts(self) -> Distrusts:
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
        return memory in self.used or "fault" in record or bool(self._latest.of(memory))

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
        if kind == "write":
            require(not self._latest.of(memory), "stale", f"memory {memory} was written before")
            self.used.setdefault(memory, Heads())
            self._records[memory] = {"salt": attached["salt"], "content": request and request.body}
        self._append(kind, memory, detail, request.login if request else by, request, attached)

    def append_due(self, due: Due) -> Entry:
        """Onto the signed heads of a memory whose `standing` was read, whatever its rows say."""
        return self._append(*due, None, {}, self.used.__getitem__)

    def _append(
        self,
        kind: str,
        memory: str,
        detail: Json,
        by: str | None,
        request: Request | None,
        attached: Json,
        heads_of: HeadsOf | None = None,
    ) -> Entry:
        heads_of = heads_of or self.heads
        heads = heads_of(memory)
        state = admission.next_state(kind, detail, by, memory, heads_of, self.tenant)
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
        after = self.used[memory] = heads.after(entry)
        marks = self._moved.get(memory) or self._before.moved.get(memory, {})
        self._moved[memory] = marks | {chain: signed_mark(entry.hash, self._rows[-1]["signature"])}
        content = (self._records.get(memory) or {}).get("content")
        self.scope.note(entry, heads, content)
        if label_of(after) in QUARANTINED and label_of(heads) not in QUARANTINED:
            self.quarantined.append((entry, content))
        return entry

    def obey(self, request: Request) -> None:
        """Add an owner's order, or a reviewer's distrust, to the tenant chain."""
        tenant = self.tenant.obey(request.kind, request.body, self.tree.size)
        fields = {"chain": "tenant", "memory": None, "kind": request.kind, "detail": request.body}
        fields |= {"by": request.login, "state": tenant.state, **link(tenant.head)}
        entry = self._sign(fields, tenant, request, {}, Heads())
        self.tenant = self.tenant.after(entry, self._rows[-1]["signature"])
        vars(self).pop("distrusts", None)
        if entry.kind == "distrust":
            self.scope.note_distrust(entry, request.note)

    def take_rows(self) -> str:
        """The entries that were signed since the last call, as Postgres takes them."""
        rows, self._rows = self._rows, []
        return json.dumps(rows)

    def flush(self) -> None:
        if self._rows:
            self.connection.execute(queries.APPEND, [self.take_rows(), self.tenant.name])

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
            "transition": None,
            "request": request.id if request else None,
            "attachment": attached,
        }
        if entry.kind == "outcome" and before.provenance:
            message = entry.transition_message(before.provenance.state["weight"])
            row["transition"] = signer.sign(message).hex()
        self._rows.append(row)
        self.tree.append(entry.hash)
        self.needs_checkpoint |= entry.kind not in MAY_WAIT
        return entry
