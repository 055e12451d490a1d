"""What a request's address asks for."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from flask import request

from memfw._core.arguments import validation
from memfw.errors import InvalidInput


def filters(*names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := request.args.get(name, "")).strip()}


def string(name: str) -> str | None:
    given = filters(name)
    return validation.string(name, given[name]) if given else None


def page() -> int:
    with suppress(ValueError):
        if 1 <= (number := int(request.args.get("page") or 1)) <= 10**6:
            return number
    raise InvalidInput("the page must be a whole number from 1")


def time(name: str) -> datetime | None:
    """The page shows every time in UTC, so it reads one without a zone so too."""
    if not (given := request.args.get(name, "").strip()):
        return None
    try:
        found = datetime.fromisoformat(given)
        return found.replace(tzinfo=found.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise InvalidInput(f"{given!r:.40} is no time such as 2026-03-01 14:30") from None
