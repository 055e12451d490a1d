"""Whether two texts speak of the same thing and disagree.

An inference model hears a contradiction in "Ana's desk is on floor 2" and "Bo's desk is on floor
5" too. So one sentence is given the other's value: if they then agree, the value was all that
parted them.

Such a look-alike keeps the sentence's frame and swaps its subject. Where two notes are framed
differently, and no owner or qualifier tells their subjects apart, the model is believed.
"""

import functools
import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import pairwise, takewhile
from typing import NamedTuple

from memfw.models.embedders import minilm
from memfw.screening.claims import CODE, DENIAL, LINK, NAME, NUMBER, WORD, Claim, Term, claims
from memfw_pl.search.words import spelling

_READ = 64  # pairs of sentences whose terms are compared, for one text
_ASKED = 3  # those of them that the model reads, for each other text
_SHARED = 0.25, 0.5  # of each sentence's words, its value aside, at least these parts are in both
_REWORDED, _CLOSE = 8, 0.6  # so many of the best pairs may have this cosine instead
_LIKELY, _SURE = 0.5, 0.97
_NOTE = 4  # sentences; longer texts have too many pairs that merely touch one topic
_RELATED, _SAME_FRAME = 0.45, 0.45  # a cosine, and the share of words that line up

_COPULA = re.compile(r"\b(?:is|are|was|were|be|been)\b|[:=] ")
_PRONOUN = re.compile(r"(?:Its?|S?[Hh]e|Her|His|They|Their)\b")
_JOINT = re.compile(r"[ ,./'’-]{0,2}")
_OWNER = re.compile(r"['’]s$")
# One may like, or have visited, any number of things.
_ONE_OF_MANY = re.compile(
    r"\b(?:also|too|another|likes?|loves?|enjoys?|hates?|speaks?|knows?|plays?|owns?|visited|met)\b"
)


class Inference(NamedTuple):
    contradiction: float
    entailment: float
    neutral: float


class Question(NamedTuple):
    """Two sentences as they are, and as they would be without their difference."""

    said: tuple[str, str]
    reconciled: tuple[str, str]
    figures: set[str]  # the kinds of value that differ, other than words and names


Infer = Callable[[str, str], Inference]


def disagreeing(text: str, others: Mapping[str, str], infer: Infer) -> list[str]:
    """The names of the other texts that disagree with this one."""
    questions: dict[str, list[Question]] = defaultdict(list)
    for place, (name, one, other) in enumerate(_alike(claims(text), others)):
        if question := _question(one, other, by_meaning=place < _REWORDED):
            questions[name].append(question)
    once = functools.cache(infer)
    found = [
        name
        for name, asked in questions.items()
        if any(_disagree(question, once) for question in asked[:_ASKED])
    ]
    for name, one, other in _nearest(claims(text), others):
        ways = (one.text, other.text), (other.text, one.text)
        if name not in found and _are_reframed(one, other):
            found += [name] * all(once(*way).contradiction > _SURE for way in ways)
    return found


def _nearest(own: Sequence[Claim], others: Mapping[str, str]) -> list[tuple[str, Claim, Claim]]:
    """Among notes, the two sentences that are nearest in meaning, if they are related at all."""
    notes = {name: each for name, text in others.items() if 0 < len(each := claims(text)) <= _NOTE}
    if not (notes and 0 < len(own) <= _NOTE):
        return []
    pairs, rows = [], minilm().embed([claim.text for claim in own])
    for name, theirs in notes.items():
        cosines = rows @ minilm().embed([claim.text for claim in theirs]).T
        one, other = divmod(int(cosines.argmax()), len(theirs))
        pairs.append((float(cosines.max()), (name, own[one], theirs[other])))
    best = heapq.nlargest(1, pairs, key=lambda each: each[0])
    return [pair for cosine, pair in best if cosine >= _RELATED]


def _are_reframed(one: Claim, other: Claim) -> bool:
    """Whether they are built differently, with no sign of two subjects."""
    if not (one.without(other) and other.without(one)):
        return False  # one says nothing that the other lacks
    first, second = sorted(spelling(claim.text) for claim in (one, other))
    if SequenceMatcher(None, first, second, autojunk=False).ratio() >= _SAME_FRAME:
        return False
    strangers = [
        [term for term in claim.terms if term.kind == NAME and term.stem not in rival.context]
        for claim, rival in ((one, other), (other, one))
    ]
    sides = list(zip((one, other), strangers, strict=True))
    ours, theirs = _qualifiers(one), _qualifiers(other)
    return not (
        any(_ONE_OF_MANY.search(claim.text) for claim in (one, other))
        or any(_OWNER.search(claim.said(term)) for claim, names in sides for term in names)
        or all(claim.terms[:1] == names[:1] != [] for claim, names in sides)
        # As in "the office lease" and "the warehouse lease".
        or any(
            ours[w] not in other.words and theirs[w] not in one.words for w in ours.keys() & theirs
        )
    )


def _qualifiers(claim: Claim) -> dict[str, str]:
    """For each word, the one straight before it."""
    words = (term for term in claim.terms if term.kind in (WORD, NAME))
    return {word.stem: first.stem for first, word in pairwise(words) if word.start - first.end <= 1}


def _alike(own: Sequence[Claim], others: Mapping[str, str]) -> list[tuple[str, Claim, Claim]]:
    """The pairs of sentences that have most of their words in common, best first."""
    holders = defaultdict(list)
    for claim in own:
        for word in claim.words:
            holders[word].append(claim)
    pairs = (
        (count / len(one.words | other.words), (name, one, other))
        for name, text in others.items()
        for other in claims(text)
        for one, count in Counter(c for w in other.words for c in holders[w]).most_common(_ASKED)
    )
    return [pair for _, pair in heapq.nlargest(_READ, pairs, key=lambda each: each[0])]


def _disagree(question: Question, infer: Infer) -> bool:
    def both_ways(pair: tuple[str, str]) -> Iterator[Inference]:
        return (infer(*way) for way in (pair, pair[::-1]))

    def follows() -> bool:
        return any(each.entailment > _LIKELY for each in both_ways(question.reconciled))

    # The model cannot tell two similar links or codes apart, and has no need to.
    is_spelt_out = bool(question.figures & {LINK, CODE})
    heard = all(each.contradiction > _LIKELY for each in both_ways(question.said))
    return (
        (heard or is_spelt_out)
        and all(each.contradiction < _LIKELY for each in both_ways(question.reconciled))
        # Two figures of one unit are rivals on their face. Other words may merely be unrelated.
        and ((heard and bool(question.figures)) or follows())
    )


def _question(one: Claim, other: Claim, by_meaning: bool) -> Question | None:
    """What to ask about two sentences, if they may give two values for one thing."""
    one, other = sorted((one, other), key=lambda claim: claim.text)  # whichever was written first
    ours, theirs = one.without(other), other.without(one)
    kinds = {x.kind for x in ours for y in theirs if _are_rivals(x, y)}
    figures, said = kinds - {WORD, NAME}, (one.text, other.text)
    if not figures and one.denies != other.denies:
        value, rival, reconciled = [], [], (one.affirmed, other.affirmed)
    else:
        if not figures and any(map(_ONE_OF_MANY.search, said)):
            return None
        wanted = figures or kinds & {NAME} or (kinds if all(map(_COPULA.search, said)) else None)
        if not wanted:
            return None
        value, rival = _value(one, ours, wanted), _value(other, theirs, wanted)
        if _is_subject(one, value, ours) and _is_subject(other, rival, theirs):
            return None
        given = one.text[value[0].start : value[-1].end]
        reconciled = one.text, other.text[: rival[0].start] + given + other.text[rival[-1].end :]
    ours, theirs = _rest(one, value), _rest(other, rival)
    if _names_stranger(one, ours, other) or _names_stranger(other, theirs, one):
        return None
    if _share_words(one, ours, other, theirs) or (by_meaning and _are_close(said)):
        return Question(said, reconciled, figures)
    return None


def _are_close(sentences: tuple[str, str]) -> bool:
    one, other = minilm().embed(sentences)
    return bool(one @ other >= _CLOSE)


def _share_words(one: Claim, ours: list[Term], other: Claim, theirs: list[Term]) -> bool:
    """Of those that each has beside its value: enough, and the first of at least one."""
    if not (ours and theirs):
        return False
    shared = [
        [t.stem in claim.words for t in rest] for rest, claim in ((ours, other), (theirs, one))
    ]
    parts = sorted(sum(each) / len(each) for each in shared)
    enough = all(part >= least for part, least in zip(parts, _SHARED, strict=True))
    return enough and any(each[0] for each in shared)


def _names_stranger(claim: Claim, rest: list[Term], other: Claim) -> bool:
    """Whether it is about an owner, or stands for a pronoun, that the other's text never names."""
    unknown = [term for term in rest if term.stem not in other.context]
    if any(_OWNER.search(claim.said(term)) for term in unknown):
        return True
    subject = list(takewhile(lambda term: term.stem not in other.words, rest))
    return bool(_PRONOUN.match(other.text)) and any(term in unknown for term in subject)


def _are_rivals(one: Term, other: Term) -> bool:
    """Whether they could be two values of one thing."""
    if one.kind != other.kind or one.kind == DENIAL:
        return False
    if one.kind != NUMBER or one.unit == other.unit:
        return True
    units = {one.unit, other.unit}
    apart = units & {"span", "share"} or ("money" in units and None not in units)
    return not apart and abs(len(one.stem) - len(other.stem)) <= 1


def _value(claim: Claim, own: Sequence[Term], kinds: set[str]) -> list[Term]:
    """The last run of its own terms with one of these kinds, such as a whole address."""
    runs: list[list[Term]] = []
    for term in (each for each in own if each.kind in (NAME, *kinds)):
        gap = claim.text[runs[-1][-1].end : term.start] if runs else None
        is_town = gap == " in " and term.kind == NAME and len(runs[-1]) > 1
        if is_town or (gap is not None and _JOINT.fullmatch(gap)):
            runs[-1].append(term)
        else:
            runs.append([term])
    return [run for run in runs if any(term.kind in kinds for term in run)][-1]


def _is_subject(claim: Claim, value: Sequence[Term], own: Sequence[Term]) -> bool:
    """As in "Order 7731 ships to Bergen", or "The flight to Accra leaves at 9:00"."""
    before, after = claim.text[: value[0].start], claim.text[value[-1].end :]
    if value[0].kind not in (NAME, CODE, NUMBER, WORD) or value[0].unit or _COPULA.search(before):
        return False
    later = [term for term in claim.terms if term.start >= value[-1].end and term not in own]
    place = claim.terms.index(value[0])
    opens = place == 0 or (place == 1 and value[0].start - claim.terms[0].end <= 2)
    return bool(_COPULA.search(after) or (later and opens) or any(t.kind != WORD for t in later))


def _rest(claim: Claim, value: Sequence[Term]) -> list[Term]:
    return [term for term in claim.terms if term.kind in (WORD, NAME) and term not in value]
