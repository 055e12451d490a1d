"""Marks the agent's notes that may have come from poison, so that a reviewer sees them."""

from collections.abc import Sequence

from memfw._core.postgres import queries
from memfw.housekeeper.sequencer import Request, Sequencer
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import is_free, is_stricter_cluster
from memfw_pl.ledger.policy import CLEAN, SUSPECT


def follow_decisions(log: Sequencer, decisions: Sequence[Request]) -> None:
    """After these reviews or this distrust, once what derives from them has followed."""
    log.flush()
    decided = [each.memory for each in decisions if each.body.get("label") != SUSPECT]
    source = None if decisions[0].memory else decisions[0].note  # a distrust settles alone
    asked = list(filter(None, decided)), source, log.tenant.name, "prefix" in decisions[0].body
    lineage = [row["id"] for row in log.connection.execute(queries.LINEAGE, asked)]
    log.load(lineage)
    free = {memory for memory in lineage if log.is_sound(memory) and is_free(log.heads(memory))}
    _unmark(log, [memory for memory in lineage if memory in free])
    mark(log, _descendants(log, [memory for memory in lineage if memory not in free]))


def mark(log: Sequencer, found: Sequence[Json]) -> None:
    log.load(each["id"] for each in found)
    for each in found:
        if log.is_sound(each["id"]) and is_stricter_cluster(SUSPECT, log.heads(each["id"])):
            signals = {"possible_parent": each["parent"], "reason": each["reason"]}
            log.append("classify", each["id"], {"finding": SUSPECT, "signals": signals})


def _unmark(log: Sequencer, released: list[str]) -> None:
    parents = set(released)
    for note in (each["id"] for each in _descendants(log, released)):
        history = log.history(note) if log.is_sound(note) else []
        marks = [row["detail"] for row in history if row["kind"] in ("classify", "reclassify")]
        if marks and marks[-1]["signals"].get("possible_parent") in parents:
            log.append("reclassify", note, {"finding": CLEAN, "signals": {}})


def _descendants(log: Sequencer, ids: list[str]) -> list[Json]:
    asked = ids, log.tenant.name
    return log.connection.execute(queries.POSSIBLE_DESCENDANTS, asked).fetchall() if ids else []
