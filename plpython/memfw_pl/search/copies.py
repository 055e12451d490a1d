"""Near copies among one recall's candidates, and their originals."""

import itertools
from collections.abc import Iterator

from memfw_pl.ledger.weights import FIRST
from memfw_pl.search.candidates import Candidate, Cosines, Group
from memfw_pl.search.wording import share

_NEAR_COPY, _ECHO = 0.7, 0.85  # cosines
_COPIED = 0.5  # of the shorter text's terms


class Copies:
    def __init__(self, cosines: Cosines) -> None:
        self._cosines = cosines
        pairs = itertools.combinations(cosines, 2)
        self._near = [(one, other) for one, other in pairs if cosines[one][other] >= _NEAR_COPY]

    @property
    def alike(self) -> Group:
        return list(dict.fromkeys(each for pair in self._near for each in pair))

    def originals(self) -> Iterator[tuple[Candidate, Candidate]]:
        """Each near copy with the original that it must not outrank."""
        for one, other in self._near:
            copy, original = (other, one) if one.standing >= other.standing else (one, other)
            echo = copy.standing != original.standing and self._cosines[one][other] >= _ECHO
            lesser = copy.trust != original.trust or echo
            # A memory that has misled may be outranked by its correction.
            if lesser and original.weight >= FIRST and _is_copy(one, other):
                yield copy, original

    def echoes(self) -> set[Candidate]:
        """Derived memories that say again what a better or an original candidate says."""
        return {
            worse if worse.derived else better
            for better, worse in self._near
            if (better.derived or worse.derived)
            and self._cosines[better][worse] >= _ECHO
            and _is_copy(better, worse)
        }


def _is_copy(one: Candidate, other: Candidate) -> bool:
    shorter, longer = sorted((each.wording.vocabulary.keys() for each in (one, other)), key=len)
    return share(shorter, longer) >= _COPIED
