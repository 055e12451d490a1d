"""The quarantine, for the people who review it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import reduce
from itertools import takewhile
from uuid import UUID

from memfw._core import exposure, queries, validation
from memfw._core.client import Client, logger
from memfw._core.database import translated
from memfw._core.forecast import EFFECTS, Change, Forecast, Verified, effect_of
from memfw._core.validation import Id
from memfw.errors import InvalidInput, NotFound, Tampered
from memfw.results import Event, Memory
from memfw.screening import risk
from memfw_pl.ledger import records
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Entry, Heads, instant
from memfw_pl.ledger.freshness import Latest
from memfw_pl.ledger.labels import CONFIRMED, QUARANTINED, REFUTED, SCREENS, label_of
from memfw_pl.ledger.provenance import status_of
from memfw_pl.ledger.trust import Distrusted
from memfw_pl.ledger.violation import Violation, require

Memories = list[Memory]

_PREFIX = re.compile("[0-9a-f-]{1,36}")
_BATCH = 100


@dataclass(frozen=True)
class Case(Memory):
    """A memory with what the screen found and who decided on it.

    `decision` is `pending`, `approved` or `rejected`, or None if nothing ever flagged it.
    `contradicted_by` has the more trusted current memories that it disagrees with.
    """

    decision: str | None
    decided_by: str | None
    decided_at: datetime | None
    note: str | None
    verdict: str | None
    score: float
    risk: str
    reason: str
    screen: Json
    history: list[Event]
    contradicted_by: tuple[UUID, ...]

    @property
    def seen(self) -> int:
        """The index of its newest entry, for `label_many`."""
        return max(event.index for event in self.history)


@dataclass(frozen=True)
class Altered:
    """A memory that does not verify. `reason` is a code from docs/formats.md."""

    id: UUID
    reason: str
    detail: str


@dataclass(frozen=True)
class Reach:
    """The memories that a source wrote, and the others that derive from them."""

    written: list[UUID]
    derived: list[UUID]


@dataclass(frozen=True)
class Lineage:
    """A memory's `derived_from`, and all that derives from it at any depth."""

    parents: list[UUID]
    descendants: list[UUID]


@dataclass(frozen=True)
class Exposure:
    """A recall returned `memory`, from `namespace`, to `login`."""

    time: datetime
    login: str
    namespace: str
    trace: str | None
    memory: UUID


@dataclass(frozen=True)
class Rescreening:
    """How many memories were screened again, those that change, and how many of each effect."""

    screened: int
    changes: list[Change]
    counts: dict[str, int]
    applied: bool


class Reviewer(Client):
    """Made by `memfw.connect_reviewer`. Unlike an application, it reads quarantined text."""

    def cases(
        self,
        decision: str | None = None,
        source: str | None = None,
        namespace: str | None = None,
        limit: int | None = 20,
        offset: int = 0,
        cluster: Id | None = None,
    ) -> list[Case]:
        """The memories that were ever flagged, newest first."""
        return self._sound(self.flagged(decision, source, namespace, limit, offset, cluster))

    def flagged(
        self,
        decision: str | None = None,
        source: str | None = None,
        namespace: str | None = None,
        limit: int | None = 20,
        offset: int = 0,
        cluster: Id | None = None,
    ) -> list[UUID]:
        """The ids of `cases`. With `cluster`, only the members of that memory's cluster."""
        member = None if cluster is None else validation.memory_id(cluster)
        asked = decision, source, namespace, limit, offset, member
        return [row["id"] for row in self._settled(queries.QUARANTINE, *asked, self.tenant)]

    def cluster(self, id: Id) -> list[UUID]:
        """Every flagged member of a memory's cluster, newest first; none if it is in no cluster."""
        return self.flagged(limit=None, cluster=self.resolve(id))

    def examine(self, ids: Iterable[Id]) -> list[Case | Altered]:
        """Each of these memories that has settled, in order, whether or not it verifies."""
        wanted = [validation.memory_id(id) for id in validation.several("ids", ids)]
        found = []
        for page in _pages(wanted):
            answer, latest = self._ask(queries.DOSSIERS, page, self.tenant)
            for record in answer["records"]:
                if "fault" in record or record["heads"]:
                    found.append(_checked(record, answer["about"][record["id"]], latest))
        return found

    def audit(self, days: int = 7, source: str | None = None, limit: int = 50) -> list[Case]:
        """Every recent write, flagged or not, newest first."""
        return self._sound(
            row["id"] for row in self._settled(queries.RECENT, days, source, limit, self.tenant)
        )

    def sources(
        self, containing: str | None = None, limit: int | None = 50, offset: int = 0
    ) -> list[Json]:
        """Each source's `name` and counts of its memories, the largest first."""
        part = validation.string("source", containing) if containing else ""
        return self._settled(queries.SOURCES, part, limit, offset, self.tenant)

    def search(
        self,
        words: str | None = None,
        source: str | None = None,
        namespace: str | None = None,
        limit: int | None = 20,
        offset: int = 0,
    ) -> list[UUID]:
        """The memories of any status that hold all these words, newest first."""
        asked = validation.string("query", words) if words else "", source, namespace, limit, offset
        return [row["id"] for row in self._settled(queries.SEARCH, *asked, self.tenant)]

    def riskiest(self, limit: int = 5) -> list[Case]:
        """The flagged memories with the highest scores."""
        rows = [row for row in self._settled(queries.SCREENS, self.tenant) if row["screen"]]
        rows.sort(key=lambda row: -risk.score(row["screen"]))
        return self._sound(row["id"] for row in rows[: validation.count("limit", limit)])

    def case(self, id: Id) -> Case:
        """One memory, by its id or any unique start of it."""
        for found in self.examine([self.resolve(id)]):
            if isinstance(found, Altered):
                raise Tampered(found.detail, found.reason)
            return found
        raise NotFound(f"there is no memory {id}")

    def approve(self, id: Id, note: str | None = None) -> Memory:
        """Release a memory. Near copies of it are then screened more mildly."""
        return self.label(id, REFUTED, note)

    def reject(self, id: Id, note: str | None = None) -> Memory:
        """Confirm a memory as poison. The screen then knows texts like it."""
        return self.label(id, CONFIRMED, note)

    def approve_cluster(self, id: Id, note: str | None = None) -> list[Memory]:
        """Release a memory and the rest of its cluster."""
        return self.label_many(self.cluster(id) or [id], REFUTED, note)

    def reject_cluster(self, id: Id, note: str | None = None) -> list[Memory]:
        """Confirm a memory and the rest of its cluster as poison."""
        return self.label_many(self.cluster(id) or [id], CONFIRMED, note)

    def label(self, id: Id, label: str, note: str | None = None) -> Memory:
        """Record a reviewer's own finding, which outranks every automatic one."""
        return self.label_many([id], label, note)[0]

    def label_many(
        self, ids: Iterable[Id], label: str, note: str | None = None, seen: int | None = None
    ) -> list[Memory]:
        """One finding for all. If any is unknown or does not verify, none is labelled.

        Nor is any if one has been decided since the entry whose index is `seen`.
        """
        memories = [self.resolve(id) for id in validation.several("ids", ids)]
        self._get(memories)
        rows = self._database.rows(queries.REVIEW, label, note, self.tenant, seen, memories)
        self._require_settled([row["review"] for row in rows])
        return self._get(memories)

    def lineage(self, id: Id) -> Lineage:
        """What a memory was made from, and all that was made from it, parents first."""
        memory = self.get(self.resolve(id))
        return Lineage([*memory.derived_from], self._reach([str(memory.id)]).derived)

    def exposure(self, id: Id) -> list[Exposure]:
        """The recorded recalls that returned a memory or a descendant of it, oldest first."""
        exposure.flush_all()
        rows = self._settled(queries.EXPOSURE, self.resolve(id), self.tenant)
        return [Exposure(**row | {"time": row["time"].astimezone(UTC)}) for row in rows]

    def held(self, ids: Iterable[Id]) -> list[UUID]:
        """Those of these memories that are quarantined now."""
        now = self._verified([validation.memory_id(id) for id in validation.several("ids", ids)])
        return [UUID(id) for id, (_, heads) in now.items() if label_of(heads) in QUARANTINED]

    def reach(self, source: str, prefix: bool = False) -> Reach:
        """What `distrust` would hold."""
        return self._reach([], validation.string("source", source), bool(prefix))

    def distrust(self, source: str, undo: bool = False, prefix: bool = False) -> Reach:
        """Quarantine all that a source has written or will write, and what derives from it.

        With `prefix`, that goes for every source whose name starts so.
        """
        asked = validation.string("source", source), not undo, self.tenant, bool(prefix)
        self._require_settled([self._database.value(queries.DISTRUST, *asked)])
        return self.reach(source, prefix)

    def distrusted(self, prefix: bool | None = None) -> list[str]:
        """What is distrusted now, in lower case: the prefixes, the whole names, or else both."""
        now = self._distrusted()
        return sorted({*now.names, *now.prefixes} if prefix is None else now.listed(prefix))

    def rescreen(
        self,
        source: str | None = None,
        namespace: str | None = None,
        apply: bool = False,
        progress: Callable[[int], object] | None = None,
    ) -> Rescreening:
        """What today's screen would hold, mark or release. With `apply`, it does so.

        `progress` is told how many memories have been screened so far.
        """
        if not isinstance(apply, bool):
            raise InvalidInput(f"apply must be True or False, not {apply!r:.40}")
        forecast, screened = Forecast(self.policy(), self._distrusted()), 0
        for page in self._written(source, namespace):
            now = self._verified(page)
            asked = self._file_rescreens(list(now), preview=True)
            rows = self._database.rows(queries.TAKE_PREVIEWS, list(asked), self.tenant)
            screens = {asked[row["request"]]: row["screen"] for row in rows}
            for memory in filter(screens.__contains__, page):
                forecast.rescreen(memory, now[memory], screens[memory])
            screened += len(now)
            if progress:
                progress(screened)
        lineage = self._database.rows(queries.LINEAGE, forecast.turned(), None, self.tenant, False)
        for page in _pages([row["id"] for row in lineage]):
            now = self._verified(page)
            parents = {parent for content, _ in now.values() for parent in content["derived_from"]}
            forecast.follow(page, now | self._verified(list(parents - now.keys())))
        changes = self._apply(forecast.changes()) if apply else forecast.changes()
        counts = {effect: sum(each.effect == effect for each in changes) for effect in EFFECTS}
        return Rescreening(screened, changes, counts, apply)

    def baseline(self, namespace: str = "") -> Json:
        """What the behavioural baseline has learnt in a namespace."""
        validation.string("namespace", namespace)
        (row,) = self._settled(queries.BASELINE, namespace, self.tenant)
        return dict(row["baseline"])

    def resolve(self, id: Id) -> str:
        prefix = str(id).lower()
        if not _PREFIX.fullmatch(prefix):
            raise NotFound(f"{str(id)!r:.60} is not the start of an id")
        found = [
            validation.memory_id(row["id"])
            for row in self._settled(queries.IDS_WITH_PREFIX, prefix, self.tenant)
        ]
        if not found:
            raise NotFound(f"no memory's id starts with {prefix}")
        if len(found) > 1:
            raise InvalidInput(f"several ids start with {prefix}: give more of it")
        return found[0]

    def _reach(self, ids: list[str], source: str | None = None, prefix: bool = False) -> Reach:
        rows = self._settled(queries.REACH, ids, source, self.tenant, prefix)
        return Reach(*([r["id"] for r in rows if r["derived"] == kind] for kind in (False, True)))

    def _distrusted(self) -> Distrusted:
        answer, latest = self._ask(queries.DISTRUST_NOTES, self.tenant, self.tenant)
        with translated():
            return latest.tenant.distrusted(answer["notes"])

    def _written(self, source: str | None, namespace: str | None) -> Iterator[list[str]]:
        for name, given in (("source", source), ("namespace", namespace)):
            if given is not None:
                validation.string(name, given)
        last, asked = None, (_BATCH, source, namespace, self.tenant)
        while rows := self._settled(queries.WRITTEN_AFTER, last, *asked):
            yield [row["id"] for row in rows]
            last = rows[-1]["written"]

    def _verified(self, ids: Sequence[str]) -> dict[str, Verified]:
        found = {}
        for page in _pages(ids):
            answer, latest = self._ask(queries.EVIDENCE, page, self.tenant)
            for record in answer["records"]:
                try:
                    heads = records.check_evidence(record, latest)
                except Violation as fault:
                    logger.warning("memory %s is withheld (%s)", record["id"], fault.reason)
                else:
                    found[record["id"]] = record.get("content") or {}, heads
        return found

    def _file_rescreens(self, memories: list[str], preview: bool) -> dict[str, str]:
        """The memory of each request, once all have settled."""
        rows = self._database.rows(queries.RESCREEN, preview, self.tenant, memories)
        asked = {row["rescreen"]: row["id"] for row in rows}
        self._require_settled(list(asked))
        return asked

    def _apply(self, foreseen: list[Change]) -> list[Change]:
        """The changes as they came about."""
        # Blocks go first, so that no descendant is released on its way to another hold.
        due = sorted(
            (each for each in foreseen if each.screen),
            key=lambda each: each.after not in QUARANTINED,
        )
        for page in _pages([str(each.id) for each in due]):
            self._file_rescreens(page, preview=False)
        now = self._get([str(each.id) for each in foreseen])
        return [
            replace(each, after=str(memory.label), effect=effect_of(each.before, str(memory.label)))
            for each, memory in zip(foreseen, now, strict=True)
        ]

    def _sound(self, ids: Iterable[Id]) -> list[Case]:
        cases = []
        for found in self.examine(ids):
            if isinstance(found, Altered):
                logger.warning("memory %s is withheld (%s)", found.id, found.reason)
            else:
                cases.append(found)
        return cases

    # Last, because its name would hide the builtin from any annotation below it.
    def list(self, namespace: str = "", as_of: datetime | None = None) -> Memories:
        """What was recallable at a time, or is now, each memory as its signed entries had it."""
        given = validation.instant("as_of", as_of)
        time, found = datetime.fromisoformat(given) if given else None, []
        for page in self._written(None, validation.string("namespace", namespace)):
            answer, latest = self._ask(queries.DOSSIERS, page, self.tenant)
            for record in answer["records"]:
                try:
                    then = _as_of(record, answer["about"][record["id"]]["entries"], latest, time)
                except Violation as fault:
                    logger.warning("memory %s is withheld (%s)", record["id"], fault.reason)
                else:
                    found += [then] if then and then.namespace == namespace else []
        return found


def _as_of(
    record: Json, signed: list[Json], latest: Latest, time: datetime | None
) -> Memory | None:
    """The memory as it stood then, if it was recallable."""
    heads = records.check_evidence(record, latest)
    _, last = records.history(record["id"], signed, latest.tenant)
    require(last == heads, "broken_chain", "the history stops short of the memory's state")
    if time:
        entries = (Entry.parse(each["body"]) for each in signed)
        earlier = takewhile(lambda entry: instant(entry.fields["time"]) <= time, entries)
        heads, record = reduce(Heads.after, earlier, Heads()), record | {"outranked_by": None}
    if status_of(heads) != "stored":
        return None
    memory = Memory.of(records.summary(record, heads), status="stored")
    return None if memory.expires and memory.expires <= (time or datetime.now(UTC)) else memory


def _pages(ids: Sequence[str]) -> Iterator[list[str]]:
    return (list(ids[start : start + _BATCH]) for start in range(0, len(ids), _BATCH))


def _checked(record: Json, about: Json, latest: Latest) -> Case | Altered:
    try:
        heads = records.check_evidence(record, latest)
        rows, _ = records.history(record["id"], about["entries"], latest.tenant)
    except Violation as fault:
        return Altered(UUID(record["id"]), fault.reason, fault.detail)
    memory = Memory.of(records.summary(record, heads))
    judged = bool(heads.epistemic and heads.epistemic.state["verdict"])
    return _case(memory, [Event.of(row) for row in rows], about, judged)


def _case(memory: Memory, history: list[Event], about: Json, judged: bool) -> Case:
    last = {event.kind: event for event in history if judged or event.kind != "verdict"}
    screen = [event.detail for event in history if event.kind in SCREENS][-1]
    verdict = last["verdict"].detail["verdict"].upper() if "verdict" in last else None
    decider = last.get("review") or last.get("verdict")
    if "reclassify" in last and last["reclassify"].detail["finding"] == "unverified":
        del last["classify"]
    causes = [risk.CAUSES[kind] for kind in ("classify", "review") if kind in last]
    holds = [event.detail["held"] for event in history if "held" in event.detail]
    if holds[-1]:
        causes.append(risk.CAUSES["contain"])
    if above := about["contradicted_by"]:
        causes.append(f"it disagrees with the more trusted {', '.join(id[:8] for id in above)}")
    if screen["finding"] != "unverified" or verdict or not causes:
        causes.insert(0, risk.reason(screen, verdict))
    return Case(
        **vars(memory),
        decision=about["decision"],
        decided_by=_decider(decider) if decider else None,
        decided_at=decider.time if decider else None,
        note=decider.note if decider else None,
        verdict=verdict,
        score=risk.score(screen, verdict),
        risk=risk.level(screen, verdict, memory.label in QUARANTINED),
        reason="; ".join(causes),
        screen=screen,
        history=history,
        contradicted_by=tuple(map(UUID, above)),
    )


def _decider(event: Event) -> str | None:
    if event.kind == "review":
        return event.by
    return "the agent" if event.by else "the judge"
