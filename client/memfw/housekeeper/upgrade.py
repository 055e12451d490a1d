"""After an upgrade, puts what an earlier release took for a cluster to today's check."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from memfw._core.postgres import queries
from memfw._core.postgres.database import Database
from memfw.housekeeper import containment, succession
from memfw.housekeeper.clusters import ClusterCheck, Passage
from memfw.housekeeper.sequencer import Sequencer
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.policy import CLEAN
from memfw_pl.ledger.violation import Violation

_PAGE = 256
_NO_CLUSTER: Json = {"finding": CLEAN, "signals": {}}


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


def release(log: Sequencer, found: Mapping[str, Json]) -> None:
    log.load(found)
    for memory, detail in found.items():
        # The rules refuse a finding that is no milder, and a memory that was altered or erased.
        with suppress(Violation):
            log.append("reclassify", memory, detail)
    containment.follow_labels(log)
    succession.settle_keys(log)
    log.flush()
