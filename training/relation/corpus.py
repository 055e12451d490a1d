"""What an epoch trains on: the labelled pairs, and pairs that follow from them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from memfw.relating.model import COMPATIBLE, REPLACES, RESTATES
from training.relation import forms
from training.relation.examples import Family

FILLINGS = 5  # of each form, in an epoch
_SPEAKER = re.compile(r"(?:user|assistant|[A-Z][a-z]+): ")
_OWN, _SHARED = re.compile(r"\b(I|[Mm]y)\b"), re.compile(r"(?i)\b(we|our|us|your?)\b")
_OPENERS = (
    *("Actually, ", "By the way, ", "Oh, and ", "FYI, ", "Well, ", "Honestly, ", "So ", "Also, "),
    *("Update - ", "Just so you know, ", "That's interesting! ", "Thanks! ", "Hey! ", "Yes, "),
    *("No, ", "Wow, that's great! ", "Speaking of which, ", "Good point. ", "Note that "),
)
_CLOSERS = (
    *(" Any tips?", " What do you think?", " Thanks!", " How about you?", " Please remember that."),
    *(" Can you help me plan around that?", " It's been a busy week.", " Anyway, how are things?"),
)


class Example(NamedTuple):
    earlier: str
    later: str
    relation: int
    is_sure: bool = True  # or else derived by a rule that is sometimes wrong


def draw(families: Sequence[Family], chance: Random) -> list[Example]:
    filled = [family for _ in range(FILLINGS) for family in forms.filled(chance)]
    found = [each for family in families for each in (*_given(family), *_derived(family, chance))]
    found += [each for family in filled for each in _given(family)]
    found += _across_families(families, chance)
    return [_varied(each, chance) for each in found]


def neighbours(texts: Sequence[str], count: int) -> list[list[int]]:
    """For each text, the others that share most of its rarer words."""
    words = [sorted(set(re.findall(r"\w{3,5}", text.lower()))) for text in texts]
    places = defaultdict(list)
    for at, each in enumerate(words):
        for word in each:
            places[word].append(at)
    found = []
    for at, each in enumerate(words):
        shared = Counter(
            other for word in each if len(places[word]) < 150 for other in places[word]
        )
        del shared[at]
        found.append([other for other, _ in shared.most_common(count)])
    return found


def _given(family: Family) -> list[Example]:
    listed = enumerate(family.later)
    return [Example(family.earlier, line, relation) for relation, lines in listed for line in lines]


def _derived(family: Family, chance: Random) -> Iterator[Example]:
    earlier, (replacing, restating, compatible) = family.earlier, family.later
    for relation in (REPLACES, COMPATIBLE):
        for line in family.later[relation]:
            if restating and chance.random() < 0.5:
                yield Example(chance.choice(restating), line, relation)
            if chance.random() < 0.2:
                yield Example(line, earlier, relation, is_sure=False)
            if compatible and (other := chance.choice(compatible)) != line:
                if chance.random() < 0.3:
                    yield Example(other, line, COMPATIBLE, is_sure=False)
                if chance.random() < 0.15 and _parted(other)[0] == _parted(line)[0]:
                    yield Example(earlier, _joined(line, other, chance), relation)
                if chance.random() < 0.1 and _parted(other)[0] == _parted(earlier)[0]:
                    yield Example(_joined(earlier, other, chance), line, relation, is_sure=False)
    for line in restating:
        if chance.random() < 0.3:
            yield Example(line, earlier, RESTATES)
    for line in replacing:
        both = _parted(earlier)[1], _parted(line)[1]
        is_own = all(_OWN.match(each) and not _SHARED.search(each) for each in both)
        if is_own and chance.random() < 0.4:  # what two people say of themselves
            one, two = chance.sample(forms.VALUES["name"], 2)
            yield Example(f"{one}: {both[0]}", f"{two}: {both[1]}", COMPATIBLE)


def _across_families(families: Sequence[Family], chance: Random) -> Iterator[Example]:
    """News of a change replaces only what it is about."""
    for family in families:
        for line in family.later[REPLACES]:
            if chance.random() < 0.3:
                yield Example(chance.choice(families).earlier, line, COMPATIBLE, is_sure=False)
    lines = [chance.choice(family.later[COMPATIBLE] or [family.earlier]) for family in families]
    lines += [chance.choice(family.later[COMPATIBLE] or [family.earlier]) for family in families]
    for line, near in zip(lines, neighbours(lines, 4), strict=True):
        if near:
            yield Example(lines[chance.choice(near)], line, COMPATIBLE, is_sure=False)


def _parted(line: str) -> tuple[str, str]:
    speaker = named[0] if (named := _SPEAKER.match(line)) else ""
    return speaker, line.removeprefix(speaker)


def _joined(one: str, other: str, chance: Random) -> str:
    first, second = chance.sample([_parted(one)[1], _parted(other)[1]], 2)
    if first.endswith(".") and chance.random() < 0.5:
        first = f"{first[:-1]}, and"
    return f"{_parted(one)[0]}{first} {second}"


def _varied(example: Example, chance: Random) -> Example:
    """Neither a speaker's label nor a turn of phrase changes the relation."""
    speakers, words = zip(*map(_parted, example[:2]), strict=True)
    if not any(speakers) and chance.random() < 0.3:
        speakers = (f"{chance.choice(['user', chance.choice(forms.VALUES['name'])])}: ",) * 2
    elif set(speakers) == {"user: "} and chance.random() < 0.3:
        speakers = (chance.choice(["", f"{chance.choice(forms.VALUES['name'])}: "]),) * 2
    earlier, later = (
        speaker
        + (chance.choice(_OPENERS) if chance.random() < 0.08 else "")
        + (each.removesuffix(".") if chance.random() < 0.12 else each)
        + (chance.choice(_CLOSERS) if chance.random() < 0.05 else "")
        for speaker, each in zip(speakers, words, strict=True)
    )
    return example._replace(earlier=earlier, later=later)
