"""After an upgrade, signs what the store owes, and checks again what 0.1.0 took for a cluster."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain

from memfw._core.postgres import queries
from memfw._core.postgres.database import Database
from memfw.housekeeper.appender import Appender
from memfw.housekeeper.clusters import ClusterCheck, Passage
from memfw.housekeeper.sequencer import Sequencer
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.policy import CLEAN, strictest

_PAGE = 256
_NO_CLUSTER: Json = {"finding": CLEAN, "signals": {}}


def finish(appender: Appender, database: Database, tenant: str) -> None:
    """Before the index is rebuilt, so that it is done again if it is interrupted."""
    if not database.value(queries.ANY_UNINDEXED, tenant):
        return
    # On a log of an earlier format, even a commit with no work of its own signs what is due.
    for found in chain([{}], findings(database, tenant)):
        if isinstance(failure := appender.attempt([], partial(release, found)), Exception):
            raise failure


def findings(database: Database, tenant: str) -> Iterator[dict[str, Json]]:
    """Today's finding on each of those memories, a page at a time."""
    last = None
    while rows := database.rows(queries.EARLIER_CLUSTERS, last, _PAGE, tenant):
        found = {}
        for row in rows:
            with database.connection() as connection:
                check = ClusterCheck(connection, tenant, [Passage(**row)], afresh=True)
            found[row["id"]] = check.cluster_of(row["id"]).get(row["id"], _NO_CLUSTER)
        yield found
        last = rows[-1]["id"]


def release(found: Mapping[str, Json], log: Sequencer, _: object) -> None:
    log.load(found)
    for memory, detail in found.items():
        head = log.heads(memory).epistemic if log.is_sound(memory) else None
        if head and strictest(detail["finding"], head.state["cluster"]) != detail["finding"]:
            log.append("reclassify", memory, detail)
