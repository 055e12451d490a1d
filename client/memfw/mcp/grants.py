"""What a model may reach, and the bearer tokens that stand for that.

A token is a file named by its hash. Each request reads it, so deleting it revokes the token.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from memfw._core.account import paths
from memfw._core.arguments import validation
from memfw._core.postgres.database import translated
from memfw.errors import InvalidInput, NotFound
from memfw_pl.ledger import limits

_ID_LENGTH = 16
_PREFIX = "memfw_"


@dataclass(frozen=True)
class Grant:
    """`trust` is that of the model's writes, and the most that it may change."""

    tenant: str | None = None
    namespace: str = ""
    trust: str = "agent"
    shared: Sequence[str] = ()

    def __post_init__(self) -> None:
        with translated():
            limits.namespaces_in(self.readable)
            limits.check_trust(self.trust)

    @property
    def readable(self) -> list[str]:
        return [self.namespace, *validation.several("shared", self.shared)]


@dataclass(frozen=True)
class Token:
    """All that is kept of one. `id` is the start of its hash."""

    id: str
    created: str
    grant: Grant


def create(grant: Grant) -> tuple[str, Token]:
    """The secret, which cannot be had again, and its record."""
    secret = _PREFIX + secrets.token_urlsafe(32)
    created = datetime.now(UTC).isoformat(timespec="seconds")
    paths.write_private(_file(secret), json.dumps({"created": created, "grant": vars(grant)}))
    return secret, _read(_file(secret))


def find(secret: str) -> Grant | None:
    try:
        return _read(_file(secret)).grant
    except FileNotFoundError:
        return None


def tokens() -> list[Token]:
    found = []
    for file in folder().glob("*.json"):
        with suppress(FileNotFoundError):  # just revoked
            found.append(_read(file))
    return sorted(found, key=lambda token: (token.created, token.id))


def revoke(token: str) -> str:
    """Takes an id, or the secret, which may be all that is known of a leaked one."""
    id = _id(_file(token)) if token.startswith(_PREFIX) else token
    if not re.fullmatch(f"[0-9a-f]{{{_ID_LENGTH}}}", id):
        raise InvalidInput("give the token itself, or its id from `memfw token list`")
    for file in folder().glob(f"{id}*.json"):
        file.unlink()
        return id
    raise NotFound(f"there is no token {id}")


def folder() -> Path:
    return paths.home() / "tokens"


def _file(secret: str) -> Path:
    # 256 random bits need neither a salt nor a slow hash.
    return folder() / f"{hashlib.sha256(secret.encode(errors='replace')).hexdigest()}.json"


def _id(file: Path) -> str:
    return file.name[:_ID_LENGTH]


def _read(file: Path) -> Token:
    try:
        kept = json.loads(file.read_bytes())
        # By name, since a field that is missing must not take its default.
        grant = Grant(*(kept["grant"][name] for name in ("tenant", "namespace", "trust", "shared")))
        return Token(_id(file), kept["created"], grant)
    except (ValueError, LookupError, TypeError, InvalidInput):
        raise InvalidInput(f"{file} is damaged: run `memfw token revoke {_id(file)}`") from None
