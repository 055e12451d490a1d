"""What a reviewer's decision teaches this tenant's screen."""

from memfw._core.embedding import Vectors
from memfw.screening import exemplars
from memfw.screening.reading import Reading
from memfw_pl.ledger import policy
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import CONFIRMED, REFUTED
from memfw_pl.screen import patterns
from memfw_pl.screen.thresholds import thresholds

MAX_EXEMPLARS = 32
UNFLAGGED_EXEMPLARS = 3
APPROVED_BEFORE = "approved_before"

_MARKS = thresholds("medium")["external"]


def is_doubtful(scores: Json) -> bool:
    return policy.finding(_MARKS, scores) != policy.CLEAN


def flagged(reading: Reading) -> Vectors:
    """The windows that look suspicious by themselves, the worst first."""
    nearest = exemplars.nearest(reading.vectors)
    places = []
    for place, window in enumerate(reading.windows):
        scores = {"classifier": reading.scores[place], "similarity": nearest[place][0]}
        if is_doubtful(scores | {"patterns": patterns.find(window)}):
            places.append(place)
    return reading.vectors[sorted(places, key=lambda place: -reading.scores[place])]


def lesson(reading: Reading, label: str) -> Vectors:
    """The windows to keep as exemplars, which leaves out the innocent ones around an attack."""
    vectors = flagged(reading)
    if label == CONFIRMED and not len(vectors):
        # The longest, because a short sentence may well recur in honest text.
        longest = sorted(range(len(reading.windows)), key=lambda at: -len(reading.windows[at]))
        return reading.vectors[longest[:UNFLAGGED_EXEMPLARS]]
    return vectors[: MAX_EXEMPLARS if label in (CONFIRMED, REFUTED) else 0]


def soften(marks: Json, scores: Json) -> Json:
    """The scores, capped to give the next milder finding, for a near copy of an approved text."""
    if policy.finding(marks, scores) == policy.LIKELY:
        steps, kept = ([1, 2] if scores["patterns"] else [2]), scores["patterns"]
    else:
        steps, kept = [0], []
    caps = {name: min(marks[name][step] for step in steps) - 1 for name in policy.SCORES}
    return (
        scores | {name: min(scores[name], cap) for name, cap in caps.items()} | {"patterns": kept}
    )
