"""Whatever is done to the input, the result is a report, and no real change verifies."""

import json
from codecs import BOM_UTF8
from contextlib import suppress
from copy import deepcopy
from string import hexdigits

import rfc8785
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from memfw_verify import verify
from memfw_verify.cli import main
from tests.verifier.builder import check, encode, every_kind, memory_id, public, sign, tag

LEDGER = every_kind()
LINES = LEDGER.export()
CHECKPOINT = LEDGER.checkpoint()
HITS = [LEDGER.hit(memory_id(0))]
PROOF = LEDGER.proof(HITS, 11, "housekeeper")
RECEIPT = LEDGER.receipt(HITS, proof=PROOF)

ODD = [None, True, 0, -1, 0.5, 2**53, 10**30, "", "\ud800", "\x1b[2J", [], [[]], {}, {"é": 1}]
SIGNABLE = [None, True, 0, -1, 2**53 - 1, "", "user", memory_id(0), "00" * 32, [], [[]], {}]
SCRAPS = st.binary(max_size=3) | st.sampled_from([b"\n", b'"', b"\\", b"[", b"9" * 30, b"\\ud800"])

quick = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def splice(data, draw):
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(SCRAPS) + data[start + draw(st.integers(0, 3)) :]


def places(value):
    """Each container and key within a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutate(value, draw, replacements):
    value = deepcopy(value)
    spots = list(places(value))
    parent, key = spots[draw(st.integers(0, len(spots) - 1))]
    if draw(st.integers(0, 4)):
        parent[key] = draw(st.sampled_from(replacements))
    else:
        del parent[key]
    return value


def verifies(report):
    for problem in report.problems:
        assert f"{problem.reason}{problem.memory}{problem.detail}".isprintable()
    return report.ok


@quick
@given(st.data())
def test_damaged_export_bytes(data):
    lines = encode(LINES)
    at = data.draw(st.integers(0, len(lines) - 1))
    lines[at] = splice(lines[at], data.draw)
    if verifies(verify(lines, public("root"))):
        assert json.loads(lines[at]) == LINES[at]


@quick
@given(st.data())
def test_damaged_export_values(data):
    lines = mutate(LINES, data.draw, ODD)
    if verifies(check(lines)):
        assert lines[:28] + lines[29:] == LINES[:28] + LINES[29:]  # an erased line's flag is free


@settings(quick, max_examples=400)
@given(st.data())
def test_damaged_entries_that_the_housekeeper_signs(data):
    lines, at = list(LINES), data.draw(st.integers(1, len(LEDGER.entries)))
    original = json.loads(lines[at]["body"])
    entry = mutate(original, data.draw, SIGNABLE)
    signer = "housekeeper" if original["epoch"] == 1 else "housekeeper 2"
    if data.draw(st.booleans()):
        with suppress(KeyError, TypeError):  # the owner signs too, if an order is left
            order = rfc8785.dumps(entry["detail"]["order"])
            entry["detail"]["signature"] = sign(
                "root" if at < 17 else "root 2", tag("order") + order
            )
    body = rfc8785.dumps(entry)
    lines[at] = lines[at] | {"body": body.decode(), "signature": sign(signer, tag("entry") + body)}
    assert verifies(check(lines)) == (lines == LINES)


@quick
@given(st.data())
def test_damaged_checkpoints(data):
    note = splice(CHECKPOINT.encode(), data.draw).decode(errors="surrogateescape")
    assert verifies(check(LINES, checkpoint=note)) == (note.rstrip() == CHECKPOINT.rstrip())


@quick
@given(st.data())
def test_damaged_receipts(data):
    if data.draw(st.booleans()):
        receipt = splice(RECEIPT, data.draw)
    else:
        receipt = json.dumps(mutate(json.loads(RECEIPT), data.draw, ODD)).encode()
    if verifies(check(LINES, receipt=receipt)):
        assert json.loads(receipt) == json.loads(RECEIPT)


@quick
@given(st.data())
def test_damaged_proofs_that_the_receipt_key_signs(data):
    proof = mutate(PROOF, data.draw, SIGNABLE)
    assert verifies(check(LINES, receipt=LEDGER.receipt(HITS, proof=proof))) == (proof == PROOF)


@quick
@given(data=st.data(), in_file=st.booleans())
def test_damaged_keys(tmp_path_factory, data, in_file):
    digits = public("root").hex().encode()
    given = splice(data.draw(st.sampled_from([digits, digits.upper()])), data.draw)
    argument = given.decode(errors="surrogateescape")
    if in_file:
        file = tmp_path_factory.getbasetemp() / "fuzzed key"
        file.write_bytes(data.draw(st.sampled_from([b"", BOM_UTF8])) + given)
        argument, meant = str(file), argument.strip()
    else:
        meant = argument
    result = CliRunner().invoke(
        main, ["-", f"--key={argument}"], input=b"".join(encode(LINES)), catch_exceptions=False
    )
    is_key = len(meant) == 64 and set(meant) <= set(hexdigits)
    assert result.exit_code == (int(meant.lower() != digits.decode()) if is_key else 2)
