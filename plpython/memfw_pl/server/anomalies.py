"""The behavioural baseline, which reads what a namespace holds."""

import json

from memfw_pl import baseline
from memfw_pl.ledger import limits
from memfw_pl.ledger.encoding import Json
from memfw_pl.server.log import Log
from memfw_pl.server.spi import Function

_LEARNT = Function("_learnt")
_HAS_NEW_HOST = Function("_has_new_host")
_RECENT_WITH_HOSTS = Function("_recent_with_hosts")
_HABITS = Function("_habits")


def anomalies(name: str, text: str | None, trust: str, space: str) -> list[str]:
    """The signals, if a write steers to a new host in a namespace where none has steered lately."""
    if trust == "user" or not (named := baseline.destinations(text or "")):
        return []
    rules = Log(name).tenant.rules["baseline"]
    known = name, space, rules["since"]
    if not (_learnt(name, space, rules) and _HAS_NEW_HOST.value(*known, named)):
        return []
    usual = any(map(baseline.destinations, _RECENT_WITH_HOSTS.value(*known, baseline.RECENT)))
    return [] if usual else list(baseline.SIGNALS)


def describe_baseline(name: str, space: str) -> str:
    limits.check_string("namespace", space)
    rules = Log(name).tenant.rules["baseline"]
    (habits,) = _HABITS.rows(name, space, rules["since"])
    needs = {"needs_days": rules["days"], "needs_memories": rules["memories"]}
    return json.dumps({"learning": not _learnt(name, space, rules)} | habits | needs)


def _learnt(name: str, space: str, rules: Json) -> bool:
    return bool(_LEARNT.value(name, space, rules["since"], rules["days"], rules["memories"]))
