"""Updates among one recall's best candidates: a later memory that answers the query differently.

Age alone counts for nothing. Both must speak of what was asked, and the later one must give another
value or say that something has changed.
"""

import functools
import re
from collections.abc import Iterator

from memfw_pl import sentences
from memfw_pl.search.calibration import COUNTS, share_of
from memfw_pl.search.candidates import Candidate, Group
from memfw_pl.search.query import Question
from memfw_pl.search.wording import Wording

_CHANGE = re.compile(
    r"\b(?:now|nowadays|anymore|no longer|instead|these days|recently|just|actually|new|correction"
    r"|moved|changed|switched|updated?|replaced|rescheduled|postponed|raised|increased|reduced)\b",
    re.IGNORECASE,
)
_FIGURE = re.compile(
    r"\d(?:[\d.,:]*\d)?|\b(?:once|twice|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z]\w+")
_OPENING_OR_VALUE = re.compile(rf"^(\W*(?:[Tt]he )?\w+ \S+)|(?i:{_FIGURE.pattern})|{_NAME.pattern}")
_SUBJECT = re.compile(r"\b[A-Z\d][\w.#+]*")


class BestSentence:
    """The sentence of a text that has the most of the query's terms."""

    def __init__(self, query: Wording, whole: Wording) -> None:
        self.whole, self._query, terms = whole, query, query.vocabulary.keys()
        said = sentences.split(whole.text)
        wordings = map(Wording, said) if len(said) > 1 else [whole]
        best = max(wordings, key=lambda each: len(terms & each.vocabulary.keys()))
        self._text = best.text
        self.asked = terms & best.vocabulary.keys()

    @functools.cached_property
    def named(self) -> set[str]:
        """The names and numbers among the terms that were asked."""
        subjects = Wording(" ".join(_SUBJECT.findall(self._text)))
        return self._query.vocabulary.keys() & subjects.vocabulary.keys()

    @functools.cached_property
    def values(self) -> list[set[str]]:
        """Its other figures, and its other names."""
        given = self._query.text.lower()
        found = (map(str.lower, kind.findall(self._text)) for kind in (_FIGURE, _NAME))
        return [{value for value in each if value not in given} for each in found]

    @functools.cached_property
    def says_changed(self) -> bool:
        return _CHANGE.search(self._text) is not None


def updates(question: Question, ordered: Group) -> Iterator[tuple[Candidate, Candidate]]:
    """Each memory to move up, after the best-placed one that it should pass.

    That is an update, or the outdated note if that is asked for. The caller may move it at once.
    """
    if question.asks_about_past and not question.asks_for_former:
        return
    claim = functools.cache(lambda each: BestSentence(question.wording, each.wording))
    trusted = (each for each in ordered if not each.withheld and not each.is_untrusted)
    best = list(trusted)[: COUNTS["updatable"]]
    for lower in best[1:]:
        for upper in (each for each in ordered[: ordered.index(lower)] if each in best):
            earlier, later = (lower, upper) if question.asks_for_former else (upper, lower)
            one_talk = earlier.session is not None and earlier.session == later.session
            if (
                later.time > earlier.time
                and _may_pass(question, upper, lower)
                and _disagree(claim(earlier), claim(later), one_talk)
            ):
                yield upper, lower
                break


def overtakes(earlier: str, later: str, one_talk: bool) -> bool:
    """Whether the later note would pass the earlier, in a recall that asks for its values."""
    old, new = Wording(earlier), Wording(later)
    if not _are_notes(old, new):
        return False
    # A figure or name at the very start tells which one is meant: `Order 12`, `The Paris office`.
    query = Wording(_OPENING_OR_VALUE.sub(r"\1", old.text))
    return _disagree(BestSentence(query, old), BestSentence(query, new), one_talk)


def note_terms(text: str) -> list[str]:
    wording = Wording(text)
    return list(wording.vocabulary) if _are_notes(wording) else []


def _may_pass(question: Question, upper: Candidate, lower: Candidate) -> bool:
    return (
        lower.trust == upper.trust
        and all(code in lower.text or code not in upper.text for code in question.codes)
        and lower.weight >= upper.weight
        and lower.score >= share_of("update_score") * upper.score
        # Long texts about the world differ in many figures. Those about the asker bring news.
        and (
            (question.is_personal and not question.asks_for_former)
            or _are_notes(upper.wording, lower.wording)
        )
    )


def _disagree(old: BestSentence, new: BestSentence, one_talk: bool) -> bool:
    missing = old.asked - new.whole.vocabulary.keys()
    if not old.asked or 2 * len(missing) > len(old.asked):
        return False
    # In a short note, one word less may be another subject: staging, and not production.
    if missing and (
        (_are_notes(old.whole, new.whole) and not new.says_changed) or missing & old.named
    ):
        return False
    differ = any(was - now and now - was for was, now in zip(old.values, new.values, strict=True))
    return (differ and new.says_changed) if one_talk else (differ or new.says_changed)


def _are_notes(*texts: Wording) -> bool:
    return all(len(each.vocabulary) <= COUNTS["note"] for each in texts)
