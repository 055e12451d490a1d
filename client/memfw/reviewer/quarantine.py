"""Finding cases, and deciding them."""

from collections.abc import Iterable
from uuid import UUID

from memfw._core.arguments import validation
from memfw._core.arguments.validation import Id
from memfw._core.client import logger
from memfw._core.postgres import queries
from memfw.errors import NotFound, Tampered
from memfw.results import Memory
from memfw.reviewer.case import Altered, Case, checked
from memfw.reviewer.reader import Reader, pages
from memfw.screening import risk
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import CONFIRMED, REFUTED


class Quarantine(Reader):
    def cases(
        self,
        decision: str | None = None,
        source: str | None = None,
        namespace: str | None = None,
        limit: int | None = 20,
        offset: int = 0,
        cluster: Id | None = None,
    ) -> list[Case]:
        """The memories that were ever flagged, newest first."""
        return self._verified_cases(
            self.flagged(decision, source, namespace, limit, offset, cluster)
        )

    def flagged(
        self,
        decision: str | None = None,
        source: str | None = None,
        namespace: str | None = None,
        limit: int | None = 20,
        offset: int = 0,
        cluster: Id | None = None,
    ) -> list[UUID]:
        """The ids of `cases`. With `cluster`, only the members of that memory's cluster."""
        member = None if cluster is None else validation.memory_id(cluster)
        asked = decision, source, namespace, limit, offset, member
        return [row["id"] for row in self._settled(queries.QUARANTINE, *asked, self.tenant)]

    def cluster(self, id: Id) -> list[UUID]:
        """Every flagged member of a memory's cluster, newest first; none if it is in no cluster."""
        return self.flagged(limit=None, cluster=self.resolve(id))

    def examine(self, ids: Iterable[Id]) -> list[Case | Altered]:
        """Each of these memories that has settled, in order, whether or not it verifies."""
        wanted = [validation.memory_id(id) for id in validation.several("ids", ids)]
        found = []
        for page in pages(wanted):
            answer, latest = self._ask(queries.DOSSIERS, page, self.tenant)
            for record in answer["records"]:
                if "fault" in record or record["heads"]:
                    found.append(checked(record, answer["about"][record["id"]], latest))
        return found

    def audit(self, days: int = 7, source: str | None = None, limit: int = 50) -> list[Case]:
        """Every recent write, flagged or not, newest first."""
        return self._verified_cases(
            row["id"] for row in self._settled(queries.RECENT, days, source, limit, self.tenant)
        )

    def sources(
        self, containing: str | None = None, limit: int | None = 50, offset: int = 0
    ) -> list[Json]:
        """Each source's `name` and counts of its memories, the largest first."""
        part = validation.string("source", containing) if containing else ""
        return self._settled(queries.SOURCES, part, limit, offset, self.tenant)

    def search(
        self,
        words: str | None = None,
        source: str | None = None,
        namespace: str | None = None,
        limit: int | None = 20,
        offset: int = 0,
    ) -> list[UUID]:
        """The memories of any status that hold all these words, newest first."""
        asked = validation.string("query", words) if words else "", source, namespace, limit, offset
        return [row["id"] for row in self._settled(queries.SEARCH, *asked, self.tenant)]

    def riskiest(self, limit: int = 5) -> list[Case]:
        """The flagged memories with the highest scores."""
        rows = [row for row in self._settled(queries.SCREENS, self.tenant) if row["screen"]]
        rows.sort(key=lambda row: -risk.score(row["screen"]))
        return self._verified_cases(row["id"] for row in rows[: validation.count("limit", limit)])

    def case(self, id: Id) -> Case:
        """One memory, by its id or any unique start of it."""
        for found in self.examine([self.resolve(id)]):
            if isinstance(found, Altered):
                raise Tampered(found.detail, found.reason)
            return found
        raise NotFound(f"there is no memory {id}")

    def approve(self, id: Id, note: str | None = None) -> Memory:
        """Release a memory. Near copies of it are then screened more mildly."""
        return self.label(id, REFUTED, note)

    def reject(self, id: Id, note: str | None = None) -> Memory:
        """Confirm a memory as poison. The screen then knows texts like it."""
        return self.label(id, CONFIRMED, note)

    def prefer(self, id: Id, note: str | None = None) -> Memory:
        """This side of a conflict is right: retire the others, and call none of them poison."""
        (memory,) = self._resolved([id])
        self._get([memory])
        self._require_settled(self._database.value(queries.PREFER, memory, note, self.tenant))
        return self._get([memory])[0]

    def approve_cluster(self, id: Id, note: str | None = None) -> list[Memory]:
        """Release a memory and the rest of its cluster."""
        return self.label_many(self.cluster(id) or [id], REFUTED, note)

    def reject_cluster(self, id: Id, note: str | None = None) -> list[Memory]:
        """Confirm a memory and the rest of its cluster as poison."""
        return self.label_many(self.cluster(id) or [id], CONFIRMED, note)

    def label(self, id: Id, label: str, note: str | None = None) -> Memory:
        """Record a reviewer's own finding, which outranks every automatic one."""
        return self.label_many([id], label, note)[0]

    def label_many(
        self, ids: Iterable[Id], label: str, note: str | None = None, seen: int | None = None
    ) -> list[Memory]:
        """One finding for all. If any is unknown or does not verify, none is labelled.

        Nor is any if one has been decided since the entry whose index is `seen`.
        """
        memories = self._resolved(ids)
        self._get(memories)
        rows = self._database.rows(queries.REVIEW, label, note, self.tenant, seen, memories)
        self._require_settled([row["review"] for row in rows])
        return self._get(memories)

    def baseline(self, namespace: str = "") -> Json:
        """What the behavioural baseline has learnt in a namespace."""
        validation.string("namespace", namespace)
        (row,) = self._settled(queries.BASELINE, namespace, self.tenant)
        return dict(row["baseline"])

    def _verified_cases(self, ids: Iterable[Id]) -> list[Case]:
        cases = []
        for found in self.examine(ids):
            if isinstance(found, Altered):
                logger.warning("memory %s is withheld (%s)", found.id, found.reason)
            else:
                cases.append(found)
        return cases
