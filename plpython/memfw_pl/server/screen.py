"""The parts of the screen that need no model: patterns, and the behavioural baseline."""

import json

from memfw_pl.ledger.encoding import Json
from memfw_pl.screen import baseline, patterns
from memfw_pl.search.words import hosts
from memfw_pl.server.log import Log
from memfw_pl.server.spi import Query

_LEARNT = Query(
    "SELECT * FROM memfw._learnt($1, $2, $3, $4, $5)", "text", "text", "int8", "int4", "int4"
)
_NOVELTY = Query(
    "SELECT * FROM memfw._novelty($1, $2, $3, $4, $5, $6, $7)",
    *("text", "text", "int8", "text", "text[]", "text", "int4"),
)
_HABITS = Query("SELECT * FROM memfw._habits($1, $2, $3)", "text", "text", "int8")


def categories(text: str) -> list[str]:
    return sorted({match.category for match in patterns.find(text)})


def anomalies(name: str, text: str, source: str, trust: str, space: str, vector: str) -> list[str]:
    """How a write departs from its namespace, if that could be alarming."""
    instructs, named = baseline.is_instruction(text), hosts(text)
    if trust == "user" or not (instructs or named):
        return []
    rules = Log(name).tenant.rules["baseline"]
    if not _learnt(name, space, rules):
        return []
    (row,) = _NOVELTY.rows(name, space, rules["since"], source, named, vector, baseline.RECENT)
    usual = sum(map(baseline.is_instruction, row["recent"])) >= baseline.RARE * len(row["recent"])
    row["unusual_instruction"] = instructs and not usual
    row["novel_topic"] = row["nearest"] is not None and row["nearest"] < baseline.FAMILIAR
    return [signal for signal in baseline.SIGNALS if row[signal]]


def describe_baseline(name: str, space: str) -> str:
    rules = Log(name).tenant.rules["baseline"]
    (habits,) = _HABITS.rows(name, space, rules["since"])
    needs = {"needs_days": rules["days"], "needs_memories": rules["memories"]}
    return json.dumps({"learning": not _learnt(name, space, rules)} | habits | needs)


def _learnt(name: str, space: str, rules: Json) -> bool:
    return bool(_LEARNT.value(name, space, rules["since"], rules["days"], rules["memories"]))
