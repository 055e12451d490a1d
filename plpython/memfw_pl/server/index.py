"""What is derived from a memory for searching and listing it, and deriving that again."""

import functools
import json
import re
from collections import Counter
from collections.abc import Container, Mapping
from itertools import islice

from memfw_pl.ledger.content import local_time
from memfw_pl.ledger.encoding import MAX_INTEGER, Json, opens
from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.labels import REFUTED, gives_way_to, held_passages, label_of
from memfw_pl.ledger.provenance import status_of
from memfw_pl.search import values, words
from memfw_pl.search.language import ENGLISH, STOP_LISTS, language_of, without_stop_words
from memfw_pl.search.times import days_named
from memfw_pl.search.wording import opening_key
from memfw_pl.server.heads import heads_in, stored
from memfw_pl.server.spi import Function, Query

FEW = 32  # memories, whose comparison is worth waiting for
is_version = re.compile(r"\d+/\d+\.\d+\.\d+(/\d+)?").fullmatch

_MAJOR_VERSION = Query("SELECT current_setting('server_version_num')::int / 10000")
_STEM = Query("SELECT (ts_lexize($1::regdictionary, $2))[1]", "text", "text")
_STOP_LISTS = Query(
    "SELECT ARRAY(SELECT name FROM unnest($1) name"
    " WHERE ts_lexize(('pg_catalog.' || name || '_stem')::regdictionary, $2) = '{}')",
    *("text[]", "text"),
)
_WORD_FORMS = Function("_word_forms")
_ADD_WORDS = Function("_add_words")
_REMOVE_WORDS = Function("_remove_words")
_SET_MARKS = Function("_set_marks")
_SET_COLUMNS = Function("_set_derived")
_MARK_OUTDATED = Query(
    "UPDATE memfw.contents SET index_version = DEFAULT WHERE tenant = $1 AND memory = ANY ($2)",
    *("text", "uuid[]"),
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


def postings(content: Json, trust: str) -> Counter[str]:
    """Its words; and the keys of its values and its times, which count for nothing as words."""
    counts = count_words(text := content["text"])
    counts.update({posting(each.key, trust): 0 for each in values.tokens(text) if each.key})
    if content.get("filed"):  # an altered one has neither text nor time
        said = local_time(content).replace(tzinfo=None)
        counts[f"~said~{trust}~{said.isoformat('T', 'microseconds')}"] = 0
        counts.update({f"~names~{trust}~{day}": 0 for day in days_named(text, said.date())})
    return counts


def posting(key: str, trust: str) -> str:
    """With the trust in it, no number of less trusted holders slows the search for a voucher."""
    return f"={trust}={key}"


def language(query: str) -> str | None:
    return language_of(query, _stop_lists)


def asked(name: str, namespaces: list[str], query: str, spoken: str | None, most: int) -> list[str]:
    """A query's first words, and the indexed forms of those that no memory has."""
    counted = count_words(without_stop_words(query, spoken, _stop_lists)) or count_words(query)
    own = list(islice(counted, most))
    if spoken != ENGLISH:  # whose stems already join the forms of a word
        roots = list(map(words.root, own))
        forms = [word for each in namespaces for word in _WORD_FORMS.value(name, each, own, roots)]
        own = list(dict.fromkeys(own + forms))
    # A figure counts twice, since an embedder cannot tell 2.3.1 from 2.1.3.
    return own + list(filter(words.is_figure, own))


def for_reviewers(heads: Heads) -> Json:
    """What the queue needs beyond a label. A judge's verdict stands until a reviewer speaks."""
    if heads.epistemic is None or heads.epistemic.state["review"] or status_of(heads) == "erased":
        return {"verdict": None, "partly_held": False}
    return {"verdict": heads.epistemic.state["verdict"], "partly_held": bool(held_passages(heads))}


def add_words(
    name: str, contents: dict[str, Json], since: Mapping[str, int], awaited: Container[str]
) -> None:
    """They then wait to be compared. `since` has the entry that has just made one recallable."""
    batch = []
    for memory, content in contents.items():
        counts = postings(content, content["trust"])
        row = {"id": memory, "space": content["namespace"], "since": since.get(memory)}
        row["awaited"] = memory in awaited
        batch.append(row | {"counts": counts, "total": counts.total()})
    if batch:
        _ADD_WORDS.rows(name, json.dumps(batch))


def remove_words(name: str, namespaces: dict[str, str]) -> None:
    if namespaces:
        _REMOVE_WORDS.rows(name, list(namespaces), list(namespaces.values()))


def set_marks(name: str, heads: Mapping[str, Heads]) -> set[str]:
    """Returns the memories that have so lost one."""
    signed = json.dumps({memory: gives_way_to(each) for memory, each in heads.items()})
    return {row["_set_marks"] for row in _SET_MARKS.rows(name, signed)} if heads else set()


def mark_outdated(name: str, memories: list[str]) -> None:
    if memories:
        _MARK_OUTDATED.rows(name, memories)


def rebuild(name: str, memories: list[str]) -> int:
    """Says how many it could. One whose content is altered waits until that is put back."""
    rows, recallable, sound = [], {}, {}
    for record in stored(name, memories):
        heads, content = heads_in(record), record["content"]
        state = heads.provenance.state if heads.provenance else {}
        if opens(state.get("content"), "content", record["salt"], content):
            sound[record["id"]] = heads
            own = {"id": record["id"], "opening": opening_key(content["text"])}
            rows.append(own | {"line": state.get("line")} | for_reviewers(heads))
            if status_of(heads) == "stored":
                recallable[record["id"]] = content | {"trust": state["trust"]}
    _SET_COLUMNS.rows(name, json.dumps(rows), version())
    remove_words(name, {memory: content["namespace"] for memory, content in recallable.items()})
    # Release 0.2.0 signed no conflicts, and its own are the first to be looked for again.
    unsigned = set_marks(name, sound)
    # Their rivals may have been written later. An approval must go on covering those.
    since = {memory: MAX_INTEGER for memory in unsigned if label_of(sound[memory]) != REFUTED}
    add_words(name, recallable, since, recallable if len(memories) <= FEW else unsigned)
    return len(rows)
