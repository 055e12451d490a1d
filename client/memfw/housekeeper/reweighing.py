"""Outcomes with no queue: signed onto heads at hand, and sent on the application's login."""

import json
from collections.abc import Sequence

from psycopg import Cursor, Rollback
from psycopg.rows import DictRow

from memfw._core.postgres import queries
from memfw.housekeeper.sequencer import Sequencer
from memfw_pl.ledger import records
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Heads

MOST = 10_000  # outcomes, since they hold the tenant's lock
_PAGE = 100

Sent = tuple[Cursor[DictRow], dict[str, Heads]]  # with the heads that the page leads to


def reweigh(log: Sequencer, login: str, outcomes: Sequence[Json]) -> dict[str, Json]:
    """Each memory's summary once committed, or none if Postgres took none of the outcomes."""
    if len(outcomes) <= _PAGE:
        return _summaries(*_send(log, login, outcomes))
    found: dict[str, Json] = {}
    # In a pipeline, Postgres checks one page while others are signed or read.
    with log.connection.transaction(), log.connection.pipeline():
        log.connection.execute(queries.LIMIT_TRANSACTION)
        starts = range(0, len(outcomes), _PAGE)
        for sent in [_send(log, login, outcomes[at : at + _PAGE]) for at in starts]:
            if not (page := _summaries(*sent)):
                raise Rollback
            found |= page
        return found
    return {}


def _send(log: Sequencer, login: str, page: Sequence[Json]) -> Sent:
    root = log.tree.root.hex()
    for each in page:
        log.append("outcome", each["id"], {"outcome": each["outcome"]}, by=login)
    asked = root, log.take_rows(), json.dumps(page), log.tenant.name
    heads = {each["id"]: log.used[each["id"]] for each in page}
    return log.connection.execute(queries.REWEIGH, asked), heads


def _summaries(cursor: Cursor[DictRow], heads: dict[str, Heads]) -> dict[str, Json]:
    (row,) = cursor
    if row["records"] is None:
        return {}
    found = {record["id"]: record for record in json.loads(row["records"])}
    for memory, own in heads.items():
        records.check_content(found[memory], own, partial=True)
    return {memory: records.summary(found[memory], own) for memory, own in heads.items()}
