"""Postgres works out each head map itself, and keeps it only if the housekeeper signed the same."""

from collections import Counter, defaultdict

from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.freshness import Moved
from memfw_pl.ledger.headmap import HeadMap, SignedMap, mark_of
from memfw_pl.ledger.merkle import HASH_SIZE
from memfw_pl.ledger.violation import Violation, advised, require
from memfw_pl.server.log import Log
from memfw_pl.server.spi import Function, Query

_MOVED = Function("_moved")
_NODES = Query("SELECT prefix, node FROM memfw.map_nodes WHERE tenant = $1", "text")
_ORDER_AT = Query(
    "SELECT encode(substr(nodes, 1, 32), 'hex') FROM memfw.entries"
    " WHERE tenant = $1 AND memory IS NULL AND index < $2 ORDER BY index DESC LIMIT 1",
    *("text", "int8"),
)
_KEEP = Function("_keep_checkpoint")


def publish(name: str, note: str, stored: bytes | None) -> None:
    log = Log(name)
    checkpoint, signed = Checkpoint.parse(note, log.tenant), SignedMap.parse((stored or b"").hex())
    checkpoint.require_within(log.tenant, log.size)
    signers = checkpoint.require_signed(log.tenant)
    checkpoint.require_root(log.tree(checkpoint.size).root)
    signed.require_signed(checkpoint, signers)
    if log.latest and checkpoint.size <= log.latest.size:
        return
    whole = (checkpoint.size, signed.order) == (log.size, log.tenant.hashes[-1])
    require(whole, "bad_checkpoint", "a new checkpoint must be of the whole log")
    moved = _moved_between(name, log.latest.size if log.latest else 0, log.size)
    log.look_up(list(moved))
    root, changed = (log.latest.map if log.latest else HeadMap()).after(moved)
    require(
        root.hex() == signed.root, "bad_proof", "the head map is not that of the stored entries"
    )
    _KEEP.rows(name, note, stored, list(changed), list(changed.values()))


def _moved_between(name: str, start: int, size: int) -> Moved:
    moved: Moved = defaultdict(dict)
    for row in _MOVED.stream(name, start, size):
        require(
            len(row["hash"] or b"") == HASH_SIZE, "derived_mismatch", "an entry lacks its nodes"
        )
        moved[row["memory"]][row["chain"]] = mark_of(row["hash"], row["signature"] or b"")
    return moved


def misfiled(name: str, format: int) -> str | None:
    """Which part of the head map does not follow from a log that has verified."""
    try:
        log = Log(name)
        if log.latest is None:
            return "checkpoints.map" if format > 1 else None
        root, _ = HeadMap().after(_moved_between(name, 0, log.latest.size))
    except Violation:
        return "checkpoints.map"
    order = _ORDER_AT.value(name, log.latest.size)
    if (root.hex(), order) != SignedMap.parse(log.signed_map or "")[:2]:
        return "checkpoints.map"
    return "the table map_nodes" if damage(name) else None


def damage(name: str) -> str | None:
    """Why the stored head map is not the signed one. It reads no memory's entries."""
    try:
        log = Log(name)
        require(log.latest or log.tenant.format == 1, "bad_checkpoint", "the head map is gone")
        if log.latest:
            stored = Counter((row["prefix"], row["node"] or b"") for row in _NODES.stream(name))
            (signed := log.latest.map).learn(node for _, node in stored)
            whole = stored == Counter(signed.walk(signed.root))
            require(whole, "bad_proof", "the head map's rows are out of place")
    except Violation as violation:
        return advised(violation.detail, violation.reason)
    return None
