"""Carries a quarantine, or a source's distrust, down to the memories that follow from it."""

from contextlib import suppress

from memfw._core.postgres import queries
from memfw.housekeeper.sequencer import Request, Sequencer
from memfw_pl.ledger.containment import is_held
from memfw_pl.ledger.violation import Violation

_PAGE = 500


def distrust(log: Sequencer, request: Request) -> None:
    log.obey(request)
    # In the reviewer's name, a hold also overrules an earlier approval.
    by = request.login if request.body["distrusted"] else None
    _review(log, _lineage(log, [], request.note, "prefix" in request.body), by)


def follow_labels(log: Sequencer) -> None:
    """Hold or release what derives from the memories whose quarantine has just begun or ended."""
    if turned := log.take_turned():
        _review(log, _lineage(log, turned, None), None)


def _lineage(
    log: Sequencer, memories: list[str], source: str | None, prefix: bool = False
) -> list[str]:
    log.flush()
    asked = memories, source, log.tenant.name, prefix
    return [row["id"] for row in log.connection.execute(queries.LINEAGE, asked)]


def _review(log: Sequencer, lineage: list[str], by: str | None) -> None:
    for start in range(0, len(lineage), _PAGE):
        log.load(page := lineage[start : start + _PAGE])
        for memory in page:
            # The rules refuse a hold that changes nothing or that a review outranks, and an
            # altered memory is withheld anyway.
            with suppress(Violation):
                held = is_held(log.stored(memory)["content"], log.distrusted, log.heads)
                log.append("contain", memory, {"held": held}, by=by if held else None)
        log.flush()
    log.take_turned()  # their own descendants were in the lineage
