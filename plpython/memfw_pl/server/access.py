"""The check that an entry point in PL/Python begins with. The rule is in 20_access.sql."""

from memfw_pl.server.spi import Function, Query

_IN_ANY_ROLE = Query("SELECT memfw_internal._tenant($1)", "text")
_IN_ROLES = Function("_tenant")


def tenant(named: str | None, *roles: str) -> str:
    return str(_IN_ROLES.value(named, list(roles)) if roles else _IN_ANY_ROLE.value(named))
