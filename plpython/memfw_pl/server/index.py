"""What is derived from a memory for searching and listing it, and deriving that again."""

import json
import re
from contextlib import suppress

from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.provenance import status_of
from memfw_pl.ledger.violation import Violation
from memfw_pl.search import words
from memfw_pl.search.wording import opening_key
from memfw_pl.server.heads import heads_of
from memfw_pl.server.spi import Query

is_version = re.compile(r"\d+/\d+\.\d+\.\d+").fullmatch

_ADD_WORDS = Query("SELECT memfw._add_words($1, $2, $3, $4)", "text", "uuid", "text", "jsonb")
_REMOVE_WORDS = Query("SELECT memfw._remove_words($1, $2, $3)", "text", "uuid", "text")
_STORED = Query(
    "SELECT c.text, c.namespace, EXISTS (SELECT FROM memfw._live m"
    " WHERE m.tenant = $1 AND m.memory = $2) AS recallable"
    " FROM memfw.contents c WHERE c.tenant = $1 AND c.memory = $2",
    *("text", "uuid"),
)
_SET_COLUMNS = Query(
    "UPDATE memfw.contents SET opening = $3, index_version = $4 WHERE tenant = $1 AND memory = $2",
    *("text", "uuid", "text", "text"),
)
_SET_VERDICT = Query(
    "UPDATE memfw.memories SET verdict = $3 WHERE tenant = $1 AND memory = $2",
    *("text", "uuid", "text"),
)


def version() -> str:
    return words.VERSION


def standing_verdict(heads: Heads) -> str | None:
    """A judge's verdict, unless a reviewer has overruled it."""
    if heads.epistemic is None or heads.epistemic.state["review"] or status_of(heads) == "erased":
        return None
    verdict: str | None = heads.epistemic.state["verdict"]
    return verdict


def add_words(name: str, memory: str, namespace: str, text: str) -> None:
    _ADD_WORDS.rows(name, memory, namespace, json.dumps(words.count_words(text)))


def remove_words(name: str, memory: str, namespace: str) -> None:
    _REMOVE_WORDS.rows(name, memory, namespace)


def rebuild(name: str, memories: list[str]) -> None:
    for memory in memories:
        (stored,) = _STORED.rows(name, memory)
        if stored["recallable"]:
            remove_words(name, memory, stored["namespace"])
            add_words(name, memory, stored["namespace"], stored["text"])
        _SET_COLUMNS.rows(name, memory, opening_key(stored["text"]), version())
        with suppress(Violation):  # an altered memory is withheld, and must not stop the rest
            if verdict := standing_verdict(heads_of(name, memory)):
                _SET_VERDICT.rows(name, memory, verdict)
