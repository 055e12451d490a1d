"""C2SP checkpoints: a log's size and root, as a signed note."""

import base64
import functools
import hashlib
import re
from typing import NamedTuple

from memfw_pl.ledger.encoding import signed_by
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.violation import Violation, require

_NOTE = re.compile(
    r"(?P<origin>memfw/(?P<tenant>[^\s+]+)/(?P<generation>0|[1-9][0-9]{0,18}))\n"
    r"(?P<size>[1-9][0-9]{0,18})\n"
    r"(?P<root>[A-Za-z0-9+/]{43}=)\n\n"
    r"— (?P=origin) (?P<stamp>[A-Za-z0-9+/]{91}=)\n"
)
_KEY_ID_SIZE = 4


class Checkpoint(NamedTuple):
    tenant: str
    generation: int
    size: int
    root: bytes
    stamp: bytes = b""  # the key id, then the signature

    @classmethod
    @functools.lru_cache(maxsize=256)
    def parse(cls, note: str | None, tenant: str) -> "Checkpoint":
        found = _NOTE.fullmatch(note or "")
        if not found:
            raise Violation("bad_checkpoint", "the checkpoint is missing or is no signed note")
        root, stamp = base64.b64decode(found["root"]), base64.b64decode(found["stamp"])
        checkpoint = cls(tenant, int(found["generation"]), int(found["size"]), root, stamp)
        require(checkpoint.note == note, "bad_checkpoint", "the checkpoint is not this tenant's")
        return checkpoint

    @property
    def origin(self) -> str:
        return f"memfw/{self.tenant}/{self.generation}"

    @property
    def message(self) -> bytes:
        return f"{self.origin}\n{self.size}\n{base64.b64encode(self.root).decode()}\n".encode()

    @property
    def note(self) -> str:
        return f"{self.message.decode()}\n— {self.origin} {base64.b64encode(self.stamp).decode()}\n"

    @property
    def age(self) -> tuple[int, int]:
        """Orders checkpoints, oldest first."""
        return self.generation, self.size

    def key_id(self, public: str) -> bytes:
        named = self.origin.encode() + b"\n\x01" + bytes.fromhex(public)
        return hashlib.sha256(named).digest()[:_KEY_ID_SIZE]

    def require_within(self, tenant: Tenant, size: int) -> None:
        require(
            self.size <= size and self.generation <= tenant.generation,
            "rollback",
            f"the log has {size} entries and does not reach a checkpoint of {self.size}; "
            "if the database was restored on purpose, the owner records it with `memfw restore`",
        )

    def require_signed(self, tenant: Tenant) -> None:
        key_id, signature = self.stamp[:_KEY_ID_SIZE], self.stamp[_KEY_ID_SIZE:].hex()
        require(
            any(
                self.key_id(key.public) == key_id and signed_by(key.public, self.message, signature)
                for key in tenant.housekeepers_at(self.size - 1)
            ),
            "bad_checkpoint",
            "the housekeeper did not sign the checkpoint",
        )

    def require_root(self, root: bytes) -> None:
        require(root == self.root, "fork", f"the first {self.size} entries are not the signed ones")
