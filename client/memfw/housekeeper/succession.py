"""Keeps the last sound value under each key current."""

from contextlib import suppress

from memfw._core.postgres import queries
from memfw._core.postgres.database import value
from memfw.housekeeper.sequencer import Sequencer
from memfw_pl.ledger.labels import QUARANTINED, label_of
from memfw_pl.ledger.provenance import status_of
from memfw_pl.ledger.violation import Violation


def settle_keys(log: Sequencer) -> None:
    """Under the keys of the memories that have just shifted, bring back and then supersede."""
    memories = [m for m in log.take_shifted() if log.stored(m)["content"]["key"] is not None]
    if not memories:
        return
    log.flush()
    # An altered memory is withheld anyway, and must not block its own correction.
    for memory in value(log.connection, queries.LAST_SOUND, memories, log.tenant.name):
        with suppress(Violation):
            if (successor := log.successor(memory)) and _has_fallen(log, successor):
                log.append("reinstate", memory, {"successor": successor})
    log.flush()
    pairs = log.connection.execute(queries.SUPERSEDED, [memories, log.tenant.name]).fetchall()
    log.load(memory for pair in pairs for memory in pair.values())
    for pair in pairs:
        with suppress(Violation):
            log.append("supersede", pair["memory"], {"successor": pair["successor"]})


def _has_fallen(log: Sequencer, memory: str | None) -> bool:
    """Whether it and all its successors are quarantined. A key emptied on purpose stays empty."""
    while memory and label_of(heads := log.heads(memory)) in QUARANTINED:
        if status_of(heads) == "quarantined":
            return True
        memory = log.successor(memory)
    return False
