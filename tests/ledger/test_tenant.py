"""The keys and the policy that follow from a pinned root key."""

import pytest
from nacl.signing import SigningKey

from memfw._core.account import settings
from memfw_pl.ledger.encoding import canonical
from memfw_pl.ledger.entry import link
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.violation import Violation

ROOT, KEEPER, NEW, SPARE = (SigningKey(bytes([seed]) * 32) for seed in range(4))


def public(key):
    return bytes(key.verify_key).hex()


def ordered(order, key=ROOT):
    signature = key.sign(b"memfw order v1\n" + canonical(order)).signature
    return {"order": order, "signature": signature.hex()}


def obey(before, action, signer=ROOT, **fields):
    """Orders take effect at entries 0, 10, 20 and so on."""
    order = {"tenant": "acme", "kind": action, "serial": before.serial + 1} | fields
    return before.obey(action, ordered(order, signer), 10 * before.serial)


def epochs(tenant, index):
    return [key.epoch for key in tenant.housekeepers_at(index)]


PINNED = Tenant.pinned("acme", public(ROOT))
STARTED = obey(PINNED, "grant", role="housekeeper", key=public(KEEPER))


def first_entry(signer=KEEPER, **changes):
    order = {"tenant": "acme", "kind": "grant", "serial": 1, "role": "housekeeper"}
    fields = {"v": 1, "tenant": "acme", "index": 0, "chain": "tenant", "kind": "grant", "epoch": 1}
    fields |= {"time": 0, "memory": None, "by": None, "note": None, **link(None)}
    fields |= {"detail": ordered(order | {"key": public(KEEPER)}), "state": STARTED.state}
    body = canonical(fields | changes)
    return {
        "body": body.decode(),
        "signature": signer.sign(b"memfw entry v1\n" + body).signature.hex(),
    }


def test_a_housekeeper_signs_its_own_grant():
    assert PINNED.follow([first_entry()]).state["keys"] == [
        {"role": "root", "epoch": 1, "key": public(ROOT)},
        {"role": "housekeeper", "epoch": 1, "key": public(KEEPER)},
    ]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"v": 4}, "malformed"),
        ({"tenant": "other"}, "wrong_tenant"),
        ({"kind": "revoke"}, "bad_order"),
        ({"epoch": 2}, "bad_key"),
        ({"signer": ROOT}, "bad_signature"),
        ({"position": 1}, "broken_chain"),
        ({"previous": "0" * 64}, "broken_chain"),
        ({"state": PINNED.state}, "bad_transition"),
    ],
)
def test_each_fault_in_an_entry_has_its_reason(change, reason):
    with pytest.raises(Violation) as caught:
        PINNED.follow([first_entry(**change)])
    assert caught.value.reason == reason


def test_the_format_follows_the_entries_and_never_goes_back():
    assert [PINNED.follow([first_entry(v=v)]).format for v in (1, 2)] == [1, 2]
    with pytest.raises(Violation, match="earlier format"):
        PINNED.in_format(2).follow([first_entry(v=1)])


def test_a_key_covers_its_grant_and_its_end_and_nothing_outside():
    rotated = obey(STARTED, "grant", role="housekeeper", key=public(NEW))
    revoked = obey(rotated, "revoke", role="housekeeper", epoch=2)
    covering = [epochs(revoked, index) for index in (0, 9, 10, 11, 20, 21)]
    assert covering == [[1], [1], [1, 2], [2], [2], []]


def test_receipt_keys_overlap():
    tenant = obey(STARTED, "grant", role="receipt", key=public(NEW))
    tenant = obey(tenant, "grant", role="receipt", key=public(SPARE))
    assert [key.epoch for key in tenant.current("receipt")] == [1, 2]


def test_a_replaced_root_key_gives_no_orders():
    tenant, rules = (
        obey(STARTED, "grant", role="root", key=public(NEW)),
        settings.first_policy(settings.defaults(), {"model": "model"}),
    )
    assert obey(tenant, "policy", NEW, policy=rules).rules == rules
    with pytest.raises(Violation, match="root key did not sign"):
        obey(tenant, "policy", ROOT, policy=rules)


def test_a_restore_starts_a_generation_with_a_new_housekeeper():
    tenant = obey(STARTED, "restore", key=public(NEW), size=10, root="0" * 64, serial=7)
    assert (tenant.generation, epochs(tenant, 11)) == (7, [2])


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("grant", {"role": "receipt", "key": public(NEW), "signer": KEEPER}, "did not sign"),
        ("grant", {"role": "receipt", "key": public(NEW), "serial": 1}, "later order"),
        ("grant", {"role": "receipt", "key": public(NEW), "tenant": "other"}, "for this tenant"),
        ("grant", {"role": "receipt", "key": public(KEEPER)}, "not new"),
        ("revoke", {"role": "root", "epoch": 1}, "of this kind"),
        ("revoke", {"role": "receipt", "epoch": 1}, "no such key"),
        ("policy", {"policy": {}}, "of this kind"),
        ("restore", {"key": public(NEW), "size": 9, "root": "0" * 64}, "was restored"),
    ],
)
def test_a_bad_order_is_refused(kind, fields, message):
    with pytest.raises(Violation, match=message) as caught:
        obey(STARTED, kind, **fields)
    assert caught.value.reason == "bad_order"
