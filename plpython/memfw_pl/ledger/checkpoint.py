"""C2SP checkpoints: a log's size and root, as a signed note."""

import base64
import functools
import hashlib
import re
from typing import NamedTuple

from memfw_pl.ledger.signature import signed_by
from memfw_pl.ledger.tenant import Key, Tenant
from memfw_pl.ledger.violation import Violation, require

MAX_NOTE = 256 * 1024  # characters: C2SP asks for 16 signatures, and one can have 5 kB

_SIGNATURE = re.compile(r"— ([^\s+\x00-\x1f]+) ([A-Za-z0-9+/]+={0,2})\n")
_NOTE = re.compile(
    r"(?P<log>memfw/[^\s+]+)/(?P<generation>0|[1-9][0-9]{0,18})\n"
    r"(?P<size>[1-9][0-9]{0,18})\n"
    r"(?P<root>[A-Za-z0-9+/]{43}=)\n\n"
    rf"(?P<signatures>(?:{_SIGNATURE.pattern})+)"
)
_KEY_ID_SIZE = 4


def log_name(tenant: Tenant) -> str:
    """An origin without its generation. The pinned root key tells two stores' tenants apart."""
    return f"memfw/{tenant.name}/{tenant.keys[0].public[:32]}"


class Checkpoint(NamedTuple):
    log: str
    generation: int
    size: int
    root: bytes
    stamps: tuple[bytes, ...] = ()  # in the origin's name: each a key id, then a signature

    @classmethod
    def parse(cls, note: str | None, tenant: Tenant) -> "Checkpoint":
        found = cls._parse(note or "")
        names = log_name(tenant), f"memfw/{tenant.name}"  # the second is how 0.1.0 signed
        require(found.log in names, "bad_checkpoint", "the checkpoint is another log's")
        return found

    @classmethod
    @functools.lru_cache(maxsize=16)  # every call meets the same two several times
    def _parse(cls, note: str) -> "Checkpoint":
        too_long = f"the checkpoint is longer than the limit of {MAX_NOTE:,} characters"
        require(len(note) <= MAX_NOTE, "bad_checkpoint", too_long)
        found = _NOTE.fullmatch(note)
        if not found:
            raise Violation("bad_checkpoint", "the checkpoint is missing or is no signed note")
        head = cls(
            found["log"], int(found["generation"]), int(found["size"]), _bytes(found["root"])
        )
        lines = _SIGNATURE.findall(found["signatures"])
        return head._replace(stamps=tuple(_bytes(s) for name, s in lines if name == head.origin))

    @property
    def origin(self) -> str:
        return f"{self.log}/{self.generation}"

    @property
    def message(self) -> bytes:
        return f"{self.origin}\n{self.size}\n{base64.b64encode(self.root).decode()}\n".encode()

    @property
    def note(self) -> str:
        lines = (f"— {self.origin} {base64.b64encode(stamp).decode()}\n" for stamp in self.stamps)
        return f"{self.message.decode()}\n{''.join(lines)}"

    @property
    def age(self) -> tuple[int, int]:
        """Orders checkpoints, oldest first."""
        return self.generation, self.size

    def key_id(self, public: str) -> bytes:
        named = self.origin.encode() + b"\n\x01" + bytes.fromhex(public)
        return hashlib.sha256(named).digest()[:_KEY_ID_SIZE]

    def is_damaged(self, tenant: Tenant) -> bool:
        """Whether each line has a known key's id without its signature, or the reverse.

        A key that the log lacks shows nothing, since a rollback may have taken its grant.
        """
        keys = [key for key in tenant.keys if key.role == "housekeeper"]
        return all(
            any(stamp.startswith(self.key_id(k.public)) != self._is_by(k, stamp) for k in keys)
            for stamp in self.stamps
        )

    def require_within(self, tenant: Tenant, size: int) -> None:
        if self.size > size or self.generation > tenant.generation:
            require(not self.is_damaged(tenant), "bad_checkpoint", "the checkpoint is damaged")
            raise Violation(
                "rollback",
                f"the log has {size} entries and does not reach a checkpoint of {self.size}; if "
                "the database was restored on purpose, the owner records it with `memfw restore`",
            )

    def require_signed(self, tenant: Tenant) -> list[Key]:
        """Returns its signers. Unknown keys are ignored, and each line by a known key must hold."""
        verdicts = [
            (key, self._is_by(key, stamp))
            for key in tenant.housekeepers_at(self.size - 1)
            for stamp in self.stamps
            if stamp[:_KEY_ID_SIZE] == self.key_id(key.public)
        ]
        genuine = verdicts and all(holds for _, holds in verdicts)
        require(genuine, "bad_checkpoint", "the housekeeper did not sign the checkpoint")
        return [key for key, _ in verdicts]

    def require_root(self, root: bytes) -> None:
        require(root == self.root, "fork", f"the first {self.size} entries are not the signed ones")

    def _is_by(self, key: Key, stamp: bytes) -> bool:
        return signed_by(key.public, self.message, stamp[_KEY_ID_SIZE:].hex())


def _bytes(text: str) -> bytes:
    decoded = base64.b64decode(text) if len(text) % 4 == 0 else b""
    standard = base64.b64encode(decoded).decode() == text
    require(standard, "bad_checkpoint", "the checkpoint's base64 is not in its standard form")
    return decoded
