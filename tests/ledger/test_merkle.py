"""The log against the recursive definitions in RFC 6962, section 2.1."""

from functools import cache
from hashlib import sha256

import pytest

from memfw_pl.ledger import merkle

SIZE = 64
ENTRIES = [b"entry %d" % index for index in range(SIZE)]
OTHER = sha256(b"other").digest()


def split(start, end):
    width = 1
    while 2 * width < end - start:
        width *= 2
    return start + width


@cache
def root(start, end):
    if end - start < 2:
        return sha256(b"\0" + ENTRIES[start] if end > start else b"").digest()
    middle = split(start, end)
    return sha256(b"\1" + root(start, middle) + root(middle, end)).digest()


def path(index, start, end):
    if end - start == 1:
        return []
    middle = split(start, end)
    if index < middle:
        return [*path(index, start, middle), root(middle, end)]
    return [*path(index, middle, end), root(start, middle)]


def subproof(old, start, end):
    if old == end:
        return [root(start, end)] if start else []
    middle = split(start, end)
    if old <= middle:
        return [*subproof(old, start, middle), root(middle, end)]
    return [*subproof(old, middle, end), root(start, middle)]


def damaged(proof):
    yield [*proof, OTHER]
    yield [OTHER, *proof]
    for at, node in enumerate(proof):
        yield [*proof[:at], bytes([node[0] ^ 1]) + node[1:], *proof[at + 1 :]]
        yield proof[:at] + proof[at + 1 :]


@pytest.fixture(scope="module")
def nodes():
    tree = merkle.Tree()
    return [tree.append(merkle.leaf_hash(entry)) for entry in ENTRIES]


def reader(stored):
    return lambda indexes: [stored[index] for index in indexes]


def test_the_root_at_every_size(nodes):
    for size in range(SIZE + 1):
        assert merkle.root_of(ENTRIES[:size]) == root(0, size)
        assert merkle.read_tree(size, reader(nodes[:size])).root == root(0, size)


def test_a_log_carries_on_from_its_stored_nodes(nodes):
    for index in range(SIZE):
        leaf, read = root(index, index + 1), reader(nodes[:index])
        assert merkle.nodes_for(index, leaf, read) == nodes[index]
        assert merkle.read_tree(index, read).append(leaf) == nodes[index]
    assert len(b"".join(nodes)) == (2 * SIZE - 1) * merkle.HASH_SIZE


def test_every_inclusion_proof_holds_until_it_is_damaged(nodes):
    for size in range(1, SIZE + 1):
        for index in range(size):
            leaf, top = root(index, index + 1), root(0, size)
            proof = merkle.prove_inclusion(index, size, reader(nodes[:size]))
            assert proof == path(index, 0, size)
            assert merkle.check_inclusion(proof, index, size, leaf, top)
            assert not merkle.check_inclusion(proof, index, size, OTHER, top)
            assert not merkle.check_inclusion(proof, index, size, leaf, OTHER)
            for moved in (index - 1, index + 1):
                assert not merkle.check_inclusion(proof, moved, size, leaf, top)
            for broken in damaged(proof):
                assert not merkle.check_inclusion(broken, index, size, leaf, top)


def test_every_consistency_proof_holds_until_it_is_damaged(nodes):
    for size in range(1, SIZE + 1):
        for old in range(1, size + 1):
            before, after = root(0, old), root(0, size)
            proof = merkle.prove_consistency(old, size, reader(nodes[:size]))
            assert proof == subproof(old, 0, size)
            assert merkle.check_consistency(proof, old, before, size, after)
            assert not merkle.check_consistency(proof, old, OTHER, size, after)
            assert not merkle.check_consistency(proof, old, before, size, OTHER)
            for broken in damaged(proof):
                assert not merkle.check_consistency(broken, old, before, size, after)
