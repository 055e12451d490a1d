"""A tenant's log as the tables hold it: its keys, its tree, its checkpoint and its proofs."""

import base64
import functools
import json

import plpy

from memfw_pl.ledger import merkle
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.encoding import Json, is_hash
from memfw_pl.ledger.freshness import Latest
from memfw_pl.ledger.headmap import HeadMap, SignedMap
from memfw_pl.ledger.limits import Invalid
from memfw_pl.ledger.tenant import Distrusts, Tenant
from memfw_pl.ledger.violation import Violation, require
from memfw_pl.server.spi import Function, Query

_TIP = Query("SELECT * FROM memfw._tips WHERE tenant = $1", "text")
_END = Query(
    "SELECT root_key, size, last_order, waiting, old_format FROM memfw._tips WHERE tenant = $1",
    "text",
)
_MAP_PATHS = Query("SELECT * FROM memfw_internal._map_paths($1, $2) node", "text", "uuid[]")
_REPLAN = Function("_replan")
_ORDERS = Function("orders")
_ORDER_NOTES = Function("_order_notes")
_NODES = Query(
    "SELECT index, nodes FROM memfw.entries WHERE tenant = $1 AND index = ANY($2)",
    "text",
    "int8[]",
)

# Replaying the tenant chain costs two signatures an order, so each connection keeps the result.
_replayed: dict[str, tuple[object, Tenant]] = {}
_distrusts: dict[str, tuple[Tenant, Distrusts]] = {}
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
        self.signed_map: str | None = tip.get("map")
        self.waiting: bool = tip["waiting"]
        self.old_format: bool = tip["old_format"]
        self._standby: bool | None = tip.get("standby")
        self._map = HeadMap(bytes.fromhex(SignedMap.parse(self.signed_map or "").root))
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

    @property
    def distrusts(self) -> Distrusts:
        tenant, known = self.tenant, _distrusts.get(self.name)
        if known is None or known[0] is not tenant:
            notes = json.loads(_ORDER_NOTES.value(self.name)) if tenant.distrusts else ()
            known = _distrusts[self.name] = tenant, tenant.distrusted(notes)
        return known[1]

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

    @functools.cached_property
    def latest(self) -> Latest | None:
        """The heads at the checkpoint, as far as `look_up` has gone. 0.1.0 signed none."""
        if self.signed_map is None:
            return None
        tenant, signed = self.tenant, SignedMap.parse(self.signed_map)
        checkpoint = Checkpoint.parse(self.checkpoint, tenant)
        signed.require_signed(checkpoint, tenant.housekeepers_at(checkpoint.size - 1))
        return Latest(tenant, checkpoint.size, self._map, {})

    def look_up(self, memories: list[str]) -> None:
        """Read the head map on the way to these memories. A gap is no fault of any of them."""
        if memories and self.latest:
            self._map.learn(row["node"] for row in _MAP_PATHS.rows(self.name, memories))
            for memory in filter(None, memories):
                self._map.path(memory)

    def describe(self) -> Json:
        """What every read tells the client, which checks it against what it has kept."""
        return {
            "size": self.size,
            "root": self.root().hex(),
            "last_order": self._last_order and self._last_order.hex(),
            "checkpoint": self.checkpoint,
            "map": self.signed_map,
            "nodes": [base64.b64encode(node).decode() for node in self._map.nodes.values()],
            "standby": self._standby,
            "waiting": self.waiting,
            "old_format": self.old_format,
        }


def _keep_plans_fresh(size: int) -> None:
    """A plan for a small table may scan all of a tenant's rows, and an import outruns ANALYZE."""
    global _planned_at
    if _planned_at and size > 2 * _planned_at + 100:
        _REPLAN.rows()
    elif _planned_at:
        return
    _planned_at = size


def describe(name: str, memories: list[str]) -> str:
    log = Log(name)
    log.look_up(memories)
    return json.dumps(log.describe())


def policy(name: str) -> str:
    return json.dumps(Log(name).tenant.rules)


def subtrees(name: str, size: int) -> list[bytes]:
    return _reaching(name, 1, size).tree(size).subtrees


def inclusion_proof(name: str, index: int, size: int) -> list[bytes]:
    return merkle.prove_inclusion(index, size, _reaching(name, index, size, 1).nodes)


def consistency_proof(name: str, old_size: int, size: int) -> list[bytes]:
    return merkle.prove_consistency(old_size, size, _reaching(name, old_size, size).nodes)


def _reaching(name: str, start: int | None, size: int | None, offset: int = 0) -> Log:
    log = Log(name)
    if start is None or size is None or not 1 <= start + offset <= size <= log.size:
        raise Invalid(f"that range is not within the log's {log.size} entries")
    return log
