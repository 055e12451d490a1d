"""What is worked out from a memory's content."""

import hashlib
from datetime import UTC, datetime, timedelta, timezone

from memfw_pl.ledger.encoding import Json, canonical, tagged

NAMES = ("source", "namespace", "session", "key")


def fingerprint(content: Json) -> bytes:
    """Equal for writes that are equal in every argument. Guessable, so erased with the text."""
    same = {name: value for name, value in content.items() if name != "utc_offset"}  # in any zone
    return hashlib.sha256(tagged("fingerprint", canonical(same | {"filed": None}))).digest()


def local_time(content: Json) -> datetime:
    """Its `at`, or else when it was filed, on its writer's clock."""
    zone = timezone(timedelta(minutes=content.get("utc_offset", 0)))
    return datetime.fromisoformat(content["at"] or content["filed"]).astimezone(zone)


def is_offset(minutes: object) -> bool:
    return type(minutes) is int and 0 < abs(minutes) < 24 * 60


def has_expired(content: Json) -> bool:
    """By this machine's clock. Only a memory that expires has the key."""
    expires = content.get("expires")
    return expires is not None and datetime.fromisoformat(expires) <= datetime.now(UTC)


def origin(content: Json) -> Json:
    """What an application may know of a memory that it may not read: none of a caller's strings."""
    told = {name: content.get(name) for name in ("trust", "at", "derived_from", "filed", "expires")}
    return told | {"namespace_digest": namespace_digest(content["namespace"])}


def namespace_digest(namespace: str) -> str:
    """Lets a caller who knows a namespace recognise it."""
    return hashlib.sha256(tagged("namespace", namespace.encode())).hexdigest()
