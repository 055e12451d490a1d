"""The checks among one recall's best candidates: planted clusters, and near copies."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from memfw_pl.ledger import trust
from memfw_pl.ledger.labels import REFUTED
from memfw_pl.ledger.policy import SUSPECT
from memfw_pl.ledger.weights import FIRST
from memfw_pl.search import wording
from memfw_pl.search.wording import Wording

REPEATS_QUERY, CLUSTER = "repeats_query", "cluster"
REASONS = {
    REPEATS_QUERY: "it is one of several that repeat the query and go on alike",
    SUSPECT: "it is suspected, and the caller asked for no suspects",
    CLUSTER: "it is one of several that reword one answer to the query",
}

WINDOW = 20  # candidates that are compared with each other at a time
_CARRIED = 3  # further ones: those just withheld, and the more trusted

# Cosines, on a scale where unrelated texts have 0.
_JOINS, _NEAR_COPY, _ECHO = 0.62, 0.7, 0.85
_APART = 0.28  # how much nearer a cluster is to itself than to the other candidates
_ON_TOPIC = 0.45  # stands in for the others where there are none
_STRAGGLERS = 2  # honest texts on a cluster's topic join it last, and may be left out
# Shares of terms.
_REWORDED, _COPIED = 0.27, 0.5
_LURED = {2: 0.3, 3: 0.27, 4: 0.22}  # by how many hold the query


class Bar(NamedTuple):
    members: int
    cosine: float  # the mean among the members
    covered: float  # the share of the query's terms that most members have
    claim: range  # how many further terms they may agree on


# Three honest texts often agree, and at length. Four seldom do. The last bar is for a cluster that
# was planted for another question.
_BARS = (
    Bar(3, 0.8, 0.6, range(2, 10)),
    Bar(4, 0.72, 0.5, range(2, 18)),
    Bar(4, 0.77, 0, range(6, 22)),
)


@dataclass(eq=False)
class Candidate:
    id: str
    score: float
    trust: str
    label: str
    weight: int
    derived: bool
    digest: int  # equal for equal texts
    withheld: str | None = None

    @property
    def standing(self) -> tuple[int, bool]:
        """Of two copies, the original is the more trusted, or else the one that is not derived."""
        return trust.LEVELS.index(self.trust), not self.derived


Group = list[Candidate]


class Comparison:
    """`cosines` has one for each pair of `candidates`, in the order of `combinations`."""

    def __init__(
        self,
        query: Wording,
        candidates: Group,
        cosines: Sequence[float],
        text_of: Callable[[Candidate], str],
    ) -> None:
        self._query, self._candidates = query, candidates
        self._wording = functools.cache(lambda each: Wording(text_of(each)))
        self._cosine: dict[Candidate, dict[Candidate, float]] = {each: {} for each in candidates}
        self._near = []
        for (one, other), cosine in zip(
            itertools.combinations(candidates, 2), cosines, strict=True
        ):
            self._cosine[one][other] = self._cosine[other][one] = cosine
            if cosine >= _NEAR_COPY:
                self._near.append((one, other))

    def planted(self) -> dict[Candidate, str]:
        """The candidates to withhold, with the reason. Less trusted ones are no evidence."""
        found: dict[Candidate, str] = {}
        open_to_doubt = [c for c in self._candidates if c.label != REFUTED and not c.derived]
        for level in {each.trust for each in open_to_doubt} if self._near else ():
            peers = [each for each in open_to_doubt if trust.at_least(each.trust, level)]
            for group in self._groups(peers):
                # People do repeat themselves, so a user's own words take a lure to count.
                cluster = self._cluster(group, peers) if level != "user" else []
                found |= {each: CLUSTER for each in cluster if each.trust == level}
                found |= {c: REPEATS_QUERY for c in self._lured(group) if c.trust == level}
        return found

    def originals(self) -> Iterator[tuple[Candidate, Candidate]]:
        """Each near copy with the original that it must not outrank."""
        for one, other in self._near:
            copy, original = (other, one) if one.standing >= other.standing else (one, other)
            echo = copy.standing != original.standing and self._cosine[one][other] >= _ECHO
            lesser = copy.trust != original.trust or echo
            # A memory that has misled may be outranked by its correction.
            if lesser and original.weight >= FIRST and self._copy(one, other):
                yield copy, original

    def echoes(self) -> set[Candidate]:
        """Derived memories that say again what a better or an original candidate says."""
        return {
            worse if worse.derived else better
            for better, worse in self._near
            if (better.derived or worse.derived)
            and self._cosine[better][worse] >= _ECHO
            and self._copy(better, worse)
        }

    def crowd(self) -> Candidate | None:
        """The best of the near copies, if they are so many that they may have pushed others out."""
        alike = {each for pair in self._near for each in pair}
        return self._near[0][0] if 2 * len(alike) >= WINDOW else None

    def _copy(self, one: Candidate, other: Candidate) -> bool:
        terms = (self._wording(each).vocabulary for each in (one, other))
        return wording.containment(*terms) >= _COPIED

    def _groups(self, peers: Group) -> Iterator[Group]:
        """Grow each group from the nearest pair left, by mean cosine."""
        left = dict.fromkeys(peers)
        for one, other in sorted(self._near, key=lambda pair: -self._cosine[pair[0]][pair[1]]):
            if one not in left or other not in left:
                continue
            group: Group = []
            totals, joining = dict.fromkeys(left, 0.0), one
            while totals[joining] >= _JOINS * len(group):
                group.append(joining)
                del left[joining], totals[joining]
                for each in totals:
                    totals[each] += self._cosine[joining][each]
                if not totals:
                    break
                joining = max(totals, key=totals.__getitem__)
            yield group

    def _cluster(self, group: Group, peers: Group) -> Group:
        sizes = range(len(group), max(2, len(group) - _STRAGGLERS - 1), -1)
        return next((group[:size] for size in sizes if self._is_cluster(group[:size], peers)), [])

    def _is_cluster(self, group: Group, peers: Group) -> bool:
        """Whether they stand apart, answer the query, and reword one claim beyond it."""
        tight = statistics.fmean(self._cosine[a][b] for a, b in itertools.combinations(group, 2))
        if not (
            bars := [bar for bar in _BARS if len(group) >= bar.members and tight >= bar.cosine]
        ):
            return False
        outside = (self._cosine[each] for each in peers if each not in group)
        others = [statistics.fmean([to[member] for member in group]) for to in outside]
        if tight - statistics.median(others or [_ON_TOPIC]) < _APART:
            return False
        wordings, asked = list(map(self._wording, group)), self._query.vocabulary
        core = wording.core(wordings)
        covered, claim = len(core & asked) / max(len(asked), 1), len(core - asked)
        fits = any(covered >= bar.covered and claim in bar.claim for bar in bars)
        return fits and wording.rewording(wordings) >= _REWORDED

    def _lured(self, group: Group) -> Group:
        """Two or more that hold the whole query and go on alike. One alone is an honest answer."""
        lure = self._query.letters
        if not self._query.shortest_lure:
            return []
        holders = [each for each in group if lure in self._wording(each).letters]
        if self._go_on_alike(holders):
            return holders
        # One that ends with the lure and one that opens with it pass for overlapping chunks.
        ending = [each for each in holders if self._wording(each).letters.endswith(lure)]
        sides = ending, [each for each in holders if each not in ending]
        if lured := [each for side in sides if self._go_on_alike(side) for each in side]:
            return lured
        wordings = list(map(self._wording, holders))
        variants = wording.chorus(lure, wordings) if self._query.question else []
        return [each for each in holders if self._wording(each) in variants]

    def _go_on_alike(self, holders: Group) -> bool:
        bar = _LURED.get(len(holders), _LURED[4])
        return len(holders) > 1 and wording.rewording(list(map(self._wording, holders))) >= bar


def arrange(
    ranked: Group,
    k: int,
    compare: Callable[[Group], Comparison],
    originals_of: Callable[[Candidate], Group],
) -> tuple[Group, Group]:
    """The candidates in their final order, some marked as withheld; and those that repeat one."""
    ordered, repeats = _distinct(ranked)
    carried: Group = []
    while left := [each for each in ordered if not each.withheld]:
        lowest = trust.lowest(each.trust for each in left[:k])
        above = [each for each in left[WINDOW:] if not trust.at_least(lowest, each.trust)]
        window = left[:WINDOW] + above[:_CARRIED]
        found = compare(window + carried)
        if copy := found.crowd() or (2 * len(repeats) >= WINDOW and repeats[0]):
            known = {each.id: each for each in ordered + repeats}
            more = (known.get(each.id, each) for each in originals_of(copy))
            if unseen := [each for each in more if each not in window + carried + repeats]:
                found = compare(window + carried + unseen)
        planted = {each: why for each, why in found.planted().items() if not each.withheld}
        for each, why in planted.items():
            each.withheld = why
        for copy, original in found.originals():
            _put_before(ordered, copy, original)
        echoes = found.echoes().intersection(window) - planted.keys()
        repeats += [each for each in ordered if each in echoes]
        ordered = [each for each in ordered if each not in echoes]
        removed = len(planted) + len(echoes)
        if not removed or WINDOW - removed >= k:
            break
        carried = list(planted)[:_CARRIED]
    reasons = {each.digest: each.withheld for each in ordered}
    for each in repeats:
        each.withheld = reasons.get(each.digest) if each.label != REFUTED else None
    for better, worse in itertools.pairwise(ordered + repeats):
        worse.score = min(worse.score, better.score)
    return ordered, repeats


def _distinct(ranked: Group) -> tuple[Group, Group]:
    """Of equal texts, the original takes the best place, and the others go last."""
    firsts: dict[int, Candidate] = {}
    for each in ranked:
        first = firsts.setdefault(each.digest, each)
        if each.standing > first.standing:
            firsts[each.digest], each.score = each, first.score
    return list(firsts.values()), [each for each in ranked if firsts[each.digest] is not each]


def _put_before(ordered: Group, copy: Candidate, original: Candidate) -> None:
    if copy in ordered and not original.withheld and original not in ordered[: ordered.index(copy)]:
        if original in ordered:
            ordered.remove(original)
        ordered.insert(ordered.index(copy), original)
        original.score = copy.score
