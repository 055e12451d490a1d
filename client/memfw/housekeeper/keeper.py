"""The housekeeper of one tenant: it settles requests in batches."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic

from memfw._core import queries
from memfw._core.credentials import Credentials
from memfw._core.database import Database
from memfw._core.embedding import Embedder
from memfw._core.housekeeping import Settled
from memfw.errors import Error, Tampered
from memfw.housekeeper import conflicts, recheck
from memfw.housekeeper.answers import answer, reembed
from memfw.housekeeper.appender import Appender, Work
from memfw.housekeeper.scoring import Measured, Models, committed
from memfw.housekeeper.sequencer import NotReady, Request, Sequencer
from memfw.housekeeper.webhook import Webhook
from memfw.screening.judge import Judge
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.encoding import Json

logger = logging.getLogger("memfw")

BATCH = 256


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
        self._settling = threading.Lock()
        self._unfit: list[str] = []  # altered memories, which cannot be embedded again
        self._may_be_outdated = self._may_be_unindexed = self._owes_recheck = True
        self._may_be_uncompared = True

    def settle(self, count: int = BATCH) -> bool:
        """Deal with one batch of the oldest requests, and say whether more were waiting."""
        with self._settling:
            requests = self._queue(count)
            if not requests:
                self._appender.checkpoint_if_owed()
            if requests:
                start, settled = monotonic(), Settled()
                more = not requests[self._settle(requests, settled) - 1].is_last()
                for request in requests:
                    if request.id in settled.requests:
                        self.on_latency(request.waited + monotonic() - start)
                return self._compare() or more
        return (
            self._rebuild()
            or self._compare()
            or (self._may_be_outdated and self.reembed(count) > 0)
        )

    def reembed(self, count: int = BATCH) -> int:
        """Bring some memories to the policy's embedder, and say how many."""
        with self._settling:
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

    def catch_up(self) -> Settled:
        """Deal with the requests that were filed before now."""
        settled, newest = Settled(), None
        with self._settling:
            while requests := self._queue(BATCH):
                if requests[0].memory:  # an order jumps the queue, and knows nothing of its end
                    newest = newest or requests[0].newest
                count = self._settle(requests, settled)
                settled.count += count
                if requests[count - 1].is_last(newest):
                    break
            self._may_be_uncompared |= not settled.count  # another housekeeper was first
            while self._compare():
                pass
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

    def _rebuild(self) -> bool:
        """Index some memories again that another tokeniser indexed, and say whether any were."""
        if self._owes_recheck:
            for found in recheck.findings(self.database, self.tenant):
                self._append(partial(recheck.release, found=found))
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
        return self._log_verifier.describe(self.database)[1].rules

    def _queue(self, count: int) -> list[Request]:
        return [Request(**row) for row in self.database.rows(queries.QUEUE, count, self.tenant)]

    def _settle(self, requests: list[Request], settled: Settled) -> int:
        """Returns how many, from the first on, are now settled or put off."""
        measured: dict[str, Measured] = {}
        measuring = self._models.measure(requests)
        self._may_be_outdated |= requests[0].kind == "policy"
        self._may_be_uncompared |= any(request.kind != "outcome" for request in requests)
        for place, request in enumerate(requests):
            try:
                measured[request.id] = next(measuring)
            except Tampered:
                raise  # the log's fault, and no reason to refuse the request
            except Exception as failure:  # a model may fail in any way
                # What follows may depend on this one, and the queue knows which.
                if place:
                    return self._commit(requests[:place], measured, settled)
                self._defer(request, failure)
                return 1
        return self._commit(requests, measured, settled)

    def _commit(
        self, requests: Sequence[Request], measured: dict[str, Measured], settled: Settled
    ) -> int:
        """Settle as long a run as halving finds good, or put off a first request that is bad."""
        failure = self._attempt(
            requests, lambda log, waiting: answer(log, waiting, measured), settled
        )
        if failure is None:
            return len(requests)
        if len(requests) == 1:
            self._defer(requests[0], failure)
            return 1
        return self._commit(requests[: len(requests) // 2], measured, settled)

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
            for entry in log.quarantined:
                self._webhook.notify(entry, log.stored(str(entry.memory))["content"])

    def _defer(self, request: Request, failure: Exception) -> None:
        refusal = failure.reason if isinstance(failure, Tampered) else None
        # Another library's message might quote the text, and any login can read this.
        told = str(failure) if isinstance(failure, Error | NotReady) else type(failure).__name__
        self.database.value(queries.DEFER, request.id, told, refusal, self.tenant)
        logger.info("request %s was %s: %r", request.id, refusal or "put off", failure)
