"""In a recall, a memory that disagrees with a more trusted one is marked, and follows it."""

from collections.abc import Callable

from memfw_pl.ledger import trust, weights
from memfw_pl.ledger.encoding import Json
from memfw_pl.search.candidates import Candidate, Group
from memfw_pl.server.spi import Function

_PAIRS = Function("_conflicts_of")
_CANDIDATES = Function("_candidates")


def resolve(
    name: str, where: str | None, make: Callable[[Json], Candidate], ordered: Group, repeats: Group
) -> tuple[Group, Group]:
    """Both lists, with each more trusted memory that passes the filter ahead of its rivals."""
    known: dict[str, Candidate] = {}
    fresh = ordered + repeats
    while fresh:
        _mark(name, fresh)
        known |= {each.id: each for each in fresh}
        missing = {id for each in fresh for id in each.contradicted_by} - known.keys()
        fresh = list(map(make, _CANDIDATES.rows(name, list(missing), where))) if missing else []
    placed: set[Candidate] = set()

    def led(each: Candidate) -> Group:
        if each in placed:
            return []
        placed.add(each)
        rivals = (known[id] for id in each.contradicted_by if id in known)
        # Only a login that is as trusted can report that the trusted one misled.
        above = [other for other in rivals if not other.weight < weights.FIRST < each.weight]
        ahead: Group = []
        for other in sorted(above, key=lambda o: (-trust.LEVELS.index(o.trust), -o.score)):
            other.score = max(other.score, each.score) if other in placed else each.score
            other.relevance = max(other.relevance, each.relevance)
            ahead += led(other)
        return [*ahead, each]

    return [c for each in ordered for c in led(each)], [c for each in repeats for c in led(each)]


def _mark(name: str, group: Group) -> None:
    by_id = {each.id: each for each in group}
    for pair in _PAIRS.rows(name, list(by_id)):
        if low := by_id.get(pair["memory"]):
            low.conflicts.append(pair["trusted"])
            low.contradicted_by.append(pair["trusted"])
        if high := by_id.get(pair["trusted"]):
            high.conflicts.append(pair["memory"])
