"""A receipt's proof that its hits were the latest: step 7 of "Receipts"."""

import json
from base64 import b64decode, b64encode
from copy import deepcopy

import pytest

from tests.verifier.builder import CONFIRMED, ZEROS, Ledger, memory_id, scattered_id

UNTOUCHED, REWEIGHTED, OTHER = map(scattered_id, range(3))
CHECKPOINT = 44


@pytest.fixture(scope="module")
def scene():
    """Twenty memories and one unscreened, a checkpoint, and then news of most hits."""
    ledger = Ledger()
    for number in range(20):
        ledger.remember(memory=scattered_id(number))
    unscreened = ledger.write()
    assert len(ledger.bodies) == CHECKPOINT
    ledger.outcome(REWEIGHTED, 1, 1165)
    ledger.outcome(REWEIGHTED, 1, 1356)
    ledger.outcome(OTHER, 1, 1165)
    ids = UNTOUCHED, REWEIGHTED, ledger.screen(unscreened), ledger.remember()
    hits = [ledger.hit(memory) for memory in ids]
    return ledger, hits, ledger.proof(hits, CHECKPOINT)


def refusal(ledger, hits, proof):
    (problem,) = ledger.verify(receipt=ledger.receipt(hits, proof=proof)).problems
    assert problem.reason == "bad_proof"
    return problem.detail


def test_a_proof_holds_from_any_checkpoint(scene):
    ledger, hits, _ = scene
    for size in (1, 4, 35, 36, *range(CHECKPOINT, len(ledger.bodies) + 1)):
        assert ledger.verify(receipt=ledger.receipt(hits, proof=ledger.proof(hits, size))).ok


@pytest.mark.parametrize(
    ("count", "name", "depth"),
    [(16, scattered_id, 1), (17, scattered_id, 2), (300, scattered_id, 3), (17, memory_id, 32)],
)
def test_maps_of_every_depth(count, name, depth):
    ledger = Ledger()
    hits = [ledger.hit(ledger.remember(memory=name(number))) for number in range(count)]
    assert max(len(ledger.proof([hit])["nodes"]) for hit in hits[:10]) == depth
    assert ledger.verify(receipt=ledger.receipt(hits)).ok


def test_nodes_and_chains_may_come_in_any_order(scene):
    ledger, hits, proof = scene
    entries = sorted(proof["entries"], key=lambda entry: json.loads(entry["body"])["chain"])
    assert entries != proof["entries"]
    shuffled = proof | {"nodes": proof["nodes"][::-1], "entries": entries}
    assert ledger.verify(receipt=ledger.receipt(hits, proof=shuffled)).ok


def test_only_a_log_all_in_format_1_needs_no_proof():
    ledger = Ledger(format=1)
    hits = [ledger.hit(ledger.remember())]
    early = ledger.receipt(hits, v=2, proof=None), ledger.receipt(hits, v=2), ledger.receipt(hits)
    ledger.format = 2
    ledger.write()
    assert all(ledger.verify(receipt=receipt).ok for receipt in early)
    assert "no proof" in refusal(ledger, hits, None)


@pytest.mark.parametrize(
    "change",
    [
        {"extra": 1},
        {"checkpoint": None},
        {"map": None},
        {"map": {"root": ZEROS, "order": ZEROS}},
        {"map": {"root": ZEROS, "order": None, "signature": ZEROS * 2}},
        {"nodes": "Ag=="},
        {"nodes": [2]},
        {"nodes": ["Ag"]},
        {"nodes": ["Ah=="]},
        {"nodes": ["é"]},
        {"entries": [{"body": {}, "signature": ZEROS * 2}]},
        {"entries": [{"body": "", "signature": ""}]},
    ],
    ids=str,
)
def test_a_misshapen_proof_is_a_bad_receipt(scene, change):
    ledger, hits, proof = scene
    assert ledger.verify(receipt=ledger.receipt(hits, proof=proof | change)).reason == "bad_receipt"


def test_the_version_says_whether_there_is_a_proof(scene):
    ledger, hits, proof = scene
    for fields in ({"v": 1, "proof": proof}, {"v": 3, "proof": proof}, {"v": 3}, {"proof": {}}):
        assert ledger.verify(receipt=ledger.receipt(hits, **fields)).reason == "bad_receipt"


def test_the_checkpoint_must_be_this_logs(scene):
    ledger, hits, proof = scene
    fork = Ledger()
    fork.write(text="another history")
    for checkpoint, detail in (
        ("", "does not parse"),
        (ledger.checkpoint(CHECKPOINT, root="stranger"), "another log's"),
        (ledger.checkpoint(CHECKPOINT, generation=7), "follows a restore"),
        (ledger.checkpoint(CHECKPOINT, signer="receipt"), "signed the proof's checkpoint"),
        (fork.checkpoint(), "another history"),
    ):
        assert detail in refusal(ledger, hits, proof | {"checkpoint": checkpoint})


def test_nothing_in_a_proof_is_later_than_the_recall(scene):
    ledger, hits, proof = scene
    later = deepcopy(ledger)
    later.outcome(UNTOUCHED, 1, 1165)
    for too_new, detail in (
        (later.proof(hits), "later than the recall"),
        (proof | {"entries": [*proof["entries"], later.signed(later.last)]}, "not the log's"),
    ):
        (problem,) = later.verify(receipt=ledger.receipt(hits, proof=too_new)).problems
        assert problem.reason == "bad_proof"
        assert detail in problem.detail


def test_a_housekeeper_key_of_the_time_signs_the_map_for_this_checkpoint(scene):
    ledger, hits, proof = scene
    ledger = deepcopy(ledger)
    ledger.grant("housekeeper", "housekeeper 2")
    assert ledger.verify(receipt=ledger.receipt(hits, proof=proof)).ok
    for size, signer in ((CHECKPOINT, "housekeeper 2"), (CHECKPOINT + 1, "housekeeper")):
        other = ledger.proof(hits, size, signer)["map"]
        assert "signed the head map" in refusal(ledger, hits, proof | {"map": other})


@pytest.mark.parametrize("name", ["root", "order"])
def test_a_signed_map_must_be_the_true_one(scene, name):
    ledger, hits, _ = scene
    stale = {name: ledger.proof([], 2)["map"][name]}
    assert "map is not the log's" in refusal(ledger, hits, ledger.proof(hits, **stale))


def test_each_entry_is_the_logs_and_about_a_hit(scene):
    ledger, hits, proof = scene
    first, *rest = proof["entries"]
    fork = deepcopy(ledger)
    fork.outcome(UNTOUCHED, 1, 1165, index=CHECKPOINT)
    for entries, detail in (
        ([first | {"signature": ZEROS * 2}, *rest], "not the log's"),
        ([first | {"body": "["}, *rest], "not the log's"),
        ([first, *rest, fork.signed(fork.last)], "not the log's"),
        ([ledger.signed(CHECKPOINT - 1), first, *rest], "not the log's"),
        ([first, *rest, ledger.signed(CHECKPOINT + 2)], "about no hit"),
        ([first, first, *rest], "does not continue"),
        ([*rest, first], "does not continue"),
    ):
        assert detail in refusal(ledger, hits, proof | {"entries": entries})


def test_every_entry_is_needed(scene):
    ledger, hits, proof = scene
    assert len(proof["entries"]) == 5
    for left_out in proof["entries"]:
        entries = [entry for entry in proof["entries"] if entry != left_out]
        detail = refusal(ledger, hits, proof | {"entries": entries})
        assert "does not continue" in detail or "other heads" in detail


def test_every_node_is_needed_as_it_is(scene):
    ledger, hits, proof = scene
    for node in proof["nodes"]:
        nodes = [other for other in proof["nodes"] if other != node]
        nodes += ["", b64encode(b64decode(node)[:-1]).decode()]
        assert "missing" in refusal(ledger, hits, proof | {"nodes": nodes})


def test_a_stale_hit_fails_though_an_old_map_has_it(scene):
    ledger, hits, proof = scene
    ledger = deepcopy(ledger)
    ledger.review(UNTOUCHED, CONFIRMED)
    report = ledger.verify(receipt=ledger.receipt(hits, proof=proof))
    assert (report.reason, report.problems[0].memory) == ("receipt_mismatch", UNTOUCHED)
