"""Signs the holds, releases, reinstatements and supersessions that new entries have made due."""

import json
import logging

from memfw._core.postgres import queries
from memfw._core.postgres.database import value
from memfw.housekeeper.sequencer import Sequencer
from memfw_pl.ledger.consequences import Scope, due
from memfw_pl.ledger.standing import Standing
from memfw_pl.ledger.violation import Violation

logger = logging.getLogger("memfw")

_PAGE = 500


def settle(log: Sequencer, everything: bool = False) -> None:
    """With `everything`, also what any earlier entry has left undone."""
    log.scope.everything |= everything
    if not log.scope:
        return
    log.flush()
    standings = _standings(log, log.scope)
    for count, each in enumerate(due(standings, log.distrusts), 1):
        standings[each.memory] = standings[each.memory].after(log.append_due(each))
        if count % _PAGE == 0:
            log.flush()
    log.scope = Scope()  # the rule has gone on to the consequences of these


def _standings(log: Sequencer, scope: Scope) -> dict[str, Standing]:
    ids = value(log.connection, queries.AFFECTED, json.dumps(vars(scope)), log.tenant.name)
    found = {}
    for start in range(0, len(ids), _PAGE):
        page = ids[start : start + _PAGE]
        answer = value(log.connection, queries.STANDINGS, page, log.tenant.name)
        log.learn(answer["log"]["nodes"])
        for record in answer["records"]:
            try:
                found[record["id"]] = log.standing(record)
            except Violation as fault:
                # Nothing can be signed onto its entries. A new value must not go in beside it,
                # but a hold on the others must not wait for it.
                told = f"memory {record['id']} does not verify: {fault.detail}"
                if scope.placed and not scope.everything:
                    raise Violation(fault.reason, told) from fault
                logger.warning(told)
    return found
