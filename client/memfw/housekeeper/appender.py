"""A housekeeper's transactions on the log, and the checkpoints that follow them."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic

from psycopg import Rollback

from memfw._core.account.credentials import Credentials, Keyring
from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection, Database, translated
from memfw._core.proofs import replay
from memfw._core.proofs.log_verifier import LogVerifier
from memfw.errors import Denied, Error, Tampered, Unavailable
from memfw.housekeeper import consequences, reweighing
from memfw.housekeeper.answers import needs
from memfw.housekeeper.log_state import LogState, catch_up
from memfw.housekeeper.sequencer import Request, Sequencer
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Heads

logger = logging.getLogger("memfw")

CHECKPOINT_DELAY = 1.0
MOST_UNCOVERED = 100
MOST_HELD = 20_000  # memories' heads, at about 2 kB each

Work = Callable[[Sequencer, list[Request]], None]


class Appender:
    """Safe to share between threads."""

    def __init__(self, database: Database, credentials: Credentials) -> None:
        self.log_verifier = LogVerifier(credentials)
        self.interrupted = 0.0  # when it last found that another housekeeper had been at work
        self._database, self._tenant = database, credentials.tenant
        self._keyring = Keyring(credentials)
        self._state: LogState | None = None
        self._kept: str | None = None  # the checkpoint that the state was last held against
        self._held: dict[str, Heads] = {}  # true for as long as nobody else appends
        self._published: Checkpoint | None = None  # unless it has no head map
        self._signing = threading.RLock()
        self._timer: threading.Timer | None = None
        self._owes_checkpoint = True  # the last housekeeper may have been killed before it signed

    def attempt(
        self, requests: Sequence[Request], work: Work
    ) -> tuple[Sequencer, list[Request]] | Exception:
        """Do `work` on those of `requests` that still wait, and return them with what was signed.

        A request's own failure is returned. The log's or the server's is raised.
        """
        try:
            return self._attempt(requests, work)
        except Tampered as refusal:
            if refusal.reason != "unmet":  # which Postgres says only at the commit
                raise
            return refusal

    def _attempt(
        self, requests: Sequence[Request], work: Work
    ) -> tuple[Sequencer, list[Request]] | Exception:
        with self._signing, self._database.connection() as connection:
            self._owes_checkpoint = True  # first, since a commit may succeed unacknowledged
            with self._locked(connection, requests) as (log, waiting):
                if failure := _failure_of(work, log, waiting):
                    raise Rollback
                at_once = self._is_long(state := log.state) or log.needs_checkpoint
                signed = state.publish(connection, self._keyring) if at_once else None
            if failure:
                return failure
            self._committed(log, state)
            if signed:
                with suppress(Unavailable):  # nothing more is signed until it can be kept
                    self._keep(*signed)
            else:
                self.checkpoint_soon()
            return log, waiting

    def reweigh(self, app: Database, login: str, outcomes: Sequence[Json]) -> dict[str, Json]:
        """Sign and append these outcomes in one trip. Returns each memory's summary, or none."""
        if len(outcomes) > reweighing.MOST:
            return {}
        memories = {each["id"] for each in outcomes}
        with self._signing:
            if self._kept != self.log_verifier.kept() or not self._held.keys() >= memories:
                with (
                    self._database.connection() as own,
                    self._locked(own, [], memories) as (log, _),
                ):
                    self._held |= log.used
            if not (self._state and self._published and self._held.keys() >= memories):
                return {}
            self._owes_checkpoint = True
            self.checkpoint_soon()
            with app.connection(checked=False) as connection:
                log = Sequencer(connection, self._keyring, self._state)
                log.used |= {memory: self._held[memory] for memory in memories}
                found = reweighing.reweigh(log, login, outcomes)
            if found:
                self._committed(log, state := log.state)
                if self._is_long(state):
                    self.checkpoint_if_due()
            return found

    def drop_heads(self) -> None:
        with self._signing:
            self._held = {}

    def checkpoint(self) -> None:
        """Sign the log as it stands, if its checkpoint is behind."""
        with self._signing, self._database.connection() as connection:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            with self._locked(connection, []) as (log, _):
                behind = self._published is None or self._published.size < log.tree.size
                signed = log.state.publish(connection, self._keyring) if behind else None
            if signed:
                self._keep(*signed)
            self._owes_checkpoint = False

    def checkpoint_if_owed(self) -> None:
        if self._owes_checkpoint and not self._timer:
            self.checkpoint()

    def checkpoint_soon(self) -> None:
        if self._timer is None:
            # No daemon, so that a program that exits without closing its store still signs.
            self._timer = threading.Timer(CHECKPOINT_DELAY, self.checkpoint_if_due)
            self._timer.daemon = False
            self._timer.start()

    def checkpoint_if_due(self) -> None:
        with self._signing:
            try:
                if self._timer:
                    self.checkpoint()
            except Error as error:
                self._timer = None
                logger.warning("no checkpoint was signed: %s", error)

    def _is_long(self, state: LogState) -> bool:
        """A reader checks each entry of a hit that the checkpoint leaves out. A write has two."""
        if self._published is None:
            return True
        return state.tree.size - self._published.size > 2 * len(state.moved) + MOST_UNCOVERED

    def _committed(self, log: Sequencer, state: LogState) -> None:
        self._state = state
        if len(self._held) > MOST_HELD:
            self._held.clear()
        self._held |= log.used

    def _keep(self, checkpoint: Checkpoint, state: LogState) -> None:
        """Only once it is committed, or a transaction that failed would look like a rollback."""
        self._state, self._published, self._kept = state, checkpoint, ""
        self.log_verifier.keep(checkpoint)
        self._kept = checkpoint.note

    @contextmanager
    def _locked(
        self, connection: Connection, requests: Sequence[Request], memories: Iterable[str] = ()
    ) -> Iterator[tuple[Sequencer, list[Request]]]:
        """A transaction as the tenant's sequencer, with those of `requests` that still wait."""
        kept = self.log_verifier.kept()
        restoring = len(requests) == 1 and self._is_new_restore(requests[0], kept)
        with connection.transaction():
            ids = [request.id for request in requests]
            needed = list({*memories, *(each for request in requests for each in needs(request))})
            (row,) = connection.execute(queries.LOCK_LOG, [ids, needed, self._tenant])
            log = row["log"]
            signed = self.log_verifier.check(connection, log, None if restoring else kept, True)
            afresh = restoring or signed.latest.tenant.generation > self._generation
            state = catch_up(connection, None if afresh else self._state, signed, log)
            if state is not self._state:
                self._held = {}
                self.interrupted = monotonic()
            if not restoring:
                self._state, self._kept = state, kept
            self._published = log["map"] and Checkpoint.parse(log["checkpoint"], state.tenant)
            sequencer = Sequencer(connection, self._keyring, state, replay.decoded(log["nodes"]))
            sequencer.adopt(row["records"])
            sequencer.scope.everything = log["old_format"]  # it may owe what was not enforced then
            waiting = set(row["waiting"])
            yield sequencer, [request for request in requests if request.id in waiting]

    @property
    def _generation(self) -> int:
        return self._state.tenant.generation if self._state else 0

    def _is_new_restore(self, request: Request, kept: str | None) -> bool:
        """Only this may follow a rollback. The sequencer checks that the owner signed it."""
        if request.kind != "restore":
            return False
        seen = Checkpoint.parse(kept, self.log_verifier.pinned).generation if kept else 0
        serial = request.body.get("order", {}).get("serial")
        return type(serial) is int and serial > max(seen, self._generation)


def _failure_of(work: Work, log: Sequencer, waiting: list[Request]) -> Exception | None:
    try:
        with translated():
            work(log, waiting)
            consequences.settle(log)
            log.flush()
    except (Denied, Unavailable):
        raise
    except Exception as failure:
        if isinstance(failure, Tampered) and failure.reason in ("bad_proof", "derived_mismatch"):
            raise  # the request can wait for a repair
        return failure
    return None
