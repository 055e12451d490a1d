"""One recall's best candidates, and how alike they are."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from memfw_pl.ledger import trust
from memfw_pl.search.doubt import is_untrusted
from memfw_pl.search.wording import Wording


@dataclass(eq=False)
class Candidate:
    id: str
    score: float
    relevance: float
    trust: str
    label: str
    weight: int
    derived: bool
    digest: int  # equal for equal texts
    text: str  # its start
    session: str | None
    happened: float
    written: int
    namespace: str
    withheld: str | None = None
    conflicts: list[str] = field(default_factory=list)
    contradicted_by: list[str] = field(default_factory=list)  # the more trusted of those
    outdated_by: list[str] = field(default_factory=list)  # the newest first
    cluster: list["Candidate"] = field(default_factory=list)  # with itself, if it is in one

    @functools.cached_property
    def wording(self) -> Wording:
        return Wording(self.text)

    @property
    def is_untrusted(self) -> bool:
        return is_untrusted(self.label, self.cluster, self.contradicted_by)

    @property
    def standing(self) -> tuple[int, bool]:
        """Of two copies, the original is the more trusted, or else the one that is not derived."""
        return trust.LEVELS.index(self.trust), not self.derived


Group = list[Candidate]
# Between each candidate and each other, on a scale where unrelated texts have 0.
Cosines = dict[Candidate, dict[Candidate, float]]


def cosines_of(group: Group, pairwise: Sequence[float]) -> Cosines:
    """`pairwise` is in the order of `combinations`."""
    cosines: Cosines = {each: {} for each in group}
    for (one, other), cosine in zip(itertools.combinations(group, 2), pairwise, strict=True):
        cosines[one][other] = cosines[other][one] = cosine
    return cosines
