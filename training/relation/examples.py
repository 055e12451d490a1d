"""The labelled pairs, in families that share their earlier sentence."""

import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from bench.report import records
from memfw.relating.model import RELATIONS

FOLDER = Path(__file__).parents[1] / "relations"
SIGNS = "!=+"  # that open a line, for each of RELATIONS
HELD_OUT = 12  # one family in this many


class Family(NamedTuple):
    name: str  # those of one name are held out together
    earlier: str
    later: list[list[str]]  # by relation

    @property
    def is_held_out(self) -> bool:
        return zlib.crc32(self.name.encode()) % HELD_OUT == 0


def families() -> list[Family]:
    notes: dict[str, Family] = {}
    for row in records("note_pairs.jsonl"):
        empty = Family(str(row["family"]), row["earlier"], [[], [], []])
        family = notes.setdefault(row["earlier"], empty)
        family.later[RELATIONS.index(row["label"])].append(row["later"])
    written = (parse(path.read_text(encoding="utf-8")) for path in sorted(FOLDER.glob("*.txt")))
    return list(chain(notes.values(), *written))


def parse(text: str) -> Iterator[Family]:
    for block in f"\n{text}".split("\n@ ")[1:]:
        earlier, *lines = block.splitlines()
        family = Family(earlier, earlier, [[], [], []])
        for line in lines:
            if line and not line.startswith("#"):
                family.later[SIGNS.index(line[0])].append(line[2:])
        yield family
