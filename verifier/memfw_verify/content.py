"""Checks an export's memory lines against the heads of their chains."""

from collections.abc import Iterable, Iterator
from typing import Any

from .chains import Memories
from .crypto import opens
from .encoding import Object, same
from .epistemic import QUARANTINED
from .report import PARTIAL, Failure, Problem, Report, require
from .shapes import (
    Shape,
    any_object,
    instant,
    integer,
    list_of,
    nullable,
    record,
    string,
    trust,
    uuid,
)

_FIELDS: dict[str, Shape] = {
    "text": string,
    "source": string,
    "trust": trust,
    "namespace": string,
    "session": nullable(string),
    "at": nullable(string),
    "metadata": string,
    "key": nullable(string),
    "derived_from": list_of(uuid),
    "filed": string,
}
# Each with the format that brought it.
_OPTIONAL: dict[str, tuple[int, Shape]] = {
    "expires": (2, instant),
    "utc_offset": (3, lambda minutes: integer(minutes) and 0 < abs(minutes) < 1440),
}
EMBEDDING = record(model=string, vectors=list_of(string))


def check_memories(
    lines: Iterable[Object], memories: Memories, allow_partial: bool, report: Report
) -> Iterator[tuple[str, Object]]:
    """Yields each sound content with its memory's id, and reports the other lines."""
    rows, listed = memories.rows, bytearray(len(memories.rows))
    for line in lines:
        memory = line["id"]
        try:
            awaited = memory in rows and not listed[rows[memory]]
            require(awaited, "state_mismatch", "not in the ledger, or listed twice")
            listed[rows[memory]] = True
            report.withheld += _check(line, memories, allow_partial)
            if line["content"]:
                yield memory, line["content"]
        except Failure as failure:
            named = memory if uuid(memory) else None
            report.add(Problem(failure.problem.reason, None, named, failure.problem.detail))
    for memory, row in rows.items():
        if not listed[row]:
            report.add(Problem("state_mismatch", None, memory, "the memory has no line"))


def _check(line: Object, memories: Memories, allow_partial: bool) -> bool:
    """Check one line, and return whether it passes only as withheld."""
    state, label = memories.provenance[line["id"]].state, memories.label(line["id"])
    salt, content, exemplars = line["salt"], line["content"], line["exemplars"]
    empty = [salt, content, line["embedding"], exemplars] == [None] * 4

    # 1. The live row is what the heads say.
    row = {key: state[key] for key in ("trust", "weight", "sum", "life")} | {"label": label}
    require(same(line["state"], row), "state_mismatch", "the live row differs from the ledger")

    # 2. Erasure left nothing behind.
    if state["life"] == "erased":
        require(empty, "not_erased", "the memory was erased, yet its data remains")
        return False

    # 3. Only quarantined content is withheld, and the flag carries nothing past the checks below.
    if line["withheld"]:
        require(label in QUARANTINED, "content_missing", "withheld, but not quarantined")
        require(allow_partial, "content_missing", f"withheld: {PARTIAL}")
        require(empty, "content_mismatch", "withheld, yet the line holds data")
        return True

    # 4. The content is there.
    require(content is not None, "content_missing", "the memory has no content")

    # 5. It opens its commitment.
    fields = _FIELDS | ({"replaces": uuid} if "line" in state else {})
    for name, (format, shape) in _OPTIONAL.items():
        is_allowed = memories.rows[line["id"]] >= memories.before_format[format]
        if is_allowed and any_object(content) and name in content:
            fields[name] = shape
    intact = record(**fields)(content) and opens(state["content"], "content", salt, content)
    require(intact, "content_mismatch", "the content does not open its commitment")

    # 6. So do the embedding and the last review's exemplars.
    intact = _opens_vectors(state["embedding"], salt, line["embedding"])
    require(intact, "embedding_mismatch", "the embedding does not open its commitment")
    intact = _opens_vectors(memories.exemplars.get(line["id"]), salt, exemplars)
    require(intact, "embedding_mismatch", "the exemplars are not the last review's")
    return False


def _opens_vectors(commitment: str | None, salt: Any, value: Any) -> bool:
    if commitment is None:
        return value is None
    return EMBEDDING(value) and opens(commitment, "embedding", salt, value)
