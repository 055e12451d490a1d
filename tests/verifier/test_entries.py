"""The nine steps that every entry takes, and the tenant chain's orders."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import rfc8785

from memfw_verify import signatures, verify
from tests.verifier.builder import (
    POLICY,
    ZEROS,
    Ledger,
    check,
    encode,
    every_kind,
    first,
    memory_id,
    public,
    tree_root,
)


def test_an_honest_ledger_verifies():
    ledger = every_kind()
    report = ledger.verify()
    assert (report.ok, report.reason, report.problems) == (True, None, [])
    assert (report.tenant, report.entries, report.memories) == ("acme", 24, 4)
    assert (report.withheld, report.restores) == (0, [18])
    assert report.root == tree_root(ledger.bodies).hex()


@pytest.mark.parametrize(
    "fields",
    [
        {"v": 4},
        {"v": 1},
        {"v": True},
        {"index": "3"},
        {"chain": "other"},
        {"chain": "tenant"},
        {"memory": None},
        {"memory": memory_id(0).upper()},
        {"position": False},
        {"previous": "00"},
        {"time": 1.5},
        {"by": 1},
        {"note": "text"},
        {"detail": None},
        {"state": []},
        {"extra": 1},
        {"by": "x" * 64 * 1024},
    ],
    ids=lambda fields: str(fields)[:24],
)
def test_a_misshapen_body_is_malformed(fields):
    ledger = Ledger()
    ledger.append("provenance", memory_id(0), "write", {}, {}, **fields)
    assert first(ledger.verify()) == ("malformed", 3)


@pytest.mark.parametrize("body", [None, 5, "", "[]", "\ud800"], ids=ascii)
def test_a_body_that_is_no_entry_is_malformed(body):
    lines = Ledger().export()
    lines[2]["body"] = body
    assert first(check(lines)) == ("malformed", 1)


def test_a_respaced_body_is_malformed():
    lines = Ledger().export()
    lines[2]["body"] = json.dumps(json.loads(lines[2]["body"]))
    assert first(check(lines)) == ("malformed", 1)


def test_another_tenants_log_is_refused():
    lines = Ledger().export()
    lines[0]["tenant"] = "rival"
    assert first(check(lines)) == ("wrong_tenant", 0)


def test_a_removed_repeated_or_moved_entry_is_a_gap():
    lines = every_kind().export()
    assert first(check(lines[:5] + lines[6:])) == ("log_gap", 4)
    assert first(check(lines[:6] + lines[5:])) == ("log_gap", 5)
    assert first(check([*lines[:5], lines[6], lines[5], *lines[7:]])) == ("log_gap", 4)


@pytest.mark.parametrize("root_key", [public("stranger"), b"", bytes(32), bytes(33)], ids=len)
def test_a_log_under_another_root_key_is_refused(root_key):
    assert first(verify(encode(Ledger().export()), root_key)) == ("bad_order", 0)


def test_the_housekeeper_cannot_give_orders():
    ledger = Ledger()
    ledger.set_policy(POLICY, owner="housekeeper")
    assert ledger.refusal() == "bad_order: the root key did not sign the order"


def test_a_rotated_root_key_gives_no_more_orders():
    ledger = Ledger()
    ledger.grant("root", "root 2")
    ledger.set_policy(POLICY)
    ledger.set_policy(POLICY, owner="root")
    assert ledger.refusal() == "bad_order: the root key did not sign the order"


def test_the_first_serial_is_above_zero():
    ledger = Ledger(bare=True)
    ledger.serial = -10
    ledger.grant("housekeeper", "housekeeper")
    assert ledger.refusal() == "bad_order: the order's serial does not rise"


@pytest.mark.parametrize(
    ("kind", "terms", "detail"),
    [
        ("policy", {"policy": POLICY, "serial": 30}, "serial does not rise"),
        ("policy", {"policy": POLICY, "tenant": "rival"}, "another tenant"),
        ("policy", {"policy": POLICY, "kind": "grant"}, "another kind"),
        ("policy", {"policy": POLICY, "extra": 1}, "misshapen"),
        ("policy", {"policy": POLICY | {"judges": "judge"}}, "misshapen"),
        ("policy", {"policy": POLICY | {"thresholds": {}}}, "misshapen"),
        ("erase", {}, "unknown kind"),
        ("grant", {"role": "reviewer", "key": ZEROS}, "misshapen"),
        ("grant", {"role": "receipt", "key": public("root").hex()}, "had this key"),
        ("grant", {"role": "housekeeper", "key": public("receipt").hex()}, "had this key"),
        ("revoke", {"role": "root", "epoch": 1}, "misshapen"),
        ("revoke", {"role": "receipt", "epoch": 2}, "no such key"),
    ],
)
def test_a_signed_order_must_still_be_valid(kind, terms, detail):
    ledger = Ledger()
    ledger.order(kind, terms)
    assert ledger.refusal().startswith("bad_order") and detail in ledger.refusal()


def test_a_revoked_key_is_neither_revoked_nor_granted_again():
    twice, back = Ledger(), Ledger()
    twice.revoke("receipt", 1)
    twice.revoke("receipt", 1)
    back.revoke("receipt", 1)
    back.grant("receipt", "receipt")
    assert twice.refusal() == "bad_order: no such key is in use"
    assert back.refusal() == "bad_order: the tenant has had this key before"


@pytest.mark.parametrize("terms", [{"size": 2}, {"root": ZEROS}])
def test_a_restore_order_fits_one_log_only(terms):
    ledger = Ledger()
    ledger.restore("housekeeper 2", **terms)
    assert ledger.refusal() == "bad_order: the restore was ordered for another log"


def test_the_tenant_state_cannot_hide_a_key():
    ledger = Ledger()
    ledger.keys.pop()
    ledger.set_policy(POLICY)
    assert first(ledger.verify()) == ("bad_transition", 3)


def test_a_key_never_granted_signs_nothing():
    ledger = Ledger()
    ledger.write(epoch=2)
    assert first(ledger.verify()) == ("bad_key", 3)


def test_a_rotated_key_signs_its_own_end_and_no_more():
    ledger = Ledger()
    ledger.grant("housekeeper", "housekeeper 2", epoch=1, signer="housekeeper")
    ledger.write(epoch=1, signer="housekeeper")
    assert first(ledger.verify()) == ("bad_key", 4)


def test_a_revoked_key_signs_nothing_and_can_be_replaced():
    stale, replaced = Ledger(), Ledger()
    stale.revoke("housekeeper", 1)
    stale.write()
    replaced.revoke("housekeeper", 1)
    replaced.grant("housekeeper", "housekeeper 2")
    replaced.remember()
    assert first(stale.verify()) == ("bad_key", 4)
    assert replaced.verify().ok


def test_an_edited_entry_fails_its_signature_before_any_rule():
    lines = every_kind().export()
    entry = json.loads(lines[4]["body"])
    entry["state"]["weight"] = 3000
    lines[4]["body"] = rfc8785.dumps(entry).decode()
    report = check(lines)
    assert first(report) == ("bad_signature", 3)
    assert report.problems[0].memory == memory_id(0)


@pytest.mark.parametrize("field", ["signature", "transition"])
@pytest.mark.parametrize("value", [None, 1, [], "00", "zz" * 64, "00" * 64], ids=range(6))
def test_a_signature_of_any_wrong_form_fails(field, value):
    lines = every_kind().export()
    lines[12][field] = value
    assert first(check(lines)) == ("bad_signature", 11)


def test_only_an_outcome_has_a_transition_signature():
    lines = every_kind().export()
    lines[4]["transition"] = lines[12]["transition"]
    assert first(check(lines)) == ("bad_signature", 3)


@pytest.mark.parametrize("fields", [{"position": 2}, {"previous": ZEROS}, {"previous": None}])
def test_an_entry_must_continue_its_chain(fields):
    ledger = Ledger()
    ledger.retire(ledger.write(), **fields)
    assert first(ledger.verify()) == ("broken_chain", 4)


@pytest.mark.parametrize(("batch", "ahead"), [(1, 0), (1, 8), (2000, 2), (10**6, 2)])
def test_the_first_forgery_is_reported_however_the_work_is_shared(monkeypatch, batch, ahead):
    monkeypatch.setattr(signatures, "BATCH_BYTES", batch)
    monkeypatch.setattr(signatures, "AHEAD", ahead)
    for index in range(23):
        lines = every_kind().export()
        lines[index + 1]["signature"] = lines[index + 2]["signature"] = "00" * 64
        lines[index + 3] = "a later malformed line"
        with ThreadPoolExecutor(3) as pool:
            report = check(lines, pool=pool)
        assert report == check(lines)
        assert (first(report), len(report.problems)) == (("bad_signature", index), 1)
        assert (report.entries, report.memories, report.root) == (index, 0, None)
        assert report.restores == ([18] if index > 18 else [])
