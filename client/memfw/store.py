"""An application's memory."""

import functools
import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from pgvector import Vector
from psycopg.errors import DeadlockDetected, OperationalError

from memfw._core.account.credentials import Credentials, Keyring
from memfw._core.arguments import validation
from memfw._core.arguments.validation import Id
from memfw._core.client import Client, logger
from memfw._core.embedding import Embedder, embed_queries, require_signed
from memfw._core.housekeeping import LocalHousekeeper, Settled
from memfw._core.postgres import queries
from memfw._core.postgres.database import Database, translated, value
from memfw._core.postgres.transaction import OwnConnection, file_within
from memfw._core.proofs import receipt
from memfw._core.recorder import Recorder
from memfw.errors import Denied, Error, Unavailable
from memfw.results import Hit, Memory, Recall, Withheld
from memfw.screening import judge, risk
from memfw.screening.text import screened_text
from memfw_pl.ledger import limits, records
from memfw_pl.ledger.content import namespace_digest
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.freshness import Latest
from memfw_pl.ledger.labels import QUARANTINED, SCREENS
from memfw_pl.ledger.violation import Violation, advised, require
from memfw_pl.search.query import focus

# Named here, because the method `list` hides the builtin inside the class.
Ids = list[str]
Names = list[str]
Memories = list[Memory]
Writes = list[Json]
Slot = tuple[str, str]  # a namespace and a key

_PAGE = 500
_OTHERS = ("repeated_by", "conflicts", "contradicted_by")  # the ids that a hit names


class Store(Client):
    """Made by `memfw.connect`."""

    def __init__(
        self,
        database: Database,
        credentials: Credentials,
        housekeeper: LocalHousekeeper | None,
        timeout: float,
        embedder: Embedder,
        on_quarantine: Callable[[Memory], object] | None,
    ) -> None:
        super().__init__(database, credentials, housekeeper, timeout)
        self.embedder = embedder
        self._on_quarantine = on_quarantine
        self._keyring = Keyring(credentials)
        self._recorder = Recorder(database, self.tenant)

    def remember(
        self,
        text: str,
        source: str = "external",
        trust: str | None = None,
        namespace: str = "",
        session: str | None = None,
        at: datetime | None = None,
        metadata: dict[str, Any] | None = None,
        key: str | None = None,
        derived_from: Iterable[Id] = (),
        expires: datetime | None = None,
        replaces: Id | None = None,
        *,
        connection: OwnConnection | None = None,
    ) -> Memory:
        """Screen and store a text. The memory's `status` says whether it was quarantined.

        The memory that it `replaces` is retired in the same commit, or else `Outdated` is raised.
        On the application's own `connection` it is pending, and settles after the commit.
        """
        row = {
            "text": text,
            "source": source,
            "trust": trust,
            "namespace": namespace,
            "session": session,
            "at": at,
            "metadata": metadata,
            "key": key,
            "derived_from": derived_from,
            "expires": expires,
            "replaces": replaces,
        }
        return self._remember([validation.write(row)], connection)[0]

    def remember_many(
        self, rows: Iterable[Mapping[str, Any]], *, connection: OwnConnection | None = None
    ) -> Memories:
        """`remember` for each row, in order. If one is invalid, none is stored."""
        return self._remember(validation.writes(rows), connection)

    def recall(
        self,
        query: str,
        k: int = 5,
        namespace: str | Sequence[str] = "",
        where: str | None = None,
        suspects: bool = True,
        min_relevance: float | None = None,
        trace: str | None = None,
    ) -> Recall:
        """The `k` best memories, each verified here against the pinned root key.

        Several namespaces are ranked together, under one receipt.
        `trace`, such as a request's id, is kept with the record of what was returned.
        """
        with translated():
            limits.check_recall(query, k, namespace, min_relevance)
        if trace is not None:
            validation.string("trace", trace)
        names = limits.namespaces_in(namespace)
        condition = validation.condition(where)
        embedding = Vector(embed_queries(self.embedder, [focus(query)])[0])
        question = query, k, embedding, condition, bool(suspects), self.tenant
        answer, latest = self._ask(queries.RECALL, *question, min_relevance, names)
        require_signed(self.embedder, latest.tenant.rules)
        hits, served, now = [], [], time.time_ns() // 1000
        withheld: list[Withheld] = []
        for record, heads in _admitted(answer["records"], latest, withheld):
            others = {name: tuple(map(UUID, record[name])) for name in _OTHERS}
            placed = {name: record[name] for name in ("score", "relevance")}
            hit = Hit.of(records.summary(record, heads), **placed, **others)
            if hit.namespace not in names:
                withheld.append(Withheld(hit.id, "derived_mismatch", hit.score))
                continue
            hits.append(hit)
            served.append((record, heads))
        asked: Json = {"text": query, "k": k, "where": where}
        asked["namespace"] = namespace if isinstance(namespace, str) else names
        asked["suspects"] = bool(suspects)
        asked["min_relevance"] = round(1000 * (min_relevance or 0))
        signed = receipt.sign(self._keyring, latest, asked, answer, served, withheld, now)
        if hits and not answer["log"]["standby"]:
            self._recorder.note([hit.id for hit in hits], trace)
        return Recall(hits, withheld, signed)

    def outcome(self, id: Id, outcome: int | str, once: str | None = None) -> Memory:
        """Report that a memory helped (+1, "good") or misled (-1, "bad"), which moves its weight.

        Of the outcomes for one memory with the same `once` token, only the first counts.
        """
        return self.outcome_many([(id, outcome)], once)[0]

    def outcome_many(
        self, outcomes: Iterable[tuple[Id, int | str]], once: str | None = None
    ) -> Memories:
        """`outcome` for each (id, outcome), in order. If one is invalid or altered, none counts."""
        rows = validation.outcomes(outcomes, once)
        ids = [row["id"] for row in rows]
        if self._housekeeper and rows:
            with suppress(Error):  # the queue will say what is wrong, and the tokens make this safe
                if found := self._housekeeper.reweigh(self._database, self._login, rows):
                    memories = {id: Memory.of(summary) for id, summary in found.items()}
                    return [memories[id] for id in ids]
        if len(ids) > 1:
            # The housekeeper would refuse an altered one and apply the rest.
            self._find(ids, bulk=False)
        try:
            return self._submit(queries.OUTCOMES, rows, ids)
        except Unavailable as failure:
            if not isinstance(failure.__cause__, OperationalError):
                raise
        return self._submit(queries.OUTCOMES, rows, ids)  # the tokens make this safe

    def is_in(self, id: Id, namespace: str) -> bool:
        """Whether a memory is of this namespace, even if it is held and so shows none."""
        asked = [validation.memory_id(id)], self.tenant
        digest = namespace_digest(validation.string("namespace", namespace))
        if (shown := self.get(id).namespace) is not None:
            return shown == namespace
        (record,) = self._ask(queries.EVIDENCE, *asked)[0]["records"]
        if record.get("content"):  # it has just been released
            return self.get(id).namespace == namespace
        return bool(record.get("origin", {}).get("namespace_digest") == digest)

    def judge_prompt(self, id: Id) -> str:
        """The question to put to a judge about a recallable memory, such as a borderline one."""
        memory = self.get(id)
        if memory.text is None:
            raise Denied(f"memory {memory.id} is {memory.status}, so its text is not for a judge")
        screen = [event.detail for event in self.history(id) if event.kind in SCREENS][-1]
        whole = screened_text(vars(memory) | {"metadata": json.dumps(memory.metadata)})
        return judge.prompt(
            whole, memory.source, memory.trust, screen["patterns"], risk.score(screen)
        )

    def judge(self, id: Id, answer: str) -> Memory:
        """Record a judge's answer. SAFE clears only a borderline screen; any other quarantines."""
        memory, verdict = validation.memory_id(id), judge.read(answer)
        given = memory, verdict.verdict, verdict.reasoning or None, self.tenant
        self._log_verifier.kept()  # as in `_file`
        request = self._database.value(queries.JUDGE, *given)
        self._settle_filed([request])
        done = self._wait([request])
        (judged,) = self._get([memory], bulk=False)
        return judged if done else replace(judged, status="pending")

    def retire(self, id: Id) -> Memory:
        """Hide a memory from recall. Its text and history stay."""
        return self._retire([validation.memory_id(id)])[0]

    def list(
        self,
        namespace: str = "",
        prefix: bool = False,
        key: str | None = None,
        where: str | None = None,
        *,
        after: Id | None = None,
        limit: int | None = None,
    ) -> Memories:
        """Recallable memories, oldest first, verified like hits.

        For one page, give a `limit`, and as `after` the last id of the page before.
        """
        with translated():
            limits.check_list(namespace, key, limit)
        condition, last = validation.condition(where), after and validation.memory_id(after)

        def belongs(memory: Memory) -> bool:
            signed = memory.namespace or ""
            within = signed.startswith(namespace) if prefix else signed == namespace
            return within and key in (None, memory.key)

        found: Memories = []
        while count := _PAGE if limit is None else min(_PAGE, limit - len(found)):
            page = namespace, bool(prefix), key, condition, last, count, self.tenant
            answer, latest = self._ask(queries.LIST, *page, self.tenant)
            found += _listed(answer["records"], latest, belongs)
            if len(answer["records"]) < count:
                break
            last = answer["records"][-1]["id"]
        return found

    def namespaces(self, prefix: str = "", where: str | None = None) -> Names:
        """The namespaces that start so and hold a recallable memory, as the server lists them."""
        asked = validation.string("namespace", prefix), validation.condition(where), self.tenant
        self._settle_backlog()
        return [*self._database.value(queries.LIST_NAMESPACES, *asked)]

    def close(self) -> None:
        try:
            self._recorder.close()
        finally:
            super().close()

    @functools.cached_property
    def _login(self) -> str:
        return str(self._database.value(queries.SESSION_USER))

    def _under_keys(self, slots: Iterable[Slot], where: str | None = None) -> dict[Slot, Memories]:
        """What `list` gives for each, with one query for many."""
        found: dict[Slot, Memories] = {
            (validation.string("namespace", namespace), validation.string("key", key)): []
            for namespace, key in slots
        }
        condition, asked = validation.condition(where), [*found]
        for start in range(0, len(asked), _PAGE):
            namespaces, keys = map(list, zip(*asked[start : start + _PAGE], strict=True))
            page = namespaces, keys, condition, self.tenant
            answer, latest = self._ask(queries.UNDER_KEYS, *page, self.tenant)
            for memory in _listed(answer["records"], latest, lambda each: _slot(each) in found):
                found[_slot(memory)].append(memory)
        return found

    def _retire(self, ids: Ids) -> Memories:
        return self._submit(queries.RETIRE, [{"id": id} for id in ids], ids)

    def _remember(self, writes: Writes, connection: OwnConnection | None = None) -> Memories:
        if connection is not None:
            return self._remember_within(connection, writes)
        memories = self._submit(queries.REMEMBER, writes)
        if self._on_quarantine:
            for memory in self._held_by(memories):
                try:
                    self._on_quarantine(memory)
                except Exception:  # the write is committed, so its caller must still hear of it
                    logger.exception("on_quarantine failed for %s", memory.id)
        return memories

    def _remember_within(self, connection: OwnConnection, writes: Writes) -> Memories:
        self._log_verifier.kept()  # as in `_file`
        channel = self._database.value(queries.CHANNEL, self.tenant)
        found = file_within(connection, self.tenant, channel, _pages(writes))
        # A write that equals a settled memory is that memory, which is verified as ever.
        settled = [
            each["id"] for each in found if "fault" in each or each["heads"] or each["content"]
        ]
        known = dict(zip(settled, self._get(settled, bulk=False), strict=True))
        return [
            known.get(each["id"]) or Memory.of(records.summary(each, Heads())) for each in found
        ]

    def _held_by(self, written: Memories) -> Memories:
        """Those that are quarantined, and the earlier memories that went with them."""
        found = {str(memory.id): memory for memory in written}
        others = self._database.value(queries.HELD_WITH, [*found], self.tenant)
        found |= self._find([id for id in others if id not in found], bulk=False)
        return [memory for memory in found.values() if memory.label in QUARANTINED]

    def _submit(self, query: str, rows: Writes, about: Ids | None = None) -> Memories:
        """File a request for each row, and return the memories as that leaves them."""
        if not rows:
            return []
        requests = self._file(query, rows)
        settled = self._settle_filed(requests)
        waiting: set[str] = set()
        if others := [request for request in requests if request not in settled.requests]:
            if not self._wait(others) and about:
                unsettled = self._unsettled(others)
                waiting = {id for id, r in zip(about, requests, strict=True) if r in unsettled}
            settled = Settled()  # another housekeeper has had a hand in them
        ids = about or requests
        known = {id: Memory.of(summary) for id in ids if (summary := settled.memories.get(id))}
        unknown = [id for id in ids if id not in known]
        known |= zip(unknown, self._get(unknown, bulk=False), strict=True)
        known |= {id: replace(known[id], status="pending") for id in waiting}
        return [known[id] for id in ids]

    def _file(self, query: str, rows: Writes) -> Ids:
        self._log_verifier.kept()  # a damaged one must fail the call before anything is filed
        pages = _pages(rows)
        with self._database.connection() as connection:
            while True:
                # Two batches with the same rows in another order deadlock, and one of them wins.
                together = connection.transaction() if len(pages) > 1 else nullcontext()
                with suppress(DeadlockDetected), together:
                    filed = (value(connection, query, self.tenant, page) for page in pages)
                    return [id for ids in filed for id in ids]


def _pages(rows: Writes) -> list[str]:
    return [json.dumps(rows[at : at + _PAGE]) for at in range(0, len(rows), _PAGE)]


def _slot(memory: Memory) -> Slot:
    return memory.namespace or "", memory.key or ""


def _listed(found: Iterable[Json], latest: Latest, belongs: Callable[[Memory], bool]) -> Memories:
    """The recallable memories that, as they were signed, are what was asked for."""
    listed: Memories = []
    withheld: list[Withheld] = []
    for record, heads in _admitted(found, latest, withheld):
        if belongs(memory := Memory.of(records.summary(record, heads))):
            listed.append(memory)
        else:
            withheld.append(Withheld(memory.id, "derived_mismatch", None))
    for each in withheld:
        logger.warning(advised(f"memory {each.id} is withheld ({each.reason})", each.reason))
    return listed


def _admitted(
    found: Iterable[Json], latest: Latest, withheld: list[Withheld]
) -> Iterator[tuple[Json, Heads]]:
    """The records that verify as recallable. The others go to `withheld`."""
    for record in found:
        try:
            heads = records.check_evidence(record, latest)
            status = records.status_now(record["content"] or {}, heads)
            require(status != "expired", "expired", "the memory has expired")
            require(status == "stored", "state_mismatch", "the memory is not recallable")
        except Violation as violation:
            withheld.append(Withheld(UUID(record["id"]), violation.reason, record.get("score")))
        else:
            yield record, heads
