"""C2SP checkpoints, checked against a replayed log."""

import re
from dataclasses import dataclass
from hashlib import sha256

from .crypto import signed
from .encoding import from_base64
from .report import Failure, require
from .tenant import Tenant

MAX_NOTE = 256 * 1024
KEPT = "kept"

NOTE = re.compile(
    r"(?P<text>(?P<origin>memfw/(?P<log>.*)/(?P<generation>0|[1-9][0-9]{0,19}))\n"
    r"(?P<size>[1-9][0-9]{0,19})\n"
    r"(?P<root>[A-Za-z0-9+/]{43}=)\n)"
    r"\n"
    r"(?P<signatures>(?:— .+ [A-Za-z0-9+/]+={0,2}\n)+)"
)
KEY_NAME = re.compile(r"[^\s+\x00-\x1f]+")


@dataclass(frozen=True)
class Checkpoint:
    log: str
    generation: int
    size: int
    root: bytes
    origin: str
    text: str
    signatures: list[bytes]  # those in the origin's name, each after its key id

    def signers(self, tenant: Tenant) -> list[bytes]:
        """The housekeeper keys that cover its last entry."""
        keys = tenant.keys["housekeeper"].values()
        return [key.public for key in keys if key.covers(self.size - 1)]

    def verdicts(self, key: bytes) -> list[bool]:
        """Whether it holds, for each signature that claims this key."""
        return [self._holds(line, key) for line in self.signatures if self._claims(line, key)]

    def is_damaged(self, tenant: Tenant) -> bool:
        keys = [key.public for key in tenant.keys["housekeeper"].values()]
        return all(
            any(self._claims(line, key) != self._holds(line, key) for key in keys)
            for line in self.signatures
        )

    def _claims(self, line: bytes, key: bytes) -> bool:
        return line[:4] == sha256(self.origin.encode() + b"\n\x01" + key).digest()[:4]

    def _holds(self, line: bytes, key: bytes) -> bool:
        return signed(key, self.text.encode(), line[4:].hex())


def as_signed(saved: str) -> str:
    """Undo what editors and shells do to a saved checkpoint."""
    return saved.removeprefix("\ufeff").replace("\r\n", "\n").rstrip() + "\n"


def parse_checkpoint(note: str | None) -> Checkpoint | None:
    """None if it is not a checkpoint, which is reported once the replay is over."""
    match = NOTE.fullmatch(note) if note and len(note) <= MAX_NOTE else None
    if match is None:
        return None
    lines = re.findall(r"— (.+) (.+)\n", match["signatures"])
    if not all(name == match["origin"] or KEY_NAME.fullmatch(name) for name, _ in lines):
        return None
    try:
        root = from_base64(match["root"])
        signatures = [from_base64(text) for name, text in lines if name == match["origin"]]
    except ValueError:
        return None
    return Checkpoint(
        log=match["log"],
        generation=int(match["generation"]),
        size=int(match["size"]),
        root=root,
        origin=match["origin"],
        text=match["text"],
        signatures=signatures,
    )


def check_checkpoint(
    checkpoint: Checkpoint | None, tenant: Tenant, size: int, roots: dict[int, bytes], whose: str
) -> None:
    """`size` is the log's, and `roots` has its root at the checkpoint's size if it got there."""
    name = f"the {whose} checkpoint"

    # 1. It parses and names this log, by its root key or, as 0.1.0 did, by the tenant alone.
    if checkpoint is None:
        raise Failure("bad_checkpoint", f"{name} is missing or does not parse")
    logs = f"{tenant.name}/{tenant.keys['root'][1].public[:16].hex()}", tenant.name
    require(checkpoint.log in logs, "bad_checkpoint", f"{name} is another log's")

    # 2. A restore that the owner has recorded since supersedes a kept checkpoint.
    if whose == KEPT and checkpoint.generation < tenant.generation:
        return

    # 3. The log has come as far. A damaged checkpoint is no evidence that it has not.
    if checkpoint.size > size or checkpoint.generation > tenant.generation:
        require(not checkpoint.is_damaged(tenant), "bad_checkpoint", f"{name} is damaged")
    detail = f"{name} covers {checkpoint.size} entries, but the log has {size}"
    require(checkpoint.size <= size, "rollback", detail)
    detail = f"{name} follows a restore that the log lacks"
    require(checkpoint.generation <= tenant.generation, "rollback", detail)

    # 4. A housekeeper key that covers its last entry signed it. Unknown keys are ignored.
    verdicts = [holds for key in checkpoint.signers(tenant) for holds in checkpoint.verdicts(key)]
    genuine = verdicts and all(verdicts)
    require(genuine, "bad_checkpoint", f"no housekeeper key of the time signed {name}")

    # 5. Its root is the log's at that size.
    detail = f"{name} has another history of the first {checkpoint.size} entries"
    require(checkpoint.root == roots[checkpoint.size], "fork", detail)
