"""Rollbacks and forks, seen against checkpoints and receipts kept outside the database."""

import json
from base64 import b64decode, b64encode
from copy import deepcopy

import pytest

from tests.verifier.builder import LIKELY, ZEROS, Ledger, check, cosignatures, every_kind, memory_id


@pytest.fixture
def ledger():
    ledger = Ledger()
    ledger.remember()
    return ledger


def test_every_earlier_checkpoint_passes(ledger):
    ledger.remember()
    assert all(ledger.verify(checkpoint=ledger.checkpoint(size)).ok for size in range(1, 8))


def test_unknown_signatures_are_ignored_wherever_they_stand(ledger):
    text, own = ledger.checkpoint().split("\n\n")
    others = cosignatures(16, size=5000) + cosignatures(1, name=text.split()[0])
    assert ledger.verify(checkpoint=f"{text}\n\n{others}{own}{others}").ok


def test_a_tenant_may_have_a_slash_or_an_accent():
    assert Ledger("café/7").verify().ok


def test_an_export_needs_a_checkpoint(ledger):
    lines = ledger.export()
    lines[0]["checkpoint"] = None
    assert check(lines).reason == "bad_checkpoint"


def test_an_emptied_log_does_not_verify(ledger):
    header, *_, end = ledger.export()
    assert check([header, end]).reason == "rollback"
    assert check([header | {"checkpoint": None}, end]).reason == "bad_checkpoint"


def _spare_bits(note):
    return note[:-3] + chr(ord(note[-3]) + 1) + note[-2:]


def _other_key_id(note):
    start, _, signature = note.rpartition(" ")
    return f"{start} {b64encode(bytes(4) + b64decode(signature)[4:]).decode()}\n"


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: "",
        lambda note: note.replace("\n5\n", "\n05\n"),
        lambda note: note.replace("\n5\n", "\n0\n"),
        lambda note: note.replace("\n5\n", "\n4\n"),
        lambda note: note.replace("\n5\n", f"\n{'9' * 5000}\n"),
        lambda note: note.replace("\n\n", "\nextension\n\n"),
        lambda note: note.replace("— memfw/acme", "— memfw/other"),
        lambda note: note + Ledger().checkpoint().splitlines(keepends=True)[-1],
        lambda note: note + "no signature\n",
        lambda note: note + cosignatures(1, name="two words"),
        lambda note: note + cosignatures(1, size=2**18),
        lambda note: note.partition("—")[0] + cosignatures(2),
        lambda _: Ledger("rival").checkpoint(),
        _spare_bits,
        _other_key_id,
    ],
)
def test_a_damaged_checkpoint_is_refused(ledger, damage):
    assert ledger.verify(checkpoint=damage(ledger.checkpoint())).reason == "bad_checkpoint"


def test_only_a_housekeeper_key_of_the_time_signs_a_checkpoint(ledger):
    ledger.grant("housekeeper", "housekeeper 2")
    ledger.write()

    def signers(size):
        names = ("root", "receipt", "housekeeper", "housekeeper 2")
        return [
            name for name in names if ledger.verify(checkpoint=ledger.checkpoint(size, name)).ok
        ]

    assert signers(5) == ["housekeeper"]
    assert signers(6) == ["housekeeper", "housekeeper 2"]
    assert signers(7) == ["housekeeper 2"]


def test_rollback(ledger):
    backup = deepcopy(ledger)
    ledger.remember()
    assert backup.verify(checkpoint=ledger.checkpoint()).reason == "rollback"
    assert backup.verify(receipt=ledger.receipt([])).reason == "rollback"


def test_fork(ledger):
    other = deepcopy(ledger)
    ledger.remember(text="one history")
    other.remember(text="another")
    other.remember()
    assert other.verify(checkpoint=ledger.checkpoint()).reason == "fork"
    assert other.verify(receipt=ledger.receipt([])).reason == "fork"


def test_the_owners_restore_supersedes_a_kept_checkpoint_only(ledger):
    backup = deepcopy(ledger)
    ledger.remember()
    backup.restore("housekeeper 2")
    report = backup.verify(checkpoint=ledger.checkpoint())
    assert (report.ok, report.restores) == (True, [5])

    lines = backup.export()
    lines[0]["checkpoint"] = ledger.checkpoint()
    assert check(lines).reason == "rollback"


def test_a_restore_cannot_be_rolled_back(ledger):
    restored = deepcopy(ledger)
    restored.restore("housekeeper 2")
    ledger.remember()
    assert ledger.verify(checkpoint=restored.checkpoint()).reason == "rollback"


def test_a_receipt_is_judged_at_its_own_size(ledger):
    memory = memory_id(0)
    receipt = ledger.receipt([ledger.hit(ledger.remember()), ledger.hit(memory)])
    ledger.revoke("receipt", 1)
    ledger.outcome(memory, 1, 1165)
    ledger.erase(memory)
    assert ledger.verify(receipt=receipt).ok


def test_a_receipt_may_have_no_hits(ledger):
    withheld = [{"id": memory_id(0), "reason": "content_mismatch"}]
    assert ledger.verify(receipt=ledger.receipt([], withheld=withheld)).ok


@pytest.mark.parametrize(
    "fields",
    [
        {"v": True},
        {"tenant": "rival"},
        {"root": ZEROS},
        {"extra": 1},
        {"epoch": 2},
        {"signer": "housekeeper"},
        {"calibration": {"constant": 0.5}},
        {"withheld": ["id"]},
        {"log": {"size": 1, "root": ZEROS}},
        {"log": {"size": -1, "root": ZEROS}},
    ],
    ids=str,
)
def test_a_misshapen_or_wrongly_signed_receipt_is_refused(ledger, fields):
    assert ledger.verify(receipt=ledger.receipt([], **fields)).reason == "bad_receipt"


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"k": 5', b'"k": 6'), (b'"k": 5', b'"k": 6, "k": 5'), (b'"k": 5', b'"k": NaN'), (b"{", b"")],
)
def test_an_edited_receipt_is_refused(ledger, old, new):
    assert ledger.verify(receipt=ledger.receipt([]).replace(old, new)).reason == "bad_receipt"


def test_an_empty_receipt_is_not_taken_for_none(ledger):
    assert ledger.verify(receipt=b"").reason == "bad_receipt"


def test_hits_cannot_be_reordered(ledger):
    receipt = json.loads(ledger.receipt([ledger.hit(memory_id(0)), ledger.hit(ledger.remember())]))
    receipt["hits"].reverse()
    assert ledger.verify(receipt=json.dumps(receipt).encode()).reason == "bad_receipt"


def test_receipt_keys_overlap_until_revoked(ledger):
    ledger.grant("receipt", "receipt 2")
    assert ledger.verify(receipt=ledger.receipt([])).ok
    ledger.revoke("receipt", 1)
    assert ledger.verify(receipt=ledger.receipt([])).reason == "bad_receipt"
    assert ledger.verify(receipt=ledger.receipt([], "receipt 2", epoch=2)).ok


@pytest.mark.parametrize(
    "change",
    [
        {"id": memory_id(9)},
        {"commitment": ZEROS},
        {"weight": 1001},
        {"label": "poison_refuted"},
        {"provenance": ZEROS},
        {"epistemic": ZEROS},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_hit_must_be_as_the_ledger_had_it(ledger, change):
    hit = ledger.hit(memory_id(0)) | change
    report = ledger.verify(receipt=ledger.receipt([hit]))
    assert (report.reason, report.problems[0].memory) == ("receipt_mismatch", hit["id"])


def test_a_hit_occurs_once(ledger):
    receipt = ledger.receipt([ledger.hit(memory_id(0))] * 2)
    assert ledger.verify(receipt=receipt).reason == "receipt_mismatch"


@pytest.mark.parametrize("number", [1, 2, 3, 4], ids=["retired", "confirmed", "erased", "likely"])
def test_a_hit_must_have_been_recallable(number):
    ledger = every_kind()
    ledger.remember(LIKELY)
    receipt = ledger.receipt([ledger.hit(memory_id(number))])
    assert ledger.verify(receipt=receipt).reason == "receipt_mismatch"
