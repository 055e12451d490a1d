"""The rows that a run of admitted entries leads to, held back and written a table at a time."""

import json
from collections.abc import Iterator

from memfw_pl.ledger import records
from memfw_pl.ledger.consequences import Scope
from memfw_pl.ledger.content import fingerprint
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Entry, Heads
from memfw_pl.ledger.labels import QUARANTINED, gives_way_to, label_of
from memfw_pl.ledger.provenance import status_of
from memfw_pl.ledger.standing import Origin, origin_in
from memfw_pl.ledger.violation import Violation
from memfw_pl.search.wording import opening_key
from memfw_pl.server import index
from memfw_pl.server.heads import heads_in, is_absent, stored
from memfw_pl.server.log import Log
from memfw_pl.server.spi import Function, Query, halfvec

_ADD_ENTRIES = Function("_add_entries")
_ADD_CONTENTS = Function("_add_contents")
_ADD_NOTE = Query(
    "INSERT INTO memfw.notes VALUES ($1, $2, $3, decode($4, 'hex'), $5)",
    *("text", "int8", "uuid", "text", "text"),
)
_SET_VECTORS = {name: Function(f"_set_{name}") for name in ("embedding", "exemplars")}
_WRITTEN = Query(
    "SELECT min(index + 0) FROM memfw.entries WHERE tenant = $1 AND memory = $2", "text", "uuid"
)
_ORIGIN = Query("SELECT * FROM memfw.origins WHERE tenant = $1 AND memory = $2", "text", "uuid")
_NOTIFY = Query("SELECT pg_notify(memfw_internal._channel($1, 'quarantine'), $2)", "text", "text")
_ERASE = Function("_erase")


class Batch:
    """The log and its memories as they will be after `flush`."""

    def __init__(self, log: Log) -> None:
        self.log, self.tenant, self.tree = log, log.tenant, log.tree(log.size)
        self.scope = Scope(everything=log.old_format)
        self._records: dict[str, Json] = {}
        self._faults: dict[str, Violation] = {}
        self._heads: dict[str, Heads] = {}
        self._bulk: set[str] = set()
        self._clear()

    def load(self, memories: list[str]) -> None:
        for record in stored(self.log.name, list(set(memories) - self._records.keys())):
            memory = record["id"]
            self._heads[memory], self._records[memory] = heads_in(record), record
            try:
                if not is_absent(record):
                    records.check_stored(record, self._heads[memory])
            except Violation as fault:
                self._faults[memory] = fault
                record["origin"] = _ORIGIN.first(self.log.name, memory)

    def heads(self, memory: str) -> Heads:
        if memory not in self._heads:
            self.load([memory])
        return self._heads[memory]

    def record(self, memory: str) -> Json:
        """Its rows, which must agree with its heads."""
        self.heads(memory)
        if memory in self._faults:
            raise self._faults[memory]
        return self._records[memory]

    def origin(self, memory: str) -> Origin | None:
        heads, record = self.heads(memory), self._records[memory]
        return origin_in(record, heads) if memory in self._faults else Origin.of(record["content"])

    def records(self) -> Iterator[tuple[Json, Heads]]:
        for memory, heads in self._heads.items():
            yield self._records[memory] | {"state": records.live_state(heads), "heads": []}, heads

    def written(self, memory: str) -> int:
        """The index of its write."""
        new = self._contents.get(memory)
        return int(new["written"] if new else _WRITTEN.value(self.log.name, memory))

    def add(self, entry: Entry, signed: Json) -> None:
        signatures = (signed[n] and bytes.fromhex(signed[n]) for n in ("signature", "transition"))
        nodes = self.tree.append(entry.hash)
        self._entries.append((entry.memory, entry.chain, signed["body"], *signatures, nodes))
        if memory := entry.memory:
            before = self._heads[memory]
            self._before.setdefault(memory, before)
            self._last[memory] = entry.index
            self._heads[memory] = before.after(entry)
            self.scope.note(entry, before, self._records[memory]["content"])
            if entry.kind == "screen" and memory not in self._contents:
                self.scope.relabelled.append(memory)  # it may have children by now

    def obey(self) -> None:
        """After an entry on the tenant chain, which changes the rules for the next."""
        self.flush()
        self.log = Log(self.log.name, whole=False)
        self.tenant = self.log.tenant

    def add_note(self, entry: Entry, salt: str, text: str) -> None:
        _ADD_NOTE.rows(self.log.name, entry.index, entry.memory, salt, text)

    def add_content(self, write: Entry, salt: str, content: Json, is_bulk: bool) -> None:
        memory = str(write.memory)
        self._bulk |= {memory} if is_bulk else set()
        self._records[memory] |= {"salt": salt, "content": content}
        derived = {
            "fingerprint": fingerprint(content).hex(),
            "opening": opening_key(content["text"]),
            "line": write.state.get("line"),
        }
        self._contents[memory] = (
            content | derived | {"id": memory, "salt": salt, "written": write.index}
        )

    def set_vectors(self, memory: str, field: str, value: Json | None) -> None:
        self._vectors[field][memory] = value

    def flush(self) -> None:
        if not self._entries:
            return
        name, start = self.log.name, self.tree.size - len(self._entries)
        columns = map(list, zip(*self._entries, strict=True))
        _ADD_ENTRIES.rows(name, start, *columns, json.dumps(list(map(self._live, self._before))))
        if self._contents:
            _ADD_CONTENTS.rows(name, json.dumps(list(self._contents.values())), index.version())
        for field, values in self._vectors.items():
            if values:
                _SET_VECTORS[field].rows(name, list(values), json.dumps(list(self._parts(values))))
        self._follow_statuses()
        self._clear()

    def _live(self, memory: str) -> Json:
        heads = self._heads[memory]
        return {"id": memory} | index.for_reviewers(heads) | (records.live_state(heads) or {})

    def _parts(self, values: dict[str, Json | None]) -> Iterator[Json]:
        for memory, value in values.items():
            whose = {"id": memory, "space": self._records[memory]["content"]["namespace"]}
            for part, halves in enumerate(value["vectors"] if value else []):
                model = value and value["model"]
                yield whose | {"part": part, "model": model, "embedding": halfvec(halves)}

    def _follow_statuses(self) -> None:
        name, recallable, gone = self.log.name, {}, {}
        for memory, before in self._before.items():
            after = self._heads[memory]
            was, now = status_of(before), status_of(after)
            if (was == "stored") != (now == "stored") and (origin := self.origin(memory)):
                if was == "stored":
                    gone[memory] = origin.namespace
                else:
                    # An altered text must not stand in the index once it is put back.
                    blank = {"text": "", "namespace": origin.namespace}
                    content = blank if memory in self._faults else self._records[memory]["content"]
                    recallable[memory] = content | (records.live_state(after) or {})
            if label_of(after) in QUARANTINED and label_of(before) not in QUARANTINED:
                _NOTIFY.rows(name, memory)
        index.remove_words(name, gone)
        few = recallable.keys() - self._bulk
        index.add_words(name, recallable, self._last, few if len(few) <= index.FEW else ())
        moved = (
            m
            for m, was in self._before.items()
            if gives_way_to(was) != gives_way_to(self._heads[m])
        )
        index.set_marks(name, {memory: self._heads[memory] for memory in moved})
        index.mark_outdated(name, [memory for memory in recallable if memory in self._faults])
        for memory in self._before:
            if status_of(self._heads[memory]) == "erased":
                _ERASE.rows(name, memory)

    def _clear(self) -> None:
        self._entries: list[tuple[object, ...]] = []
        self._before: dict[str, Heads] = {}  # of the memories that have moved
        self._last: dict[str, int] = {}  # the index of each one's last entry
        self._contents: dict[str, Json] = {}
        self._vectors: dict[str, dict[str, Json | None]] = {name: {} for name in _SET_VECTORS}
