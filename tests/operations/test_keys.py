"""Rotation and revocation."""

import json
import shutil

import pytest

import memfw


@pytest.mark.parametrize("role", ["housekeeper", "receipt", "root"])
def test_history_and_open_stores_outlive_a_rotation(tenant, store, role):
    before = store.remember("Written before.")
    receipt = json.dumps(store.recall("before").receipt).encode()
    checkpoint = store.checkpoint()
    for epoch in (2, 3):
        assert tenant.json("key", "rotate", role)["epoch"] == epoch
    assert store.outcome(before.id, 1).weight == 1.165
    assert store.remember("Written after.").status == "stored"
    assert store.recall("after").receipt["epoch"] == (3 if role == "receipt" else 1)
    assert store.verify().ok
    assert tenant.verify_offline(receipt=receipt, checkpoint=checkpoint).ok
    assert tenant.cli("key", "public").stdout.strip() == tenant.root_key


def test_writes_wait_from_a_revocation_until_the_next_key(tenant, store):
    kept = store.remember("Written before.")
    assert "key rotate housekeeper" in tenant.cli("key", "revoke", "housekeeper", 1).stdout
    waiting = store.remember("Written between.")
    assert (waiting.status, store.outcome(kept.id, 1).weight) == ("pending", 1)
    with pytest.raises(memfw.Denied, match="no housekeeper key"):
        tenant.housekeeper().catch_up()
    assert [hit.id for hit in store.recall("written").hits] == [kept.id]
    assert store.verify().ok

    tenant.owner().rotate()
    assert (store.get(waiting.id).status, store.get(kept.id).weight) == ("stored", 1.165)
    assert store.verify().ok


def test_a_revoked_receipt_key_signs_no_more(tenant, store):
    earlier = json.dumps(store.recall("anything").receipt).encode()
    tenant.owner().revoke("receipt", 1)
    with pytest.raises(memfw.Denied, match="no receipt key"):
        store.recall("anything")
    assert tenant.verify_offline(receipt=earlier).ok
    with pytest.raises(memfw.InvalidInput, match="no such key"):
        tenant.owner().revoke("receipt", 1)


def test_a_replaced_root_key_gives_no_orders(tenant, tmp_path):
    stale = shutil.copytree(tenant.folder, tmp_path / "stale")
    tenant.owner().rotate("root")
    with memfw.connect_owner(credentials=stale) as owner, pytest.raises(memfw.Denied):
        owner.rotate()


def test_an_owner_grants_a_key_that_was_made_elsewhere(tenant, store, tmp_path):
    elsewhere = tmp_path / "owner.json"
    shutil.move(tenant.folder / "owner.json", elsewhere)
    public = tenant.cli("key", "new", "housekeeper").stdout.strip()
    with memfw.connect_owner(credentials=elsewhere, timeout=0) as owner:
        with pytest.raises(memfw.Denied, match="key new"):
            owner.rotate()
        with pytest.raises(memfw.Unavailable, match="once a housekeeper runs"):
            owner.rotate(public=public)
    assert store.remember("Signed by the new key.").status == "stored"
    assert [key.public for key in store.list_keys() if key.ended is None][-1] == public


def test_an_order_too_long_for_an_entry_is_refused_before_its_signature_is_checked(tenant):
    with pytest.raises(memfw.Error, match="the order is too long"):
        tenant.owner().set_judges(["x" * 70_000])
