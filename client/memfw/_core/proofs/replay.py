"""Reading a stretch of the log, for heads that no signed map gives."""

import base64
from collections.abc import Iterable, Iterator

from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection, value
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Entry
from memfw_pl.ledger.freshness import Moved, signed_mark
from memfw_pl.ledger.merkle import Tree, check_consistency
from memfw_pl.ledger.violation import require

PAGE = 5000


def tree_at(connection: Connection, tenant: str, checkpoint: Checkpoint) -> Tree:
    subtrees = value(connection, queries.SUBTREES, checkpoint.size, tenant)
    require(len(subtrees) == checkpoint.size.bit_count(), "fork", "the Merkle nodes are wrong")
    tree = Tree(checkpoint.size, subtrees)
    checkpoint.require_root(tree.root)
    return tree


def require_prefix(connection: Connection, tenant: str, size: int, root: bytes, log: Json) -> None:
    proof = value(connection, queries.CONSISTENCY_PROOF, size, log["size"], tenant)
    require(
        check_consistency(proof, size, root, log["size"], bytes.fromhex(log["root"])),
        "fork",
        f"the log does not extend the {size} entries that were signed",
    )


def pages(
    connection: Connection, tenant: str, tree: Tree, size: int
) -> Iterator[list[tuple[Entry, str]]]:
    """The entries that grow `tree` to this size, with their signatures, which are unchecked."""
    while tree.size < size:
        asked = [tree.size, min(tree.size + PAGE, size), tenant]
        page = []
        for signed in connection.execute(queries.ENTRIES_BETWEEN, asked):
            entry = Entry.parse(signed["body"])
            require(entry.index == tree.size, "log_gap", f"entry {tree.size} is missing")
            tree.append(entry.hash)
            page.append((entry, signed["signature"]))
        require(tree.size == asked[1], "log_gap", f"entry {tree.size} is missing")
        yield page


def moved_up_to(
    connection: Connection,
    tenant: str,
    mapped: Checkpoint | None,
    checkpoint: Checkpoint,
    audited: bool,
) -> tuple[Moved, str | None]:
    """The heads that moved after the `mapped` checkpoint, and the tenant chain's if it did."""
    tree = tree_at(connection, tenant, mapped) if mapped else Tree()
    moved: Moved = {}
    order = None
    for page in pages(connection, tenant, tree, checkpoint.size):
        for entry, signature in page:
            vouched = mapped or audited or entry.format == 1
            require(vouched, "bad_checkpoint", "the checkpoint's head map is gone")
            if entry.memory:
                moved.setdefault(entry.memory, {})[entry.chain] = signed_mark(entry.hash, signature)
            else:
                order = entry.hash.hex()
    checkpoint.require_root(tree.root)
    return moved, order


def decoded(nodes: Iterable[str]) -> list[bytes]:
    return list(map(base64.b64decode, nodes))
