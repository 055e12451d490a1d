"""Postgres refuses a commit that leaves a consequence undone, and serves none that owes a hold."""

import json
from collections.abc import Iterator

import plpy

from memfw_pl.ledger import consequences
from memfw_pl.ledger.consequences import Due, Scope
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.standing import Standing
from memfw_pl.ledger.violation import Violation
from memfw_pl.server.log import Log
from memfw_pl.server.spi import Function, Query

_PAGE = 500

_DEFER = Query("INSERT INTO memfw._unchecked VALUES ($1, $2)", "text", "jsonb")
_TAKE = Query("DELETE FROM memfw._unchecked WHERE name = $1 RETURNING scope", "text")
_AFFECTED = Function("_affected")
_STANDINGS = Function("_standings")
_ANY_UNFREE = Function("_any_unfree")


def check_at_commit(name: str, scope: Scope) -> None:
    _DEFER.rows(name, json.dumps(vars(scope)))


def require_met(name: str) -> None:
    scopes = [Scope(**json.loads(row["scope"])) for row in _TAKE.rows(name)]
    if scopes:
        whole = Scope(any(each.everything for each in scopes))
        for each in scopes:
            whole.relabelled += each.relabelled
            whole.placed += each.placed
            whole.sources += each.sources
        for due in _due(Log(name, whole=False), _AFFECTED.value(name, json.dumps(vars(whole)))):
            raise Violation("unmet", f"memory {due.memory}: {due.lack}")


def require_no_hold_due(log: Log, memory: str, content: Json) -> None:
    """Of a free memory. A hold is missed only if its rows were hidden when it fell due."""
    parents = content["derived_from"]
    if log.distrusts.covering(content["source"]) or (
        parents and _ANY_UNFREE.value(log.name, parents)
    ):
        for due in _due(log, [memory, *parents]):
            if (due.memory, due.kind) == (memory, "contain"):
                raise Violation("unmet", due.lack)


def _due(log: Log, memories: list[str]) -> Iterator[Due]:
    standings = {}
    for start in range(0, len(memories), _PAGE):
        for record in json.loads(_STANDINGS.value(log.name, memories[start : start + _PAGE])):
            try:
                standings[record["id"]] = Standing.read(record, log.tenant)
            except Violation as fault:  # it has no head that anything could be signed onto
                plpy.warning(f"memory {record['id']} does not verify: {fault.detail}")
    return consequences.due(standings, log.distrusts)
