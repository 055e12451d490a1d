"""Finds files, and reads each with the reader for its kind."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import webencodings

from memfw.errors import InvalidInput
from memfw.importing import fields, jsonl, markdown, plain, tables
from memfw.importing.rows import MAX_DOCUMENT, MAX_LINE, Dialect, Exact, Refusal, Row, Rows, lines
from memfw_pl.ledger.encoding import Json

READERS = {
    "markdown": markdown.read,
    "text": plain.read,
    "lines": plain.read_lines,
    "json": jsonl.read,
    "jsonl": jsonl.read,
    "csv": tables.read,
}
_FORMATS = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".txt": "text",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
}


def find(paths: Iterable[Path]) -> Iterator[tuple[Path, str | None]]:
    """Each file in order of name, with the reason if it is to be passed over."""
    for path in paths:
        try:
            entries = sorted(path.iterdir())
        except OSError:  # a file, or what `read` will refuse with the reason
            yield path, None
            continue
        for entry in entries:
            if entry.name.startswith((".", "~$")):
                continue
            if entry.is_symlink():  # it could lead to any file of this account
                yield entry, "a link: name it to import it"
            elif entry.is_dir() or (entry.is_file() and entry.suffix.lower() in _FORMATS):
                yield from find([entry])
            else:
                yield entry, "not a known kind of file: name it, with --format"


def read(path: Path, dialect: Dialect) -> Rows:
    """Rows whose fields are arguments of `remember`. Raises if the file as a whole is unfit."""
    format = dialect.format or _FORMATS.get(path.suffix.lower())
    dated = _day_of(path) if format in ("markdown", "text", "lines") else {}
    try:
        with path.open("rb") as raw, _decoded(raw, dialect.encoding) as file:
            if format is None:
                raise InvalidInput(f"not a known kind of file: give --format {'|'.join(READERS)}")
            longest = MAX_DOCUMENT if format == "json" else MAX_LINE
            for row in READERS[format](lines(file, longest), dialect):
                if isinstance(row, Refusal | Exact):
                    yield row
                else:
                    yield from _writes(row, dated, dialect)
    except UnicodeError:
        raise InvalidInput(
            f"it is not {dialect.encoding} text: save it as UTF-8, or name its encoding, "
            "such as --encoding cp1252"
        ) from None
    except OSError as error:
        raise InvalidInput(error.strerror or str(error)) from None


def _decoded(raw: io.BufferedReader, encoding: str) -> io.TextIOWrapper:
    """A byte-order mark overrules `encoding`."""
    _, found = webencodings.decode(raw.peek(), webencodings.Encoding("", codecs.lookup(encoding)))
    return io.TextIOWrapper(raw, found.codec_info.name)


def _writes(row: Row, defaults: Json, dialect: Dialect) -> list[Row | Refusal]:
    try:
        return [Row(row.line, defaults | write) for write in fields.writes(row.fields, dialect)]
    except InvalidInput as invalid:
        return [Refusal(row.line, str(invalid))]


def _day_of(path: Path) -> Json:
    """A daily note is named for its day."""
    if named := re.match(r"\d{4}-\d\d-\d\d", path.name):
        with suppress(ValueError):
            return {"at": datetime.fromisoformat(named[0])}
    return {}
