"""Checkpoints, against a note written out as docs/formats.md describes it."""

from base64 import b64encode
from hashlib import sha256

from nacl.signing import SigningKey

from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.tenant import Key, Tenant
from memfw_pl.ledger.violation import Violation

KEEPER = SigningKey(bytes(32))
TENANT = Tenant("acme", (Key("housekeeper", 1, bytes(KEEPER.verify_key).hex(), 2, 7),))
ROOT = sha256().digest()


def note(size=5, generation=0, key=KEEPER):
    origin = f"memfw/acme/{generation}"
    text = f"{origin}\n{size}\n{b64encode(ROOT).decode()}\n"
    key_id = sha256(origin.encode() + b"\n\1" + bytes(KEEPER.verify_key)).digest()[:4]
    return f"{text}\n— {origin} {b64encode(key_id + key.sign(text.encode()).signature).decode()}\n"


def verdict(text, tenant="acme", size=10, root=ROOT):
    try:
        checkpoint = Checkpoint.parse(text, tenant)
        checkpoint.require_within(TENANT, size)
        checkpoint.require_signed(TENANT)
        checkpoint.require_root(root)
    except Violation as violation:
        return violation.reason
    return "ok"


def test_a_note_round_trips():
    checkpoint = Checkpoint.parse(note(5, 3), "acme")
    assert checkpoint[:4] == ("acme", 3, 5, ROOT)
    assert checkpoint.note == note(5, 3)


def test_the_key_must_cover_the_last_entry():
    assert [size for size in range(11) if verdict(note(size)) == "ok"] == [3, 4, 5, 6, 7, 8]


def test_no_character_can_be_changed_dropped_or_added():
    text = note()
    for at in range(len(text) + 1):
        for other in ("", "0", "B", "V", " ", "\n"):
            for rest in (text[at:], text[at + 1 :]):
                changed = text[:at] + other + rest
                assert (verdict(changed) == "ok") == (changed == text), changed


def test_rollback_fork_and_forgery_are_told_apart():
    assert verdict(note(), size=5) == "ok"
    assert verdict(note(), size=4) == verdict(note(generation=1)) == "rollback"
    assert verdict(note(), root=bytes(32)) == "fork"
    assert verdict(note(key=SigningKey(b"\1" * 32))) == "bad_checkpoint"
    assert verdict(note(), tenant="other") == verdict(None) == "bad_checkpoint"


def test_a_restored_log_is_newer_even_when_it_is_shorter():
    assert Checkpoint("acme", 1, 2, ROOT).age > Checkpoint("acme", 0, 9, ROOT).age
