"""The housekeeper of one tenant: it settles requests in batches, and signs checkpoints."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic

from psycopg import Rollback

from memfw._core import queries
from memfw._core.credentials import Credentials, Keyring
from memfw._core.database import Connection, Database, translated
from memfw._core.embedding import Embedder
from memfw._core.housekeeping import Settled
from memfw._core.log_verifier import LogVerifier
from memfw.errors import Denied, Error, Tampered, Unavailable
from memfw.housekeeper import conflicts, recheck
from memfw.housekeeper.answers import answer, needs, reembed
from memfw.housekeeper.scoring import Measured, Models, committed
from memfw.housekeeper.sequencer import NotReady, Request, Sequencer, catch_up, sign_checkpoint
from memfw.housekeeper.webhook import Webhook
from memfw.screening.judge import Judge
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.merkle import Tree

logger = logging.getLogger("memfw")

BATCH = 256
CHECKPOINT_DELAY = 1.0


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
        self._keyring = Keyring(credentials)
        self._log_verifier = LogVerifier(credentials)
        self._generation, self._tree = 0, Tree()
        self._settling = threading.Lock()
        self._signing = threading.RLock()
        self._timer: threading.Timer | None = None
        self._unfit: list[str] = []  # altered memories, which cannot be embedded again
        self._may_be_outdated = self._may_be_unindexed = self._owes_recheck = True
        self._may_be_uncompared = True
        self._owes_checkpoint = True  # the last housekeeper may have been killed before it signed

    def settle(self, count: int = BATCH) -> bool:
        """Deal with one batch of the oldest requests, and say whether more were waiting."""
        with self._settling:
            requests = self._queue(count)
            if not requests and self._owes_checkpoint and not self._timer:
                self.checkpoint()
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
            found, tenant = self._log_verifier.ask(self.database, queries.OUTDATED, *asked)
            self._may_be_outdated = bool(found["records"])
            self._unfit += [each["id"] for each in found["records"] if "fault" in each]
            texts = {r["id"]: r["content"]["text"] for r in found["records"] if "fault" not in r}
            if texts:
                model, vectors = (
                    self._models.embedder.model,
                    self._models.embed(texts, tenant.rules),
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

    def checkpoint(self) -> None:
        """Sign the log as it stands, if its checkpoint is behind."""
        with self._signing, self.database.connection() as connection:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            with self._locked(connection, []) as (log, _, published):
                if published.age < (log.tenant.generation, log.tree.size):
                    checkpoint = sign_checkpoint(self._keyring, log.tenant, log.tree)
                    self._log_verifier.keep(checkpoint)
                    connection.execute(queries.PUBLISH, [checkpoint.note, self.tenant])
            self._owes_checkpoint = False

    def resume(self) -> None:
        """Finish what an upgrade, or a housekeeper that was killed, has left to do."""
        with suppress(Error):  # whoever reads or writes will be told
            while self._rebuild() or self._compare():
                pass
            log, tenant = self._log_verifier.describe(self.database)
            if Checkpoint.parse(log["checkpoint"], tenant).size < log["size"]:
                self._checkpoint_soon()

    def close(self) -> None:
        self._checkpoint_if_due()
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
        self,
        requests: Sequence[Request],
        work: Callable[[Sequencer, list[Request]], None],
        settled: Settled,
    ) -> Exception | None:
        """Returns a request's own failure. The log's or the server's is raised."""
        with self._signing, self.database.connection() as connection:
            self._owes_checkpoint = True  # first, since a commit may succeed unacknowledged
            with self._locked(connection, requests) as (log, waiting, _):
                if failure := _failure_of(lambda: work(log, waiting)):
                    raise Rollback
            if failure is None:
                self._generation, self._tree = log.tenant.generation, log.tree
                self._checkpoint_soon()
                self._announce(log)
                settled.requests.update(request.id for request in waiting)
                settled.memories |= log.summaries()
            return failure

    @contextmanager
    def _locked(
        self, connection: Connection, requests: Sequence[Request]
    ) -> Iterator[tuple[Sequencer, list[Request], Checkpoint]]:
        """A transaction as the tenant's sequencer, with those of `requests` that still wait."""
        kept = self._log_verifier.kept()
        restoring = len(requests) == 1 and self._is_new_restore(requests[0], kept)
        with connection.transaction():
            ids = [request.id for request in requests]
            memories = list({memory for request in requests for memory in needs(request)})
            (row,) = connection.execute(queries.LOCK_LOG, [ids, memories, self.tenant])
            log = row["log"]
            tenant = self._log_verifier.check(
                connection, log, None if restoring else kept, replays=True
            )
            afresh = restoring or tenant.generation > self._generation
            tree = catch_up(connection, tenant, Tree() if afresh else self._tree, log)
            if not restoring:
                self._generation, self._tree = tenant.generation, tree
            waiting = set(row["waiting"])
            sequencer = Sequencer(connection, self._keyring, tenant, tree)
            sequencer.adopt(row["records"])
            yield (
                sequencer,
                [request for request in requests if request.id in waiting],
                Checkpoint.parse(log["checkpoint"], tenant),
            )

    def _is_new_restore(self, request: Request, kept: str | None) -> bool:
        """Only this may follow a rollback. The sequencer checks that the owner signed it."""
        if request.kind != "restore":
            return False
        seen = Checkpoint.parse(kept, self._log_verifier.pinned).generation if kept else 0
        serial = request.body.get("order", {}).get("serial")
        return type(serial) is int and serial > max(seen, self._generation)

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

    def _checkpoint_soon(self) -> None:
        if self._timer is None:
            # No daemon, so that a program that exits without closing its store still signs.
            self._timer = threading.Timer(CHECKPOINT_DELAY, self._checkpoint_if_due)
            self._timer.daemon = False
            self._timer.start()

    def _checkpoint_if_due(self) -> None:
        with self._signing:
            try:
                if self._timer:
                    self.checkpoint()
            except Error as error:
                self._timer = None
                logger.warning("no checkpoint was signed: %s", error)


def _failure_of(work: Callable[[], None]) -> Exception | None:
    try:
        with translated():
            work()
    except (Denied, Unavailable):
        raise
    except Exception as failure:
        return failure
    return None
