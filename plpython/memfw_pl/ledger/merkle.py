"""The RFC 6962 log, with no I/O.

Leaf n completes one subtree for each trailing 1 bit of n. Those hashes, after the leaf's own, are
the entry's *nodes*: two an entry on average, and all that any root or proof needs.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence

HASH_SIZE = 32
EMPTY_ROOT = hashlib.sha256().digest()

# Gives the stored nodes of the entries at these indexes.
NodeReader = Callable[[list[int]], Sequence[bytes]]


def leaf_hash(entry: bytes) -> bytes:
    return hashlib.sha256(b"\0" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\1" + left + right).digest()


class Tree:
    """A log reduced to its full subtrees, largest first: enough to append and to give the root."""

    def __init__(self, size: int = 0, subtrees: Iterable[bytes] = ()) -> None:
        self.size = size
        self.subtrees = list(subtrees)

    def append(self, leaf: bytes) -> bytes:
        """Add a leaf hash and return its nodes."""
        nodes = [leaf]
        for _ in range(_trailing_ones(self.size)):
            nodes.append(node_hash(self.subtrees.pop(), nodes[-1]))
        self.subtrees.append(nodes[-1])
        self.size += 1
        return b"".join(nodes)

    @property
    def root(self) -> bytes:
        return _fold(self.subtrees)


def root_of(entries: Iterable[bytes]) -> bytes:
    tree = Tree()
    for entry in entries:
        tree.append(leaf_hash(entry))
    return tree.root


def read_tree(size: int, read: NodeReader) -> Tree:
    return Tree(size, _subtrees(0, size, read))


def nodes_for(index: int, leaf: bytes, read: NodeReader) -> bytes:
    """The nodes of a new leaf, reading only the subtrees that it completes."""
    start = index + 1 - (1 << _trailing_ones(index))
    return Tree(index, _subtrees(start, index, read)).append(leaf)


def prove_inclusion(index: int, size: int, read: NodeReader) -> list[bytes]:
    """Needs 0 <= index < size."""
    path, _ = _descend(index + 1, size, to_leaf=True)
    return [_fold(_subtrees(start, end, read)) for start, end in path]


def check_inclusion(
    proof: Sequence[bytes], index: int, size: int, leaf: bytes, root: bytes
) -> bool:
    if not 0 <= index < size or len(leaf) != HASH_SIZE:
        return False
    path, _ = _descend(index + 1, size, to_leaf=True)
    if len(proof) != len(path):
        return False
    for sibling, (start, _) in zip(proof, path, strict=True):
        leaf = node_hash(leaf, sibling) if start > index else node_hash(sibling, leaf)
    return leaf == root


def prove_consistency(old_size: int, size: int, read: NodeReader) -> list[bytes]:
    """Needs 0 < old_size <= size."""
    path, start = _descend(old_size, size, to_leaf=False)
    spans = [(start, old_size), *path] if start else path
    return [_fold(_subtrees(start, end, read)) for start, end in spans]


def check_consistency(
    proof: Sequence[bytes], old_size: int, old_root: bytes, size: int, root: bytes
) -> bool:
    if not 0 < old_size <= size:
        return False
    path, start = _descend(old_size, size, to_leaf=False)
    # The subtree that both logs share is left out of the proof when it is the whole old log.
    hashes = list(proof) if start else [old_root, *proof]
    if len(hashes) != len(path) + 1:
        return False
    old = new = hashes[0]
    for sibling, (start, _) in zip(hashes[1:], path, strict=True):
        if start >= old_size:
            new = node_hash(new, sibling)
        else:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
    return old == old_root and new == root


def _descend(edge: int, size: int, to_leaf: bool) -> tuple[list[tuple[int, int]], int]:
    """Walk down to the largest subtree, or the leaf, that ends at `edge`.

    Returns the spans of the siblings passed, lowest first, and where that subtree starts.
    """
    start, end = 0, size
    siblings = []
    while end - start > 1 and (to_leaf or end != edge):
        split = start + (1 << (end - start - 1).bit_length() - 1)
        if edge <= split:
            siblings.append((split, end))
            end = split
        else:
            siblings.append((start, split))
            start = split
    return siblings[::-1], start


def _subtrees(start: int, end: int, read: NodeReader) -> list[bytes]:
    """The full subtrees that cover an aligned span, largest first."""
    width = end - start
    levels = [level for level in reversed(range(width.bit_length())) if width >> level & 1]
    last_leaves = [start + (width >> level << level) - 1 for level in levels]
    stored = read(last_leaves) if levels else []
    return [
        nodes[level * HASH_SIZE : (level + 1) * HASH_SIZE]
        for nodes, level in zip(stored, levels, strict=True)
    ]


def _fold(subtrees: Sequence[bytes]) -> bytes:
    if not subtrees:
        return EMPTY_ROOT
    root = subtrees[-1]
    for left in reversed(subtrees[:-1]):
        root = node_hash(left, root)
    return root


def _trailing_ones(number: int) -> int:
    return (number ^ (number + 1)).bit_length() - 1
