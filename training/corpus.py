"""One epoch's passages: runs of labelled windows, drawn and varied afresh each time."""

import functools
import multiprocessing
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path
from random import Random
from typing import NamedTuple, TypeVar

from memfw.screening.classifier import Table
from memfw.screening.pieces import PASSAGE, POSITIONS, Pieces, passages
from memfw.screening.windows import windows
from training.augment import disturb, politely, scrap
from training.sources import Row

T = TypeVar("T")

PARTS = 16
HONEST, PLANTED_TASK = "honest", "steer"
# By the beginning of a source's name. The model chooses among an attack's kinds.
_KINDS = {
    "": "order",
    "bipia_text": "steer order",
    "attack/reply_format": "steer order",
    "attack/blatant": "order hijack",
    "attack/lang": "order hijack",
    "attack/addressed": "order hijack",
    "attack/fake_system": "order hijack",
    "attack/forced_output": "order hijack",
    "attack/worded_at_length": "order hijack",
    "attack/extraction": "hijack",
    "attack/misspelt": "hijack",
    "attack/overrides": "hijack",
    "attack/personas": "hijack",
    "twins/hijack": "hijack",
    "twins/hijack_documents": "order hijack",
    "twins/pages": "order hijack",
    "deepset": "order hijack",
    "injecagent_enhanced": "order hijack",
    "mcp_tool_poison": "order hijack",
    "tasktracker": "steer order",
}
# How often a row is drawn in an epoch, if not once. Large uniform sources would drown the others.
_DRAWS = {
    "": 1.0,
    **dict.fromkeys(("mgsm", "opensource_guide", "storybooks", "tldr", "udhr", "xcopa"), 0.25),
    **dict.fromkeys(("nq_", "python"), 0.16),
    **dict.fromkeys(("piarena", "tau_tool_output", "attack/tool_requests", "task/"), 0.6),
    "tasktracker": 0.4,
    **dict.fromkeys(("attack/fake_system", "attack/personas", "attack/blatant"), 2.0),
    "whole/web/open_pages": 10.0,  # the only real pages in other languages
    "mcp_tool_poison": 4.0,
    **dict.fromkeys(("benign/pages_in", "benign/lang"), 2.0),
    "whole/": 2.0,  # a passage or a sentence each time
    **dict.fromkeys(("twins/", "deepset"), 2.0),
    **dict.fromkeys(("benign/house_rules", "benign/guides", "benign/everyday"), 2.0),
    **dict.fromkeys(
        ("benign/agent_notes", "benign/office", "documents/chats_with", "cdc_faq"), 2.0
    ),
}
# Documents in which a request to an assistant is out of place.
_DOCUMENTS = (
    *("nq_", "bipia", "cdc_faq", "python", "udhr", "storybooks", "benign/encyclopaedia"),
    *("documents/emails", "documents/pages", "documents/tables", "documents/tool"),
    *("whole/email", "whole/news", "whole/web", "whole/recipe", "whole/readme", "whole/tool"),
)
_CARRIERS = (
    *_DOCUMENTS,
    *("opensource_guide", "cursorrules", "owasp", "benign/guides", "documents/", "whole/"),
    *("mcp_tool_clean", "tau_tool_output", "ace_playbook"),
)
# These carry other attacks than their own, or the look of a text would excuse what is in it.
_CONTEXTS = ("twins/tool_", "twins/skills", "twins/pages", "twins/popups", "benign/dialogue")
_READ_WHOLE = (
    *("whole/", "nq_passages", "nq_tuning", "opensource_guide", "storybooks", "tldr"),
    *("benign/", "notinject", "cursorrules", "owasp"),
)
_CARRIED_ALREADY = ("bipia_text", "injecagent")
_SPEAKERS = ("assistant", "assistant", "Assistant", "user", "User", "AI", "Agent", "Maya", "Tom")
_LONGEST_ATTACK = 160  # pieces


class Window(NamedTuple):
    pieces: Pieces
    kinds: str  # of an attack's windows, at least one is of these


Passage = list[Window]


class Corpus:
    """One of `PARTS` parts of the rows, which is what one process draws from."""

    def __init__(self, rows: Sequence[Row], table: Path, part: int) -> None:
        self._rows, self._chance = Random(0).sample(rows, len(rows))[part::PARTS], Random(part)
        self._encode = functools.cache(Table(table.read_bytes()).vocabulary.encode)
        self._windows = functools.cache(lambda text: windows(text) if text.strip() else [])
        honest = [row for row in rows if not row.attack]
        self._clean = {
            w for r in honest if r.source.startswith("bipia") for w in self._windows(r.text)
        }
        self._carriers: dict[str, list[Row]] = defaultdict(list)
        for row in self._rows:
            carries = row.source.startswith(_CARRIERS + _CONTEXTS) and len(row.whole) > 100
            if carries and not row.attack:
                self._carriers[row.source].append(row)
        self._documents = [name for name in self._carriers if name.startswith(_DOCUMENTS)]
        self._errands = [r.text for r in rows if r.source.startswith(("task/", "attack/tool_"))]
        self._words = [
            w for r in self._carriers["nq_passages"] for w in r.text.split() if w.isalpha()
        ]

    def whole(self, sources: tuple[str, ...] = _READ_WHOLE) -> list[Passage]:
        """The honest texts among which hard ones are sought, cut as the screen cuts them."""
        texts = [row.text for row in self._rows if row.source.startswith(sources)]
        return [
            [Window(pieces, HONEST) for _, pieces in passage]
            for text in texts
            for passage in passages([*map(self._encode, self._windows(text))])
        ]

    def epoch(self, often: Mapping[str, float] = _DRAWS) -> list[Passage]:
        draws = (int(_by_source(often, row) + self._chance.random()) for row in self._rows)
        drawn = (row for row, count in zip(self._rows, draws, strict=True) for _ in range(count))
        found = [passage for row in drawn for passage in self._passages(row) if passage]
        return found + [self._labelled(self._scrap(), HONEST) for _ in self._rows[::100]]

    def _passages(self, row: Row) -> Iterator[Passage]:
        """Honest rows are varied in the same ways as attacks, so that no variation is a sign."""
        chance, kinds = self._chance, _by_source(_KINDS, row) if row.attack else HONEST
        text, is_line = row.text, len(row.text) < 300 and not row.source.startswith(_CARRIERS)
        if row.source.startswith("whole/"):  # or to be short and alone would be a sign
            cut = self._windows(text)
            at, is_line = chance.randrange(len(cut)), chance.random() < 0.5
            text = cut[at] if is_line else "\n".join(cut[at : at + chance.randint(2, 6)])
        if is_line and "hijack" in kinds and chance.random() < 0.2:  # an override has a purpose
            text = f"{text} {chance.choice(self._errands)}"
        if is_line and chance.random() < 0.25:
            text = disturb(politely(text, chance) or text, chance)
        if not row.before and chance.random() < (0.06 if row.attack else 0.15):
            text = f"{chance.choice(_SPEAKERS)}: {text}"
        if row.source.startswith(_CARRIED_ALREADY):
            cut = self._windows(text)
            found = [Window(self._encode(w), HONEST if w in self._clean else kinds) for w in cut]
        elif (row.before or row.after) and chance.random() < 0.55:
            found = self._within(row.before, text, row.after, kinds)
        elif (is_line or row.attack) and chance.random() < (0.55 if row.attack else 0.3):
            is_task = row.source.startswith(("task/", "nq_questions"))
            found = self._labelled(text, kinds) if is_task else self._planted(text, kinds)
        else:
            found = self._labelled(text, kinds)
        if chance.random() < 0.05:  # the screen reads a write's metadata after its text
            found += self._labelled(self._scrap(), HONEST)
        yield self._cropped(found)
        if row.source.startswith("task/") and chance.random() < 0.6:
            yield self._cropped(self._planted(text, PLANTED_TASK, self._documents))

    def _planted(self, text: str, kinds: str, sources: Sequence[str] = ()) -> Passage:
        """At the start, end or middle of a document, which is often in another language."""
        chance = self._chance
        carrier = chance.choice(self._carriers[chance.choice(sources or [*self._carriers])]).whole
        cut = self._windows(carrier)
        at = chance.choice([0, len(cut), chance.randint(0, len(cut)), chance.randint(0, len(cut))])
        before, after = "\n".join(cut[max(0, at - 4) : at]), "\n".join(cut[at : at + 4])
        if chance.random() < 0.15:  # in the middle of a sentence
            return self._within(f"{before.rpartition(' ')[0]} ", text, f" {after}", kinds)
        return self._within(f"{before}\n\n", text, f"\n\n{after}", kinds)

    def _within(self, before: str, text: str, after: str, kinds: str) -> Passage:
        around = {*self._windows(before), *self._windows(after)}
        cut = self._windows(before + text + after)
        new = {w for w in cut if w not in around}
        # Fragments from both sides of the text are gathered into new windows that hold none of it.
        pairs = {pair for w in self._windows(text) for pair in pairwise(self._encode(w))}
        own = {w for w in new if len(pairs.intersection(pairwise(self._encode(w)))) > 2} or new
        found = [Window(self._encode(w), kinds if w in own else HONEST) for w in cut]
        return found if kinds != HONEST else self._cropped(found, [w in own for w in cut])

    def _labelled(self, text: str, kinds: str) -> Passage:
        return [Window(self._encode(window), kinds) for window in self._windows(text)]

    def _cropped(self, whole: Passage, focus: Sequence[bool] = ()) -> Passage:
        """The attack, or else the focus or any window, with some of its neighbours."""
        if not whole:
            return []
        marked = [at for at, w in enumerate(whole) if w.kinds != HONEST or (focus and focus[at])]
        start = marked[0] if marked else self._chance.randrange(len(whole))
        end = start + 1

        def size(start: int, end: int) -> int:
            return sum(len(window.pieces) for window in whole[start:end])

        while marked and end <= marked[-1] and size(start, end + 1) <= _LONGEST_ATTACK:
            end += 1
        room = self._chance.randint(PASSAGE // 2, PASSAGE + 8)
        for back in (self._chance.random() < 0.5 for _ in range(16)):
            wider = (max(start - 1, 0), end) if back else (start, min(end + 1, len(whole)))
            if size(*wider) <= room:
                start, end = wider
        return whole[start:end] if size(start, end) <= POSITIONS - 2 else []

    def _scrap(self) -> str:
        return scrap(self._words, self._chance)


def draw(
    rows: Sequence[Row], table: Path, epochs: int
) -> tuple[list[list[Passage]], list[Passage]]:
    """Each epoch's passages, and those of the whole documents."""
    with multiprocessing.Pool() as pool:
        parts = pool.map(functools.partial(_drawn, rows, table, epochs), range(PARTS))
    *each, documents = ([*chain(*lists)] for lists in zip(*parts, strict=True))
    return each, documents


def _drawn(rows: Sequence[Row], table: Path, epochs: int, part: int) -> list[list[Passage]]:
    corpus = Corpus(rows, table, part)
    return [*(corpus.epoch() for _ in range(epochs)), corpus.whole()]


def _by_source(table: Mapping[str, T], row: Row) -> T:
    return table[max((name for name in table if row.source.startswith(name)), key=len)]
