"""A tenant's log as the tables hold it: its keys, its tree, its checkpoint and its proofs."""

import json

import plpy

from memfw_pl.ledger import merkle
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.encoding import Json, is_hash
from memfw_pl.ledger.limits import Invalid
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.trust import Distrusted
from memfw_pl.ledger.violation import Violation, require
from memfw_pl.server.spi import Query

_TIP = Query("SELECT * FROM memfw._tips WHERE tenant = $1", "text")
_END = Query("SELECT root_key, size, last_order FROM memfw._tips WHERE tenant = $1", "text")
_REPLAN = Query("SELECT memfw._replan()")
_ORDERS = Query("SELECT * FROM memfw._orders($1)", "text")
_ORDER_NOTES = Query("SELECT memfw._order_notes($1)", "text")
_NODES = Query(
    "SELECT index, nodes FROM memfw.entries WHERE tenant = $1 AND index = ANY($2)",
    "text",
    "int8[]",
)

# Replaying the tenant chain costs two signatures an order, so each connection keeps the result.
_replayed: dict[str, tuple[object, Tenant]] = {}
_planned_at = 0  # the size of the largest log when this connection's plans were made


class Log:
    """Unless it is `whole`, it can be appended to and not described."""

    def __init__(self, name: str, whole: bool = True) -> None:
        try:
            tip = (_TIP if whole else _END).first(name)
        except plpy.spiexceptions.NumericValueOutOfRange:
            raise Violation("log_gap", "an entry's index is out of range") from None
        if tip is None or not is_hash(tip["root_key"]):
            raise Violation("derived_mismatch", "the tenant's row or its root key is gone")
        self.name = name
        self.size: int = tip["size"]
        self.checkpoint: str | None = tip.get("checkpoint")
        self.root_key: str = tip["root_key"]
        self._status = {name: tip.get(name) for name in ("standby", "waiting")}
        self._last_order: bytes | None = tip["last_order"]
        _keep_plans_fresh(self.size)

    @property
    def tenant(self) -> Tenant:
        version = self.root_key, self._last_order
        known = _replayed.get(self.name)
        if known is None or known[0] != version:
            tenant = Tenant.pinned(self.name, self.root_key).follow(_ORDERS.rows(self.name))
            known = _replayed[self.name] = version, tenant
        return known[1]

    def distrusted(self) -> Distrusted:
        tenant = self.tenant
        return tenant.distrusted(
            json.loads(_ORDER_NOTES.value(self.name)) if tenant.distrusts else ()
        )

    def nodes(self, indexes: list[int]) -> list[bytes]:
        found = {row["index"]: row["nodes"] for row in _NODES.rows(self.name, indexes)}
        require(len(found) == len(indexes), "log_gap", "entries are missing from the log")
        for index, nodes in found.items():
            # A leaf has its own hash, and one more for each trailing 1 bit of its index.
            due = merkle.HASH_SIZE * (index ^ (index + 1)).bit_length()
            require(len(nodes or b"") == due, "derived_mismatch", f"entry {index} lacks its nodes")
        return [found[index] for index in indexes]

    def tree(self, size: int) -> merkle.Tree:
        return merkle.read_tree(size, self.nodes)

    def root(self) -> bytes:
        return self.tree(self.size).root

    def describe(self) -> Json:
        """What every read tells the client, which checks it against what it has kept."""
        return {
            "size": self.size,
            "root": self.root().hex(),
            "last_order": self._last_order and self._last_order.hex(),
            "checkpoint": self.checkpoint,
            **self._status,
        }


def _keep_plans_fresh(size: int) -> None:
    """A plan for a small table may scan all of a tenant's rows, and an import outruns ANALYZE."""
    global _planned_at
    if _planned_at and size > 2 * _planned_at + 100:
        _REPLAN.rows()
    elif _planned_at:
        return
    _planned_at = size


def describe(name: str) -> str:
    return json.dumps(Log(name).describe())


def policy(name: str) -> str:
    return json.dumps(Log(name).tenant.rules)


def subtrees(name: str, size: int) -> list[bytes]:
    return _reaching(name, 1, size).tree(size).subtrees


def inclusion_proof(name: str, index: int, size: int) -> list[bytes]:
    return merkle.prove_inclusion(index, size, _reaching(name, index + 1, size).nodes)


def consistency_proof(name: str, old_size: int, size: int) -> list[bytes]:
    return merkle.prove_consistency(old_size, size, _reaching(name, old_size, size).nodes)


def check_checkpoint(name: str, note: str) -> bool:
    """Check a new checkpoint against the log, and say whether it is newer than the last."""
    log = Log(name)
    checkpoint = Checkpoint.parse(note, log.tenant)
    checkpoint.require_within(log.tenant, log.size)
    checkpoint.require_signed(log.tenant)
    checkpoint.require_root(log.tree(checkpoint.size).root)
    return (
        log.checkpoint is None or checkpoint.age > Checkpoint.parse(log.checkpoint, log.tenant).age
    )


def _reaching(name: str, start: int, size: int) -> Log:
    log = Log(name)
    if not 1 <= start <= size <= log.size:
        raise Invalid(f"that range is not within the log's {log.size} entries")
    return log
