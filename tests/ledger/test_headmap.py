import hashlib
import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memfw_pl.ledger.headmap import EMPTY, HeadMap
from memfw_pl.ledger.violation import Violation


def root_by_the_spec(heads, prefix=""):
    items = sorted(
        uuid.UUID(memory).bytes + bytes.fromhex(own["provenance"] + own.get("epistemic", "00" * 40))
        for memory, own in heads.items()
        if uuid.UUID(memory).hex.startswith(prefix)
    )
    if len(items) <= 16:
        return hashlib.sha256(b"\2" + b"".join(items)).digest()
    children = (root_by_the_spec(heads, f"{prefix}{digit:x}") for digit in range(16))
    return hashlib.sha256(b"\3" + b"".join(children)).digest()


def grown(seed, steps, bits):
    """A map after some rounds of writes and changes, with its stored nodes and the true heads."""
    chance, heads, root, stored = random.Random(seed), {}, EMPTY, {}
    for size in steps:
        new = [str(uuid.UUID(int=chance.getrandbits(bits))) for _ in range(size)]
        moved = {memory: {"provenance": chance.randbytes(40).hex()} for memory in new}
        for memory in chance.sample(sorted(heads), len(heads) // 3):
            moved[memory] = {chance.choice(["provenance", "epistemic"]): chance.randbytes(40).hex()}
        root, changed = opened(root, stored.values()).after(moved)
        stored |= changed
        heads |= {memory: heads.get(memory, {}) | own for memory, own in moved.items()}
    return root, stored, heads


def opened(root, nodes):
    heads = HeadMap(root)
    heads.learn(nodes)
    return heads


# Ids of few bits share all but their last digits.
@given(st.integers(), st.lists(st.integers(0, 40), max_size=4), st.sampled_from([7, 128]))
def test_a_map_that_grew_in_steps_is_the_one_built_at_once(seed, steps, bits):
    root, stored, heads = grown(seed, steps, bits)
    assert (root, stored) == HeadMap().after(heads)
    whole = opened(root, stored.values())
    assert {memory: whole.heads(memory) for memory in heads} == heads
    assert whole.heads(str(uuid.UUID(int=2**127 + 2**9))) == {}


@pytest.mark.parametrize("size", [0, 1, 16, 17, 300])
def test_the_root_is_as_specified(size):
    root, _, heads = grown(size, [size, 0], 128)
    assert root == root_by_the_spec(heads)


def test_a_path_suffices_and_each_of_its_bytes_counts():
    root, stored, heads = grown(1, [300], 128)
    memory = next(iter(heads))
    path = opened(root, stored.values()).path(memory)
    assert len(path) > 1
    assert opened(root, path).heads(memory) == heads[memory]
    for place, node in enumerate(path):
        for at in range(len(node)):
            damaged = node[:at] + bytes([node[at] ^ 1]) + node[at + 1 :]
            with pytest.raises(Violation, match="head map"):
                opened(root, [*path[:place], damaged, *path[place + 1 :]]).heads(memory)
