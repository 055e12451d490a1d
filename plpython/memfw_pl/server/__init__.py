"""The part that runs only inside Postgres. The SQL functions enter it through `call`."""

import importlib
from typing import Any

import plpy

from memfw_pl.ledger.limits import Invalid
from memfw_pl.ledger.violation import Violation, advised


def call(name: str, *arguments: object) -> Any:
    """Run `module.function`, and turn our errors into the extension's SQLSTATEs."""
    module, function = name.split(".")
    try:
        return getattr(importlib.import_module(f"{__name__}.{module}"), function)(*arguments)
    except Invalid as invalid:
        plpy.error(str(invalid), detail=str(invalid), sqlstate="MF001")
    except Violation as violation:
        plpy.error(
            f"verification failed ({violation.reason})",
            detail=advised(violation.detail, violation.reason),
            sqlstate="MF004",
            constraint_name=violation.reason,
        )
