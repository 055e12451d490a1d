"""JSON Lines: an object, or a bare string, on each line. Indented JSON gives the same rows."""

import json
import re
from itertools import chain, pairwise

from memfw.errors import InvalidInput
from memfw.importing import export, mem0
from memfw.importing.rows import MAX_DOCUMENT, Dialect, Line, Lines, Refusal, Row, Rows

_SPACE = re.compile(r"\s*")
_OPENS_LIST = re.compile(r'\[|\{\s*"(results|memories)"\s*:\s*\[')


def read(lines: Lines, dialect: Dialect) -> Rows:
    rows = _values(lines, dialect)
    for row in rows:
        yield from export.read(rows) if export.is_header(row) else [row]


def _values(lines: Lines, dialect: Dialect) -> Rows:
    filled = (line for line in lines if isinstance(line, Refusal) or line[1].strip())
    for line, following in pairwise(chain(filled, [(0, "")])):
        if isinstance(line, Refusal):
            yield line
            continue
        number, text = line[0], line[1].strip()
        try:
            yield from _rows(number, json.loads(text), dialect)
        except (ValueError, RecursionError) as error:
            is_open = isinstance(error, json.JSONDecodeError) and error.pos == len(text)
            if is_open and _continues(text, following):
                yield from _indented(chain([line, following], filled), dialect)
                return
            cause = getattr(error, "msg", error)
            yield Refusal(number, f"not JSON ({cause}): give one object a line")


def _continues(opening: str, following: Line | Refusal) -> bool:
    """Not if a row was cut short and the next one starts."""
    return bool(_OPENS_LIST.match(opening)) or following[1][:1] not in ("", "{", "[")


def _indented(lines: Lines, dialect: Dialect) -> Rows:
    """All or nothing, since a line of broken JSON can look like a row."""
    numbers, texts, size = [], [], 0
    for line in lines:
        if isinstance(line, Refusal) or (size := size + len(line[1])) > MAX_DOCUMENT:
            raise InvalidInput("it is too long for indented JSON: give one object a line")
        numbers.append(line[0])
        texts.append(line[1])
    text, start, place = "\n".join(texts).strip(), 0, 0
    while start < len(text):
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            number = numbers[getattr(error, "lineno", place + 1) - 1]
            cause = getattr(error, "msg", error)
            raise InvalidInput(f"its JSON breaks at line {number} ({cause})") from None
        yield from _rows(numbers[place], value, dialect)
        end = next(_SPACE.finditer(text, end)).end()
        start, place = end, place + text.count("\n", start, end)


def _rows(number: int, value: object, dialect: Dialect) -> Rows:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            yield Row(number, {dialect.text_column: item})
        elif not isinstance(item, dict):
            yield Refusal(number, "not a JSON object: give one object a line")
        elif (memories := mem0.listed(item, dialect.text_column)) is not None:
            yield from _rows(number, memories, dialect)
        else:
            yield Row(number, mem0.mapped(item, dialect.text_column))
