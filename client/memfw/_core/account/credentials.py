"""What each principal holds: a login, the pinned root key, and its own signing keys."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from nacl.signing import SigningKey

from memfw._core.account.paths import write_private
from memfw._core.postgres.dsn import parse_dsn
from memfw.errors import Denied, InvalidInput
from memfw_pl.ledger.encoding import fits, is_hash, list_of, of_type, one_of
from memfw_pl.ledger.tenant import Key

FOUNDERS = ("app", "housekeeper", "reviewer", "owner")  # every tenant has these
PRINCIPALS = (*FOUNDERS, "eraser")

_INLINE = "the JSON given as credentials"
_FILE = {
    "tenant": of_type(str),
    "principal": one_of(*PRINCIPALS),
    "dsn": of_type(str),
    "embedded": of_type(bool),
    "root_key": is_hash,
    "keys": list_of(is_hash),
}


def is_json(credentials: str) -> bool:
    return credentials.lstrip().startswith("{")


class Signer:
    """An Ed25519 private key, from its seed in hex or new."""

    def __init__(self, seed: str | None = None) -> None:
        self._key = SigningKey(bytes.fromhex(seed)) if seed else SigningKey.generate()
        self.seed = bytes(self._key).hex()
        self.public = bytes(self._key.verify_key).hex()

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message).signature


@dataclass(frozen=True)
class Credentials:
    path: Path | None  # None if the JSON itself was given
    tenant: str
    principal: str
    dsn: str = field(repr=False)
    embedded: bool
    root_key: str
    keys: list[str] = field(repr=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_bytes(), path)
        except OSError as error:
            raise Denied(f"cannot read the credentials in {path}: {error.strerror}") from error

    @classmethod
    def parse(cls, content: str | bytes, path: Path | None = None) -> Self:
        try:
            fields = json.loads(content)
        except (ValueError, RecursionError):
            fields = None
        if not fits(fields, _FILE):
            raise InvalidInput(
                f"{path or _INLINE} is not a credentials file from `memfw tenant create`"
            )
        parse_dsn(fields["dsn"])
        return cls(path, **fields)

    @property
    def origin(self) -> str:
        return str(self.path or _INLINE)

    def save(self) -> None:
        fields = {name: value for name, value in asdict(self).items() if name in _FILE}
        write_private(self._file(), json.dumps(fields, indent=2) + "\n")

    def add_key(self, signer: Signer) -> None:
        stored = self.load(self._file())
        replace(stored, keys=[*stored.keys, signer.seed]).save()

    def _file(self) -> Path:
        if self.path is None:
            raise Denied(f"a new key cannot be kept in {_INLINE}: name a credentials file instead")
        return self.path


class Keyring:
    """The signing keys in a credentials file, which a rotation may add to at any time."""

    def __init__(self, credentials: Credentials) -> None:
        self._path, self._origin = credentials.path, credentials.origin
        self._signers = self._index(credentials)

    def pick(self, wanted: Iterable[Key], role: str) -> tuple[Key, Signer]:
        """The newest of `wanted` whose private half is here."""
        newest_first = sorted(wanted, key=lambda key: -key.epoch)
        lacking = newest_first and newest_first[0].public not in self._signers
        if lacking and self._path and self._path.exists():
            self._signers = self._index(Credentials.load(self._path))
        for key in newest_first:
            if key.public in self._signers:
                return key, self._signers[key.public]
        raise Denied(f"{self._origin} holds no {role} key that is in force")

    @staticmethod
    def _index(credentials: Credentials) -> dict[str, Signer]:
        return {signer.public: signer for signer in map(Signer, credentials.keys)}
