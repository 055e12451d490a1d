"""The housekeeper of one tenant: it settles requests in batches."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from time import monotonic

from memfw._core.account.credentials import Credentials
from memfw._core.embedding import Embedder
from memfw._core.housekeeping import Settled
from memfw._core.postgres import queries
from memfw._core.postgres.database import Database
from memfw.errors import Error, Tampered
from memfw.housekeeper import conflicts, upgrade
from memfw.housekeeper.answers import answer, reembed
from memfw.housekeeper.appender import Appender, Work
from memfw.housekeeper.backlog import Backlog, Batch
from memfw.housekeeper.scoring import Measured, Models, cluster_check, committed
from memfw.housekeeper.sequencer import NotReady, Request, Sequencer
from memfw.housekeeper.webhook import Webhook
from memfw.screening.judge import Judge
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.encoding import Json

logger = logging.getLogger("memfw")

BATCH = 256
_ASKED = 32  # requests at a time, whether they still wait


class Housekeeper:
    """Several may serve one tenant, in any number of processes and threads."""

    def __init__(
        self,
        database: Database,
        credentials: Credentials,
        embedder: Embedder,
        judge: Judge | None = None,
        webhook: Webhook | None = None,
    ) -> None:
        self.tenant = credentials.tenant
        self.database = database
        self.on_latency: Callable[[float], None] = lambda _: None  # from filing to commit
        self._models = Models(database, self.tenant, self._rules, embedder, judge)
        self._webhook = webhook
        self._appender = Appender(database, credentials)
        self._log_verifier = self._appender.log_verifier
        self._backlog = Backlog(database, self.tenant, self._models)
        self._settling, self._next_in_line = threading.Lock(), threading.Lock()
        self._importers: set[int] = set()  # the threads that are settling bulk for their own sake
        self._known_rules: Json | None = None
        self._unfit: list[str] = []  # altered memories, which cannot be embedded again
        self._may_be_outdated = self._may_be_unindexed = self._owes_recheck = True
        self._may_be_uncompared = True

    def settle(self, count: int = BATCH) -> bool:
        """Deal with one batch, then with some bulk, and say whether more was waiting."""
        with self._turn():
            settled = Settled()
            first = self._backlog.read(count, with_bulk=True)
            newest = self._backlog.newest
            more = self._settle_first(first, settled, newest)
            if first:
                self._compare()  # before the bulk, since their writers wait for it
            more |= self._settle_bulk(settled, newest)
            self._appender.drop_heads()  # a service has many tenants, and no outcomes of its own
            if more or settled.count:
                return self._compare() or more
            self._appender.checkpoint_if_owed()
        return (
            self._rebuild()
            or self._compare()
            or (self._may_be_outdated and self.reembed(count) > 0)
        )

    def reembed(self, count: int = BATCH) -> int:
        """Bring some memories to the policy's embedder, and say how many."""
        with self._turn():
            asked = count, self._unfit, self.tenant, self.tenant
            found, latest = self._log_verifier.ask(self.database, queries.OUTDATED, *asked)
            self._may_be_outdated = bool(found["records"])
            self._unfit += [each["id"] for each in found["records"] if "fault" in each]
            texts = {r["id"]: r["content"]["text"] for r in found["records"] if "fault" not in r}
            if texts:
                model, vectors = (
                    self._models.embedder.model,
                    self._models.embed(texts, latest.tenant.rules),
                )
                embeddings = {memory: committed(model, each) for memory, each in vectors.items()}
                self._append(lambda log: reembed(log, embeddings))
            return len(found["records"])

    def catch_up(self, requests: Sequence[str] | None = None) -> Settled:
        """Deal with what was filed before now, but with only as much bulk as `requests` need."""
        settled, left = Settled(), list(requests or ())
        everything = requests is None and not self._importers
        self._take_turns(settled, everything, lambda: True)
        self._may_be_uncompared |= not settled.count  # another housekeeper was first
        # What waits to be compared may be another's import, so a writer stops after its own.
        self._compare_while(lambda: everything or self._any_waits(list(left), Settled()))
        if self._any_waits(left, settled):
            self._importers.add(threading.get_ident())
            try:
                self._take_turns(settled, True, lambda: self._any_waits(left, settled), sys.maxsize)
            finally:
                self._importers.remove(threading.get_ident())
            self._may_be_uncompared = True
            self._compare_while(lambda: True)
        return settled

    def reweigh(self, app: Database, login: str, outcomes: Sequence[Json]) -> dict[str, Json]:
        """Apply outcomes with no queue, if that can be done. Returns each memory's summary."""
        return self._appender.reweigh(app, login, outcomes)

    def checkpoint(self) -> None:
        """Sign the log as it stands, if its checkpoint is behind."""
        self._appender.checkpoint()

    def resume(self) -> None:
        """Finish what an upgrade, or a housekeeper that was killed, has left to do."""
        with suppress(Error):  # whoever reads or writes will be told
            log, tenant = self._log_verifier.describe(self.database)
            if log["map"] is None:
                self.checkpoint()
            elif Checkpoint.parse(log["checkpoint"], tenant).size < log["size"]:
                self._appender.checkpoint_soon()
            while self._rebuild() or self._compare():
                pass

    def close(self) -> None:
        self._appender.checkpoint_if_due()
        self.database.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A lock alone would go straight back to the thread that has just released it."""
        with ExitStack() as held:
            with self._next_in_line:
                held.enter_context(self._settling)
            try:
                yield
            except BaseException:
                self._backlog.forget()
                raise

    def _take_turns(
        self, settled: Settled, with_bulk: bool, wanted: Callable[[], bool], newest: int = 0
    ) -> None:
        """By default up to where the queue now ends. Other threads get in after each commit."""
        while True:
            with self._turn():
                first = self._backlog.read(BATCH, with_bulk)
                newest = newest or self._backlog.newest
                more = self._settle_first(first, settled, newest)
                more |= with_bulk and self._settle_bulk(settled, newest)
                if not (more and wanted()):
                    if with_bulk and self._importers <= {threading.get_ident()}:
                        self._backlog.forget()
                    return

    def _any_waits(self, requests: list[str], settled: Settled) -> bool:
        """Takes some that do not out of the list."""
        while requests:
            last = {*requests[-_ASKED:]} - settled.requests - settled.put_off
            rows = self.database.rows(queries.UNSETTLED, [*last], self.tenant) if last else []
            if any(not row["refusal"] for row in rows):
                return True
            del requests[-_ASKED:]
        return False

    def _compare_while(self, wanted: Callable[[], bool]) -> None:
        while True:
            with self._turn():
                if not (self._compare() and wanted()):
                    return

    def _rebuild(self) -> bool:
        """Index some memories again that another tokeniser indexed, and say whether any were."""
        if self._owes_recheck:
            for found in upgrade.findings(self.database, self.tenant):
                self._append(partial(upgrade.release, found=found))
            self._owes_recheck = False
        if self._may_be_unindexed:
            self._may_be_unindexed = self.database.value(queries.REBUILD, BATCH, self.tenant) > 0
            self._may_be_uncompared = True
        return self._may_be_unindexed

    def _compare(self) -> bool:
        """Look for conflicts of some new memories, and say whether more may wait."""
        if self._may_be_uncompared:
            self._may_be_uncompared = False
            try:
                self._may_be_uncompared = conflicts.compare(self.database, self.tenant)
            except Error as error:  # their writes are committed, and they still wait
                logger.warning("memories will be checked for conflicts later: %s", error)
        return self._may_be_uncompared

    def _append(self, work: Callable[[Sequencer], None]) -> None:
        """Sign entries that answer no request."""
        if failure := self._attempt([], lambda log, _: work(log), Settled()):
            raise failure

    def _rules(self) -> Json:
        """As last seen. `_commit` holds them against the locked log."""
        if self._known_rules is None:
            self._known_rules = self._log_verifier.describe(self.database)[1].rules
        return self._known_rules

    def _settle_first(self, batch: Batch | None, settled: Settled, newest: int) -> bool:
        """Say whether more that go before the bulk may be left, up to the `newest`."""
        if batch is None:
            return False
        return not (self._settle(batch, settled) and batch.requests[-1].is_last(newest))

    def _settle_bulk(self, settled: Settled, newest: int) -> bool:
        """One commit's worth. Say whether more may be left, up to the `newest`."""
        part = self._backlog.take_bulk()
        return bool(part and not self._settle(part, settled)) or self._backlog.has_bulk(newest)

    def _settle(self, batch: Batch, settled: Settled) -> bool:
        """Say whether all of it is settled. If not, the queue knows what depends on the rest."""
        requests = batch.requests
        if requests[0].memory is None:
            self._known_rules = None
        self._may_be_outdated |= requests[0].kind == "policy"
        self._may_be_uncompared |= any(request.kind != "outcome" for request in requests)
        measured: dict[str, Measured] = {}
        for request in requests:
            try:
                measured[request.id] = next(batch.measuring)
            except Tampered:
                raise  # the log's fault, and no reason to refuse the request
            except Exception as failure:  # a model may fail in any way
                if not measured:
                    self._defer(request, failure, settled)
                break
        count = (
            self._commit(requests[: len(measured)], measured, batch.read, settled)
            if measured
            else 0
        )
        settled.count += count
        for request in requests:
            if request.id in settled.requests:
                self.on_latency(request.waited + monotonic() - batch.read)
        if count < len(requests):
            self._backlog.forget()
        return count == len(requests)

    def _commit(
        self,
        requests: Sequence[Request],
        measured: dict[str, Measured],
        read: float,
        settled: Settled,
    ) -> int:
        """Settle as long a run as halving finds good, or put off a first request that is bad."""

        def work(log: Sequencer, waiting: list[Request]) -> None:
            if self._known_rules not in (None, log.tenant.rules):
                raise NotReady("the tenant's policy has just changed")
            if self._appender.interrupted > read:  # the other's writes may complete a cluster
                clusters = cluster_check(log.connection, self.tenant, waiting)
                for request in waiting:
                    measured[request.id].cluster = clusters.cluster_of(request.id)
            answer(log, waiting, measured)

        if (failure := self._attempt(requests, work, settled)) is None:
            return len(requests)
        if len(requests) == 1:
            self._defer(requests[0], failure, settled)
            return 0
        return self._commit(requests[: len(requests) // 2], measured, read, settled)

    def _attempt(
        self, requests: Sequence[Request], work: Work, settled: Settled
    ) -> Exception | None:
        done = self._appender.attempt(requests, work)
        if isinstance(done, Exception):
            return done
        log, answered = done
        self._announce(log)
        settled.requests.update(request.id for request in answered)
        settled.memories |= log.summaries()
        return None

    def _announce(self, log: Sequencer) -> None:
        if self._webhook:
            for entry, content in log.quarantined:
                self._webhook.notify(entry, content)

    def _defer(self, request: Request, failure: Exception, settled: Settled) -> None:
        assumed, self._known_rules = self._known_rules, None
        if assumed is not None and assumed != self._rules():
            return  # another housekeeper has changed the policy, so it is tried again at once
        settled.count += 1
        settled.put_off.add(request.id)
        refusal = failure.reason if isinstance(failure, Tampered) else None
        # Another library's message might quote the text, and any login can read this.
        told = str(failure) if isinstance(failure, Error | NotReady) else type(failure).__name__
        self.database.value(queries.DEFER, request.id, told, refusal, self.tenant)
        logger.info("request %s was %s: %r", request.id, refusal or "put off", failure)
