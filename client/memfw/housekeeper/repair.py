"""Rebuilds what is derived from a log, and keeps the result only if the log verifies here."""

from contextlib import suppress

from memfw._core.account.credentials import Credentials, Keyring
from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection, Database, value
from memfw._core.proofs import verifying
from memfw._core.proofs.log_verifier import LogVerifier
from memfw.errors import Tampered
from memfw.housekeeper import consequences
from memfw.housekeeper.appender import Appender, logger
from memfw.housekeeper.log_state import catch_up
from memfw.housekeeper.sequencer import Request, Sequencer
from memfw_pl.ledger.audit import Audit
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.violation import ADVICE


def repair(database: Database, credentials: Credentials) -> list[Json]:
    """Returns the `place`, entry `index` and `memory` of each thing that it mended."""
    appender = Appender(database, credentials)
    with suppress(Tampered):  # only to learn the keys, which show whether the kept file is damaged
        appender.log_verifier.describe(database)
    try:
        with database.connection() as connection, connection.transaction():
            mended = _mend(connection, appender.log_verifier, Keyring(credentials))
    except Tampered as refusal:
        cause = str(refusal).removesuffix(f"; {ADVICE}")
        raise Tampered(f"nothing was repaired: {cause}", refusal.reason) from None
    owed = _sign_what_is_due(appender)
    return mended + [{"place": "a consequence", "index": None, "memory": each} for each in owed]


def _mend(connection: Connection, verifier: LogVerifier, keyring: Keyring) -> list[Json]:
    pinned, kept = verifier.pinned, verifier.kept()
    mended: list[Json] = value(connection, queries.REPAIR, pinned.keys[0].public, kept, pinned.name)
    # A superuser can replace that function, so its audit is no reason to sign.
    verifying.replay(connection, audit := Audit(pinned, kept, partial=False))
    audit.require_sound_log()
    verifier.audited = True
    # What follows the checkpoint is checked as by any housekeeper, which an audit does not do.
    log = value(connection, queries.LOG, pinned.name)
    state = catch_up(connection, None, verifier.check(connection, log, kept), log)
    if log["map"] is None:
        state.publish(connection, keyring)
    return mended


def _sign_what_is_due(appender: Appender) -> list[str]:
    memories: list[str] = []

    def settle(log: Sequencer, _: list[Request]) -> None:
        before = log.state.moved
        consequences.settle(log, everything=True)
        memories.extend(m for m, marks in log.state.moved.items() if marks != before.get(m))

    failure = appender.attempt([], settle)
    appender.checkpoint()
    if isinstance(failure, Tampered):  # such as an altered note, which verifying names
        logger.warning("what is due could not be signed: %s", failure)
        return []
    if isinstance(failure, Exception):
        raise failure
    return memories
