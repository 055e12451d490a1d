"""The bytes that are hashed and signed."""

import hashlib
import json

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st
from nacl.signing import SigningKey

from memfw_pl.ledger import encoding
from memfw_pl.ledger.encoding import MAX_INTEGER, canonical, is_plain
from memfw_pl.ledger.signature import signed_by

SALT = "ab" * 32
ASCII = st.text(st.characters(max_codepoint=127), max_size=4)
SCALARS = st.none() | st.booleans() | st.integers(-MAX_INTEGER, MAX_INTEGER) | st.text()


def documents(scalars, keys):
    return st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4),
        max_leaves=10,
    )


@given(documents(SCALARS, ASCII))
def test_the_formats_subset_is_plain_and_encodes_as_rfc_8785(value):
    assert is_plain(value)
    assert canonical(value) == rfc8785.dumps(value)


@given(documents(SCALARS | st.floats() | st.integers(), ASCII | st.sampled_from("\ufb33😂")))
def test_nothing_that_is_plain_differs_from_rfc_8785(value):
    assert not is_plain(value) or canonical(value) == rfc8785.dumps(value)


def test_every_character_is_escaped_and_every_ascii_key_sorted_as_in_rfc_8785():
    text = "".join(chr(point) for point in range(0x110000) if not 0xD800 <= point <= 0xDFFF)
    value = {chr(point): point for point in reversed(range(128))} | {"text": text}
    assert canonical(value) == rfc8785.dumps(value)


@pytest.mark.parametrize("value", [1.0, 2**53, -(2**53), {"é": 1}, b"bytes", (1,)])
def test_a_value_outside_the_subset_is_not_plain_at_any_depth(value):
    assert not is_plain(value)
    assert not is_plain({"a": [value]})


@pytest.mark.parametrize(("start", "end"), [("[", "]"), ('{"a":', "}")])
def test_nesting_stops_at_16(start, end):
    assert is_plain(json.loads(start * 16 + "0" + end * 16))
    assert not is_plain(json.loads(start * 17 + "0" + end * 17))


def parses(body):
    try:
        return [encoding.parse_canonical(body)]
    except ValueError:
        return []


@given(documents(SCALARS | st.floats() | st.integers(), ASCII | st.just("é")))
def test_only_the_canonical_form_of_a_plain_value_parses(value):
    body = canonical(value)
    assert parses(body) == ([value] if is_plain(value) else [])
    assert not parses(body + b" ")
    assert (escaped := json.dumps(value).encode()) == body or not parses(escaped)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (b"%d" % MAX_INTEGER, b"%d" % (MAX_INTEGER + 1)),
        (b"%d" % -MAX_INTEGER, b"%d" % (-MAX_INTEGER - 1)),
        (b"0", b"-0"),
        (b"100", b"1e2"),
        (b'{"a":1}', b'{"a":1,"a":1}'),
        ('{"e":"é"}'.encode(), b'{"\\u00e9":"e"}'),
        (b'"\\u0000"', b'"\\ud800"'),
        (b'[{"a":' * 8 + b'"[{"' + b"}]" * 8, b'[{"a":' * 8 + b"[]" + b"}]" * 8),
    ],
)
def test_parsing_at_the_edges_of_the_subset(good, bad):
    assert parses(good) == [json.loads(good)]
    assert not parses(bad)


ALIKE = documents(st.sampled_from([None, True, False, 0, 1, 1.0, "1"]), st.sampled_from("ab"))


@given(ALIKE, ALIKE)
def test_values_are_the_same_if_their_bytes_are(left, right):
    recast = json.loads(json.dumps(left).replace("true", "1").replace("1.0", "true"))
    for other in (right, recast):
        assert encoding.same(left, other) == (canonical(left) == canonical(other))


def test_true_is_not_one():
    assert encoding.same({"a": 1, "b": 2}, {"b": 2, "a": 1})
    assert not encoding.same({"a": True}, {"a": 1})
    assert not encoding.one_of(1)(True)
    assert not encoding.of_type(int)(True)


def test_a_commitment_opens_only_with_its_name_salt_and_value():
    committed = hashlib.sha256(b"memfw note v1\n" + b"\xab" * 32 + b'"why"').hexdigest()
    assert encoding.opens(committed, "note", SALT, "why")
    assert not encoding.opens(committed, "content", SALT, "why")
    assert not encoding.opens(committed, "note", SALT, "why?")
    for salt in ("cd" * 32, SALT.upper(), SALT + "\n", SALT[2:], None, 7):
        assert not encoding.opens(committed, "note", salt, "why")


def test_a_signature_holds_only_for_its_key_and_message_and_in_one_spelling():
    key = SigningKey(bytes(32))
    public, signature = bytes(key.verify_key).hex(), key.sign(b"text").signature.hex()
    other = bytes(SigningKey(b"\1" * 32).verify_key).hex()
    assert signed_by(public, b"text", signature)
    assert not signed_by(other, b"text", signature)
    assert not signed_by(public, b"test", signature)
    # Bytes moved from the message to the signature spell the same signed string.
    assert not signed_by(public, b"ext", signature + b"t".hex())
    for misspelt in (signature.upper(), signature[2:], None):
        assert not signed_by(public, b"text", misspelt)
