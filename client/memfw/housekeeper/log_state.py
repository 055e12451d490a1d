"""The log as a housekeeper knows it: a signed head map, and each later entry signed or checked."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from memfw._core.account.credentials import Keyring
from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection, value
from memfw._core.proofs import replay
from memfw._core.proofs.log_verifier import Signed
from memfw_pl.ledger.checkpoint import Checkpoint, log_name
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.freshness import Latest, require_continues, signed_mark
from memfw_pl.ledger.headmap import EMPTY, HeadMap, Marks, SignedMap
from memfw_pl.ledger.merkle import Tree
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.violation import require


class LogState(NamedTuple):
    """By default, of a log with no entries."""

    tenant: Tenant
    tree: Tree = Tree()
    start: bytes = b""  # the root of the checkpoint that it was followed from
    map_root: bytes = EMPTY
    moved: Mapping[str, Marks] = {}

    def latest(self, nodes: Collection[bytes] = ()) -> Latest:
        heads = HeadMap(self.map_root)
        heads.learn(nodes)
        return Latest(self.tenant, self.tree.size, heads, self.moved)

    def publish(self, connection: Connection, keyring: Keyring) -> tuple[Checkpoint, "LogState"]:
        """Sign and store a checkpoint with its head map. Returns it, and the state after it."""
        tenant, tree = self.tenant, self.tree
        heads = self.latest(_map_nodes(connection, tenant.name, self.moved)).map
        root, _ = heads.after(self.moved)
        key, signer = keyring.pick(tenant.housekeepers_at(tree.size - 1), "housekeeper")
        checkpoint = Checkpoint(log_name(tenant), tenant.generation, tree.size, tree.root)
        stamp = checkpoint.key_id(key.public) + signer.sign(checkpoint.message)
        checkpoint = checkpoint._replace(stamps=(stamp,))
        mapped = SignedMap(root.hex(), tenant.hashes[-1])
        stored = bytes.fromhex(mapped.stored) + signer.sign(mapped.message(checkpoint))
        connection.execute(queries.PUBLISH, [checkpoint.note, stored, tenant.name])
        return checkpoint, LogState(tenant, tree, tree.root, root)


def catch_up(connection: Connection, known: LogState | None, signed: Signed, log: Json) -> LogState:
    """The state of a locked `log`, which must hold all that was `known`. That is it, if no more."""
    tenant, state, order = signed.latest.tenant, known, signed.order
    if known:
        gone = "entries that were just signed are gone"
        require(known.tree.size <= log["size"], "rollback", gone)
    if state and (state.start, state.map_root) == (signed.checkpoint.root, signed.latest.map.root):
        order = state.tenant.hashes[-1]
    else:
        if known:
            replay.require_prefix(connection, tenant.name, known.tree.size, known.tree.root, log)
        tree = replay.tree_at(connection, tenant.name, signed.checkpoint)
        state = LogState(tenant, tree, tree.root, signed.latest.map.root, signed.latest.moved)
    if state.tree.size < log["size"]:
        state, order = _follow(connection, state._replace(tenant=tenant), order, log["size"])
    require(state.tree.root.hex() == log["root"], "fork", "the log is not the one that was signed")
    require(tenant.hashes[-1] == order, "stale", "the tenant chain does not end at its true head")
    return state


def _follow(connection: Connection, state: LogState, order: str, size: int) -> tuple[LogState, str]:
    """Over entries that another housekeeper signed. Also returns the tenant chain's head."""
    tenant, moved = state.tenant, dict(state.moved)
    state = state._replace(tree=Tree(state.tree.size, state.tree.subtrees), moved=moved)
    for page in replay.pages(connection, tenant.name, state.tree, size):
        memories = {entry.memory for entry, _ in page if entry.memory}
        latest = state.latest(_map_nodes(connection, tenant.name, memories))
        for entry, signature in page:
            tenant.require_signed(entry, signature)
            if entry.memory:
                true = latest.of(entry.memory)
                require_continues(true.get(entry.chain), entry)
                moved[entry.memory] = true | {entry.chain: signed_mark(entry.hash, signature)}
            else:
                require_continues(order, entry)
                order = entry.hash.hex()
    return state, order


def _map_nodes(connection: Connection, tenant: str, memories: Collection[str]) -> list[bytes]:
    return replay.decoded(value(connection, queries.MAP_NODES, tenant, list(memories)))
