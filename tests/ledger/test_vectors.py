"""The public RFC 6962 and RFC 8785 vectors, for the extension and for the verifier."""

import json
from base64 import b64decode

import pytest

import memfw_verify.encoding
import memfw_verify.merkle
from memfw_pl.ledger import encoding, merkle

# The leaves behind the numbered RFC 6962 cases.
LEAVES = [b"", b"\x00", b"\x10", b" !", b"01", b"@ABC", b"PQRSTUVW", bytes(range(0x60, 0x70))]


def cases(shared_data, kind):
    paths = sorted((shared_data / "vectors" / "rfc6962" / kind).rglob("*.json"))
    assert len(paths) == 98
    for path in paths:
        case = json.loads(path.read_bytes())
        for name in case.keys() & {"root", "root1", "root2", "leafHash"}:
            case[name] = b64decode(case[name] or "")
        yield path, case | {"proof": [b64decode(node) for node in case["proof"] or []]}


def document(shared_data, folder, name):
    return (shared_data / "vectors" / "rfc8785" / folder / f"{name}.json").read_bytes()


def test_inclusion_proofs(shared_data):
    for path, case in cases(shared_data, "inclusion"):
        claim = (case[name] for name in ("proof", "leafIdx", "treeSize", "leafHash", "root"))
        assert merkle.check_inclusion(*claim) is not case["wantErr"], path


def test_consistency_proofs(shared_data):
    for path, case in cases(shared_data, "consistency"):
        claim = (case[name] for name in ("proof", "size1", "root1", "size2", "root2"))
        assert merkle.check_consistency(*claim) is not case["wantErr"], path


def test_both_trees_reach_the_published_roots(shared_data):
    published = {
        case[f"size{end}"]: case[f"root{end}"]
        for path, case in cases(shared_data, "consistency")
        for end in (1, 2)
        if path.stem == "happy-path"
    }
    assert len(LEAVES) in published
    for size, root in published.items():
        tree = memfw_verify.merkle.Tree()
        for leaf in LEAVES[:size]:
            tree.append(memfw_verify.merkle.leaf_hash(leaf))
        assert tree.root() == merkle.root_of(LEAVES[:size]) == root


@pytest.mark.parametrize("name", ["arrays", "structures", "unicode"])
def test_both_encoders_give_the_published_form(shared_data, name):
    expected = document(shared_data, "output", name)
    # `structures` spells an integer as 56.0, which the format leaves to whoever builds the value.
    value = json.loads(document(shared_data, "input", name), parse_float=lambda n: int(float(n)))
    assert encoding.is_plain(value)
    assert encoding.canonical(value) == memfw_verify.encoding.canonical(value) == expected


@pytest.mark.parametrize("name", ["french", "values", "weird"])
def test_both_encoders_refuse_fractions_and_keys_beyond_ascii(shared_data, name):
    value = json.loads(document(shared_data, "input", name))
    assert not encoding.is_plain(value)
    with pytest.raises(ValueError, match=r"not ASCII|not an integer"):
        memfw_verify.encoding.canonical(value)
