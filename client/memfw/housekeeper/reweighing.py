"""Outcomes with no queue: signed onto heads at hand, and sent on the application's login."""

import json
from collections.abc import Iterator, Sequence

from psycopg import Cursor, Rollback
from psycopg.rows import DictRow

from memfw._core import queries
from memfw.housekeeper.sequencer import Sequencer
from memfw_pl.ledger.encoding import Json

_PAGE = 100


def reweigh(log: Sequencer, login: str, outcomes: Sequence[Json]) -> list[Json] | None:
    """The memories' records once committed, or None if Postgres took none of the outcomes."""
    if len(outcomes) <= _PAGE:
        return _records(_send(log, login, outcomes))
    # In a pipeline, Postgres checks one page while the next is signed.
    with log.connection.transaction():
        with log.connection.pipeline():
            sent = list(_send(log, login, outcomes))
        if (found := _records(iter(sent))) is None:
            raise Rollback
    return found


def _send(log: Sequencer, login: str, outcomes: Sequence[Json]) -> Iterator[Cursor[DictRow]]:
    for start in range(0, len(outcomes), _PAGE):
        page, root = outcomes[start : start + _PAGE], log.tree.root.hex()
        for each in page:
            log.append("outcome", each["id"], {"outcome": each["outcome"]}, by=login)
        tokens = json.dumps([{"id": each["id"], "once": each["once"]} for each in page])
        yield log.connection.execute(
            queries.REWEIGH, [root, log.take_rows(), tokens, log.tenant.name]
        )


def _records(sent: Iterator[Cursor[DictRow]]) -> list[Json] | None:
    pages = [row["records"] for cursor in sent for row in cursor.fetchall()]
    return None if None in pages else [record for page in pages for record in json.loads(page)]
