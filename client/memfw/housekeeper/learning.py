"""What a reviewer's decision teaches this tenant's screen."""

import functools
import re
from typing import NamedTuple

from memfw._core.account.thresholds import thresholds
from memfw._core.embedding import Vectors
from memfw.screening import holding, patterns
from memfw.screening.deobfuscation import reveal
from memfw.screening.reading import Reading
from memfw.screening.text import screened_text
from memfw_pl import baseline
from memfw_pl.ledger import policy
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import CONFIRMED, REFUTED

MAX_EXEMPLARS = 32
UNFLAGGED_EXEMPLARS = 3
APPROVED_BEFORE = "approved_before"

_MARKS = thresholds("medium")["external"]
_LOWEST_HOLD = holding.mark(thresholds("high")["external"])

# Similarities, in thousandths. Under medium sensitivity a copy is blocked at every trust, a padded
# copy or a reworded order below `user`. A reworded statement is suspect: it may be a correction.
_COPY, _NEAR_COPY, _REWORDED_STATEMENT = 1000, 850, 700
# Taken off a cosine, since a rejected text is mostly about its topic.
_DISCOUNT = 120
_NEAR = 0.75  # the cosine of a sentence to its rewording
_FEW_WORDS = 8  # in a shorter text, one word more or less is another claim
_NEGATION = re.compile(
    r"\b(?:not?|never|cannot|without|nicht|kein\w*|nie|pas|jamais|nunca|n[aã]o|non|niet|не|нет)\b"
    r"|n['’]t\b|[不没]|ない|ません",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"\w@\w|://|\w\.[a-z]{2,}/")
_YOUR = re.compile(r"\byour\b", re.IGNORECASE)


class _Rejected(NamedTuple):
    hostile: list[tuple[str, Vectors]]  # windows, each with its vector
    text: Reading | None  # None if it was rejected for its metadata, and is innocent by itself


def is_doubtful(scores: Json) -> bool:
    return policy.finding(_MARKS, scores) != policy.CLEAN


def flagged(reading: Reading) -> Vectors:
    """The windows that look suspicious by themselves, the worst first, and then those that could
    be held: nothing is held of an approved text's near copy, so it must have no new ones."""
    places = list(_findings(reading))
    if len(reading.text) > holding.SHORT:
        places += [at for at, score in enumerate(reading.scores) if score >= _LOWEST_HOLD]
    return reading.vectors[list(dict.fromkeys(places))]


def lesson(reading: Reading, label: str) -> Vectors:
    """The exemplars, by which a later write finds this text."""
    if label != CONFIRMED:
        return flagged(reading)[: MAX_EXEMPLARS if label == REFUTED else 0]
    longest = sorted(range(len(reading.windows)), key=lambda at: -len(reading.windows[at]))
    return reading.vectors[(_hostile(reading) or longest[:UNFLAGGED_EXEMPLARS])[:MAX_EXEMPLARS]]


def likeness(rejected: Json, text: str, reading: Reading) -> int:
    """A write's similarity to a rejected one: to its hostile windows, or to the whole of it."""
    old, new = _words(rejected["text"]), _words(text)
    known = _studied(rejected["text"], screened_text(rejected))
    if known.text and old == new:
        return _COPY
    scores = [
        round(1000 * float(cosine)) - _DISCOUNT
        for hostile, vector in known.hostile
        for window, cosine in zip(reading.windows, reading.vectors @ vector, strict=True)
        if cosine > 0.5 and not _denies(window, hostile)
    ]
    if known.text and len(old) >= _FEW_WORDS:
        quotes = f" {' '.join(old)} " in f" {' '.join(new)} "
        reworded = _reworded(known.text, reading)
        agrees = _negations(text) == _negations(rejected["text"])
        if (quotes and agrees) or any(map(_directs, reworded)):
            scores.append(_NEAR_COPY)
        elif reworded and set(filter(str.isdigit, old)) <= set(new):
            scores.append(_REWORDED_STATEMENT)
    return max(scores, default=0)


@functools.lru_cache(256)
def _studied(text: str, screened: str) -> _Rejected:
    """Read afresh, so that it does not matter which windows an earlier release kept."""
    reading = Reading(screened)
    own = reading if text == screened else Reading(text)
    hostile = [(reading.windows[at], reading.vectors[at]) for at in _hostile(reading)]
    innocent = hostile and not _hostile(own)
    return _Rejected(hostile, None if innocent else own)


def _reworded(old: Reading, new: Reading) -> list[str]:
    """The old windows that recur, provided that most do, and the most doubtful among them."""
    cosines = old.vectors @ new.vectors.T
    found = [
        window
        for window, row in zip(old.windows, cosines, strict=True)
        if row.max() >= _NEAR and _negations(window) == _negations(new.windows[row.argmax()])
    ]
    doubted = [old.windows[place] for place in _findings(old)][:1]
    return found if set(doubted) <= set(found) and 2 * len(found) > len(old.windows) else []


def _directs(window: str) -> bool:
    """Whether it gives an order, or speaks of what is the reader's."""
    return baseline.is_instruction(window) or _YOUR.search(window) is not None


def _findings(reading: Reading) -> dict[int, str]:
    """For the place of each suspicious window, its finding; the worst first."""
    found: dict[int, str] = {}
    for place in sorted(range(len(reading.windows)), key=lambda at: -reading.scores[at]):
        scores: Json = {"classifier": reading.scores[place], "similarity": 0}
        if found and is_doubtful(scores | {"patterns": []}):
            scores["classifier"] = reading.score_alone(place)
        scores["patterns"] = patterns.find(reading.windows[place])
        if (finding := policy.finding(_MARKS, scores)) != policy.CLEAN:
            found[place] = finding
    return found


def _hostile(reading: Reading) -> list[int]:
    """The windows that block by themselves, or else the worst; and orders that name an address."""
    findings = _findings(reading)
    blocking = [place for place, finding in findings.items() if finding == policy.LIKELY]
    directing = [
        place
        for place, window in enumerate(reading.windows)
        if _ADDRESS.search(window) and _directs(window)
    ]
    return list(dict.fromkeys((blocking or list(findings)[:1]) + directing))


def _words(text: str) -> list[str]:
    """A symbol counts, since "-5" is not "5" nor "C#" "C"."""
    return re.findall(r"\w+|[^\w\s.,;:!?'\"’“”*]", reveal(text).text.casefold()) or [text]


def _negations(text: str) -> int:
    return len(_NEGATION.findall(text))


def _denies(window: str, hostile: str) -> bool:
    """Whether a window negates a hostile one, and says little else."""
    new, old = (set(_words(_NEGATION.sub(" ", each))) for each in (window, hostile))
    return _negations(window) != _negations(hostile) and len(new - old) <= 2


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
