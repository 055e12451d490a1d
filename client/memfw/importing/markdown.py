"""Markdown, a line at a time: each bullet, paragraph, code block and table row is a memory."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice, repeat

from memfw.importing.rows import MAX_LINE, Dialect, Line, Lines, Refusal, Row, Rows, folded
from memfw_pl.ledger.encoding import Json

_HEADING = re.compile(r" {0,3}(#{1,6})(?:\s+|$)(.*)")
_UNDERLINE = re.compile(r" {0,3}(=+|-{2,})")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,}")
_BULLET = re.compile(r"( *)(?:[-*+•]|\d{1,9}[.)])(?:\s+|$)(.*)")
_FENCE = re.compile(r" *(`{3,}(?=[^`]*$)|~{3,})")
_DASHES = re.compile(r":?-+:?")
_SETTING = re.compile(r"(\w[\w -]*):(?:\s+(.*))?")

_FILE_WIDE = ("source", "trust", "namespace", "session", "at")
_MAX_FRONT = 200  # lines
_MAX_PARENTS = 4
_MAX_CONTEXT = 300  # characters of a heading or a parent bullet, which many memories repeat


def read(lines: Lines, dialect: Dialect) -> Rows:
    shared, notes, lines = _front_matter(lines)
    for block in chain(notes, _Blocks().read(lines)):
        if isinstance(block, Refusal):
            yield block
        else:
            yield Row(block[0], shared | {dialect.text_column: block[1]})


def _front_matter(lines: Lines) -> tuple[Json, list[Line], Lines]:
    """The arguments that it gives every memory, its other lines as one text, and the body."""
    lines = dropwhile(lambda line: not line[1].strip(), lines)
    head = list(islice(lines, _MAX_FRONT))
    texts = [line[1].rstrip() for line in head]
    if texts[:1] == ["---"] and "---" in texts[1:]:
        end = texts.index("---", 1)
        inside = list(filter(None, texts[1:end]))
        is_whole = not any(isinstance(line, Refusal) for line in head[:end])
        if is_whole and inside and _SETTING.fullmatch(inside[0]):
            shared, others = {}, []
            for text in inside:
                setting = _SETTING.fullmatch(text)
                if setting and setting[2] and folded(setting[1]) in _FILE_WIDE:
                    shared[setting[1]] = setting[2].strip("\"'")
                else:
                    others.append(text)
            notes = [(head[0][0], "\n".join(others))] if others else []
            return shared, notes, chain(head[end + 1 :], lines)
    return {}, [], chain(head, lines)


class _Blocks:
    """Gathers lines into blocks, and puts before each the headings and bullets that it is under."""

    def __init__(self) -> None:
        self._headings: dict[int, str] = {}  # by level
        self._bullets: dict[int, str] = {}  # by indent
        self._bare: Line | None = None  # a heading with nothing under it so far
        self._columns: list[str] = []
        self._fence = ""
        self._held: list[str] = []
        self._start = self._size = 0
        self._indent: int | None = None  # of the held lines, if they are a bullet

    def read(self, lines: Lines) -> Lines:
        for line in lines:
            if isinstance(line, Refusal):
                yield from self._flush()
                yield line
                continue
            step = self._code if self._fence else self._prose
            yield from step(line[0], line[1].rstrip())
            if self._size > MAX_LINE:
                yield from self._flush()
        yield from self._flush()
        yield from self._heading(0, 0, "")

    def _code(self, number: int, line: str) -> Iterator[Line]:
        self._hold(number, line)
        if line.lstrip().startswith(self._fence) and not line.lstrip().strip(self._fence[0]):
            self._fence = ""
            yield from self._flush()

    def _prose(self, number: int, line: str) -> Iterator[Line]:
        text = line.lstrip()
        line = line[: len(line) - len(text)].expandtabs(4) + text
        in_paragraph = self._held and self._indent is None
        self._columns = self._columns if "|" in text else []
        if in_paragraph and _UNDERLINE.fullmatch(line):
            title, self._held = " ".join(self._held), []
            yield from self._heading(self._start, 1 if "=" in text else 2, title)
        elif not text or _RULE.fullmatch(line):
            yield from self._flush()
        elif heading := _HEADING.fullmatch(line):
            yield from self._flush()
            unclosed = heading[2].rstrip("#")
            title = unclosed.rstrip() if unclosed.endswith(" ") else heading[2]
            yield from self._heading(number, len(heading[1]), title)
        elif self._columns:
            pairs = zip(chain(self._columns, repeat("")), _cells(text), strict=False)
            cells = [f"{_brief(name)}: {cell}" if name else cell for name, cell in pairs if cell]
            self._hold(number, "; ".join(cells))
            yield from self._flush()
        elif in_paragraph and "|" in text and all(map(_DASHES.fullmatch, _cells(text))):
            self._columns = _cells(self._held.pop())
            yield from self._flush()
        elif bullet := _BULLET.fullmatch(line):
            yield from self._flush()
            self._indent = len(bullet[1])
            self._bullets = _above(self._bullets, self._indent)
            self._hold(number, bullet[2])
        else:
            if fence := _FENCE.match(line):
                yield from self._flush()
                self._fence = fence[1]
            if not self._held:
                self._bullets = _above(self._bullets, len(line) - len(text))
            self._hold(number, text)

    def _heading(self, number: int, level: int, title: str) -> Iterator[Line]:
        if self._bare and level <= max(self._headings):
            yield self._bare
        self._headings, self._bullets, self._bare = _above(self._headings, level), {}, None
        if title:
            whole = number, self._placed(title)
            self._headings[level] = _brief(title)
            if len(title) > _MAX_CONTEXT:
                yield whole
            else:
                self._bare = whole

    def _hold(self, number: int, text: str) -> None:
        if not self._held:
            self._start, self._size = number, 0
        self._held.append(text)
        self._size += len(text) + 1

    def _flush(self) -> Iterator[Line]:
        if text := "\n".join(self._held).strip():
            yield self._start, self._placed(text)
            self._bare = None
            if self._indent is not None:
                self._bullets[self._indent] = _brief(text)
        self._held, self._size, self._indent = [], 0, None

    def _placed(self, text: str) -> str:
        context = " > ".join(
            [*self._headings.values(), *list(self._bullets.values())[-_MAX_PARENTS:]]
        )
        gap = "\n" if text.startswith(("```", "~~~")) else " "
        return f"{context}:{gap}{text}" if context else text


def _above(context: dict[int, str], depth: int) -> dict[int, str]:
    return {own: text for own, text in context.items() if own < depth}


def _brief(text: str) -> str:
    text = " ".join(text[: _MAX_CONTEXT + 1].split()).removesuffix(":")
    return text if len(text) <= _MAX_CONTEXT else text[: _MAX_CONTEXT - 1] + "…"


def _cells(row: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", re.sub(r"^\||(?<!\\)\|$", "", row))
    return [cell.strip().replace("\\|", "|") for cell in cells]
