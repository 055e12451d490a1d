"""What is derived from a memory for searching and listing it, and deriving that again."""

import functools
import json
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

from memfw_pl.ledger.encoding import MAX_INTEGER, Json
from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.provenance import status_of
from memfw_pl.ledger.violation import Violation
from memfw_pl.search import words
from memfw_pl.search.language import ENGLISH, STOP_LISTS, language_of, without_stop_words
from memfw_pl.search.wording import opening_key
from memfw_pl.server.heads import heads_in, stored
from memfw_pl.server.spi import Query

is_version = re.compile(r"\d+/\d+\.\d+\.\d+(/\d+)?").fullmatch

_MAJOR_VERSION = Query("SELECT current_setting('server_version_num')::int / 10000")
_STEM = Query("SELECT (ts_lexize($1::regdictionary, $2))[1]", "text", "text")
_STOP_LISTS = Query(
    "SELECT ARRAY(SELECT name FROM unnest($1) name"
    " WHERE ts_lexize(('pg_catalog.' || name || '_stem')::regdictionary, $2) = '{}')",
    *("text[]", "text"),
)
_WORD_FORMS = Query(
    "SELECT memfw_internal._word_forms($1, $2, $3, $4)", "text", "text", "text[]", "text[]"
)
_ADD_WORDS = Query("SELECT memfw_internal._add_words($1, $2)", "text", "json")
_REMOVE_WORDS = Query("SELECT memfw_internal._remove_words($1, $2, $3)", "text", "uuid", "text")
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


@functools.cache
def version() -> str:
    """The stemmers are the server's, and change with its major version."""
    return f"{words.VERSION}/{_MAJOR_VERSION.value()}"


@functools.lru_cache(maxsize=2**14)
def _stem(language: str, word: str) -> str:
    return _STEM.value(f"pg_catalog.{language}_stem", word) or ""


@functools.lru_cache(maxsize=2**14)
def _stop_lists(word: str) -> tuple[str, ...]:
    return tuple(_STOP_LISTS.value(STOP_LISTS, word))


def count_words(text: str) -> Counter[str]:
    return words.count_words(text, _stem)


def language(query: str) -> str | None:
    return language_of(query, _stop_lists)


def asked(name: str, namespaces: list[str], query: str, spoken: str | None, most: int) -> list[str]:
    """A query's first words, and the indexed forms of those that no memory has."""
    counted = count_words(without_stop_words(query, spoken, _stop_lists)) or count_words(query)
    own = list(islice(counted, most))
    if spoken != ENGLISH:  # whose stems already join the forms of a word
        roots = list(map(words.root, own))
        akin = [word for each in namespaces for word in _WORD_FORMS.value(name, each, own, roots)]
        own = list(dict.fromkeys(own + akin))
    # A figure counts twice, since an embedder cannot tell 2.3.1 from 2.1.3.
    return own + list(filter(words.is_figure, own))


def standing_verdict(heads: Heads) -> str | None:
    """A judge's verdict, unless a reviewer has overruled it."""
    if heads.epistemic is None or heads.epistemic.state["review"] or status_of(heads) == "erased":
        return None
    verdict: str | None = heads.epistemic.state["verdict"]
    return verdict


def add_words(name: str, contents: dict[str, Json], since: dict[str, int]) -> None:
    """`since` has the index of the entry that made each memory recallable."""
    batch = []
    for memory, content in contents.items():
        counts = count_words(content["text"])
        row = {"id": memory, "space": content["namespace"], "since": since[memory]}
        batch.append(row | {"counts": counts, "total": counts.total()})
    if batch:
        _ADD_WORDS.rows(name, json.dumps(batch))


def remove_words(name: str, memory: str, namespace: str) -> None:
    _REMOVE_WORDS.rows(name, memory, namespace)


def rebuild(name: str, memories: list[str]) -> None:
    recallable = {}
    for memory in memories:
        (content,) = _STORED.rows(name, memory)
        if content["recallable"]:
            remove_words(name, memory, content["namespace"])
            recallable[memory] = content
        _SET_COLUMNS.rows(name, memory, opening_key(content["text"]), version())
    add_words(name, recallable, dict.fromkeys(recallable, MAX_INTEGER))
    for record in stored(name, memories):
        with suppress(Violation):  # an altered memory is withheld, and must not stop the rest
            if verdict := standing_verdict(heads_in(record)):
                _SET_VERDICT.rows(name, record["id"], verdict)
