"""Families with slots. They teach whose fact it is, and which number names a thing."""

import re
from pathlib import Path
from random import Random

from training.relation.examples import Family, parse

_TEXT = Path(__file__).with_name("forms.txt").read_text(encoding="utf-8")
_SLOT = re.compile(r"{([a-z]+)(\d?)}")
_VARIANTS = 6  # of one slot in a family


def _values(listed: str) -> list[str]:
    first, dots, last = listed.partition("..")
    return [*map(str, range(int(first), int(last) + 1))] if dots else listed.split("|")


VALUES = {slot: _values(listed) for slot, listed in re.findall(r"(?m)^(\w+) = (.*)", _TEXT)}


def filled(chance: Random) -> list[Family]:
    return [_fill(family, chance) for family in parse(_TEXT)]


def _fill(family: Family, chance: Random) -> Family:
    drawn = {slot: chance.sample(values, _VARIANTS) for slot, values in VALUES.items()}

    def fill(line: str) -> str:
        return _SLOT.sub(lambda slot: drawn[slot[1]][int(slot[2] or 1) - 1], line)

    later = [[*map(fill, lines)] for lines in family.later]
    return Family(family.name, fill(family.earlier), later)
