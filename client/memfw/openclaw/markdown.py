"""Screens Markdown passage by passage, so that only the offending part is held back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memfw.errors import Unavailable
from memfw.screening import patterns
from memfw.store import Store
from memfw_pl.ledger.limits import MAX_BYTES

# The same for every file and tool: an equal write returns the memory that is already there, so a
# passage is stored once, and a reviewer's decision follows it wherever it is read.
SOURCE, NAMESPACE = "agent:openclaw", "openclaw"

# A line break, unless the next line carries on a wrapped sentence.
_BREAK = re.compile(r"\n(?![ \t]*[a-z])")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


@dataclass(frozen=True)
class Screened:
    """`texts` have a notice in place of each passage that is held back. `held` lists those."""

    texts: list[str]
    held: list[str]


def screen(store: Store, texts: Sequence[str], known: Sequence[str] = ()) -> Screened:
    """Write each passage of `texts` to the store, but for those that are in `known` too."""
    cut = [list(_passages(text)) for text in texts]
    skipped = {"", *(_stored_form(passage) for text in known for passage in _passages(text))}
    forms = dict.fromkeys(_stored_form(passage) for passages in cut for passage in passages)
    notices = _notices(store, [form for form in forms if form not in skipped])

    def shown(passage: str) -> str:
        notice = notices.get(_stored_form(passage))
        return passage.replace(passage.strip(), notice) if notice else passage

    return Screened(["".join(map(shown, passages)) for passages in cut], list(notices.values()))


def _passages(text: str) -> Iterator[str]:
    """Pieces that add up to the text. No cut falls inside wording that a pattern flags."""
    flagged, start = patterns.find(text), 0
    for cut in (found.end() for found in _BREAK.finditer(text)):
        if not any(match.start < cut < match.end for match in flagged):
            yield text[start:cut]
            start = cut
    yield text[start:]


def _stored_form(passage: str) -> str:
    return _UNSTORABLE.sub("\ufffd", passage).replace("\r\n", "\n").lstrip("\ufeff").strip()


def _notices(store: Store, passages: list[str]) -> dict[str, str]:
    notices = {
        passage: "[memfw withheld a passage that is too long to screen]"
        for passage in passages
        if len(passage.encode()) > MAX_BYTES["text"]
    }
    fitting = [passage for passage in passages if passage not in notices]
    rows = [{"text": passage, "source": SOURCE, "namespace": NAMESPACE} for passage in fitting]
    for passage, memory in zip(fitting, store.remember_many(rows), strict=True):
        if memory.status == "pending":
            raise Unavailable("the text is kept, but no housekeeper has screened it yet")
        if memory.status != "stored":
            notices[passage] = f"[memfw withheld a passage, quarantined as {str(memory.id)[:8]}]"
    return notices
