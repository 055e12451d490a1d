"""The head map: a tree of hashes over the latest entry of every memory's chains."""

from collections.abc import Collection
from hashlib import sha256

from .chains import MARK_BYTES, Memories

BUCKET, BRANCH = b"\x02", b"\x03"
MAX_BUCKET = 16
ITEM_BYTES = 16 + 2 * MARK_BYTES
NO_ENTRY = "00" * 32

# Where an id has its digits, between the hyphens.
PLACES = [place for place in range(36) if place not in (8, 13, 18, 23)]


def map_root(memories: Memories) -> bytes:
    def item(memory: str) -> bytes:
        marks = memories.provenance.mark(memory) + memories.epistemic.mark(memory)
        return bytes.fromhex(memory.replace("-", "")) + marks

    def node_hash(ids: Collection[str], depth: int) -> bytes:
        if len(ids) <= MAX_BUCKET:
            return sha256(BUCKET + b"".join(sorted(map(item, ids)))).digest()
        groups: dict[str, list[str]] = {digit: [] for digit in "0123456789abcdef"}
        for memory in ids:
            groups[memory[PLACES[depth]]].append(memory)
        children = (node_hash(group, depth + 1) for group in groups.values())
        return sha256(BRANCH + b"".join(children)).digest()

    return node_hash(memories.rows, 0)


def look_up(memory: str, root: bytes, nodes: dict[bytes, bytes]) -> dict[str, str | None]:
    """The hash of each chain's head, or KeyError if `nodes` lacks one on the way.

    `nodes` are under their hashes and `root` is a true one, so each node reached is well formed.
    """
    digits = memory.replace("-", "")
    node, path = nodes[root], iter(digits)
    while node.startswith(BRANCH):
        start = 1 + 32 * int(next(path), 16)
        node = nodes[node[start : start + 32]]
    items = (node[start : start + ITEM_BYTES].hex() for start in range(1, len(node), ITEM_BYTES))
    item = next((item for item in items if item.startswith(digits)), digits + "00" * 2 * MARK_BYTES)
    heads = {"provenance": item[32:96], "epistemic": item[112:176]}
    return {chain: None if head == NO_ENTRY else head for chain, head in heads.items()}
