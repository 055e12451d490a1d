"""The behavioural baseline, which reads what a namespace holds."""

import json

from memfw_pl import baseline
from memfw_pl.ledger.encoding import Json
from memfw_pl.server.log import Log
from memfw_pl.server.spi import Query

_LEARNT = Query(
    "SELECT * FROM memfw_internal._learnt($1, $2, $3, $4, $5)",
    "text",
    "text",
    "int8",
    "int4",
    "int4",
)
_HAS_NEW_HOST = Query(
    "SELECT memfw_internal._has_new_host($1, $2, $3, $4)", "text", "text", "int8", "text[]"
)
_RECENT_WITH_HOSTS = Query(
    "SELECT memfw_internal._recent_with_hosts($1, $2, $3, $4)", "text", "text", "int8", "int4"
)
_HABITS = Query("SELECT * FROM memfw_internal._habits($1, $2, $3)", "text", "text", "int8")


def anomalies(name: str, text: str, trust: str, space: str) -> list[str]:
    """The signals, if a write steers to a new host in a namespace where none has steered lately."""
    if trust == "user" or not (named := baseline.destinations(text)):
        return []
    rules = Log(name).tenant.rules["baseline"]
    known = name, space, rules["since"]
    if not (_learnt(name, space, rules) and _HAS_NEW_HOST.value(*known, named)):
        return []
    usual = any(map(baseline.destinations, _RECENT_WITH_HOSTS.value(*known, baseline.RECENT)))
    return [] if usual else list(baseline.SIGNALS)


def describe_baseline(name: str, space: str) -> str:
    rules = Log(name).tenant.rules["baseline"]
    (habits,) = _HABITS.rows(name, space, rules["since"])
    needs = {"needs_days": rules["days"], "needs_memories": rules["memories"]}
    return json.dumps({"learning": not _learnt(name, space, rules)} | habits | needs)


def _learnt(name: str, space: str, rules: Json) -> bool:
    return bool(_LEARNT.value(name, space, rules["since"], rules["days"], rules["memories"]))
