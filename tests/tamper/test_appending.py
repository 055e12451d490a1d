"""What Postgres refuses from the housekeeper's own login. One case for each rule."""

import pytest

from memfw import Denied, Tampered
from memfw._core.account.credentials import Signer
from memfw._core.account.orders import next_order, signed_order
from memfw_pl.ledger.provenance import erase_order
from tests.tamper.scene import VECTORS

HASH = "0" * 64
SCREEN = {"finding": "unverified", "held": False, "model": "m", "patterns": [], "signals": []}
SCREEN |= {"similarity": 0, "classifier": 0}
REVIEW = {"label": "poison_refuted", "exemplars": None}


def asked(s, kind, name, detail, note_text=None, **changes):
    memory = s.ids.get(name)
    return s.forge(kind, memory, detail, s.file(kind, memory, detail, note_text), **changes)


def unasked(s, kind, name, detail, **changes):
    return s.forge(kind, s.ids.get(name), detail, **changes)


def outcome(s, **changes):
    return asked(s, "outcome", "plain", {"outcome": 1}, **changes)


def order(s, kind="grant", signer=None, **fields):
    fields = fields or {"role": "receipt", "key": Signer().public}
    return signed_order(signer or s.key("owner"), next_order(s.chain(), kind, **fields))


def erasure(s, name, root=None):
    return signed_order(root or s.key("owner"), erase_order(s.name, s.ids[name]))


def screen(s, parents=(), **changes):
    return s.forge("screen", s.append(s.forge_write(parents)), SCREEN | changes)


def keyed_write(s):
    return s.forge_write(key="office", trust="external")


def supersede(s, name, successor):
    return unasked(s, "supersede", name, {"successor": s.ids[successor]})


def reembed(s, vectors):
    detail = {"embedding": s.vectors(s.ids["plain"], vectors)}
    return unasked(s, "reembed", "plain", detail, attach={"embedding": vectors})


def replayed(s):
    s.append(row := outcome(s))
    return row


def answered_twice(s):
    request = s.file("outcome", s.ids["plain"], {"outcome": 1})
    s.append(s.forge("outcome", request.memory, request.body, request))
    return s.forge("outcome", request.memory, request.body, request)


def answering(s, name, body, **changes):
    request = s.file("outcome", s.ids[name], body)
    return s.forge("outcome", s.ids["plain"], {"outcome": 1}, request, **changes)


def forked(s):
    stale = s.entries("{plain}")[-1].fields
    return outcome(s, position=stale["position"], previous=stale["previous"])


def after(s, statement, make):
    s.run(statement)
    return make(s)


def review(s, name, label):
    return asked(s, "review", name, REVIEW | {"label": label})


def hold(s):
    s.append(review(s, "plain", "poison_likely"), commits=False)
    return unasked(s, "contain", "full", {"held": True})


def unhold(s):
    return unasked(s, "contain", "child", {"held": False})


def restore(s):
    given = {"key": Signer().public, "size": len(s.entries()), "root": HASH}
    return asked(s, "restore", None, order(s, "restore", **given))


SOUND = {
    "outcome": outcome,
    "screen": screen,
    "order": lambda s: asked(s, "grant", None, order(s)),
    "erase": lambda s: asked(s, "erase", "plain", erasure(s, "plain")),
    "review": lambda s: review(s, "judged", "poison_refuted"),
    "reembed": lambda s: reembed(s, VECTORS),
    "hold": hold,
}

# Each refusal's reason, then a piece of its message and what provokes it.
REFUSED = {
    "malformed": [
        ("not JSON", lambda s: outcome(s) | {"body": ""}),
        ("not canonical", lambda s: (row := outcome(s)) | {"body": row["body"] + " "}),
        ("known format version", lambda s: outcome(s, v=4)),
        ("must have format version 3", lambda s: outcome(s, v=2)),
        ("attachment", lambda s: outcome(s, attach=[1])),
    ],
    "wrong_tenant": [("another's", lambda s: outcome(s, tenant="other"))],
    "log_gap": [
        ("expected entry", replayed),
        ("found 5", lambda s: outcome(s, index=5)),
        ("found 999", lambda s: outcome(s, index=999)),
    ],
    "bad_key": [
        ("key 1 is not", lambda s: outcome(s, key=s.key("housekeeper", 0), epoch=1)),
        ("key 3 is not", lambda s: outcome(s, key=Signer(), epoch=3)),
    ],
    "bad_signature": [
        ("did not sign", lambda s: outcome(s, key=Signer())),
        ("did not sign", lambda s: outcome(s, key=s.key("app"))),
        ("did not sign", lambda s: outcome(s) | {"signature": None}),
        ("did not sign", lambda s: asked(s, "grant", None, order(s), key=Signer())),
        ("transition", lambda s: outcome(s) | {"transition": None}),
        ("transition", lambda s: (row := outcome(s)) | {"transition": row["signature"]}),
        ("transition", lambda s: asked(s, "retire", "plain", {}) | {"transition": b""}),
        ("transition", lambda s: SOUND["order"](s) | {"transition": bytes(64)}),
    ],
    "broken_chain": [
        ("provenance", forked),
        ("tenant", lambda s: asked(s, "grant", None, order(s), previous=HASH)),
    ],
    "bad_order": [
        ("root key", lambda s: asked(s, "grant", None, order(s, signer=s.key("housekeeper")))),
        ("already obeyed", lambda s: asked(s, "grant", None, s.entries()[1].detail)),
        ("of this kind", lambda s: asked(s, "policy", None, order(s))),
        ("was restored", restore),
    ],
    "bad_transition": [
        ("rule gives", lambda s: outcome(s, state={"weight": 3000})),
        ("rule gives", lambda s: outcome(s, state={"trust": "agent"})),
        ("not the order's", lambda s: asked(s, "grant", None, order(s), state={"policy": None})),
        ("no such kind", lambda s: asked(s, "retire", "plain", {}, chain="epistemic")),
        ("is erased", lambda s: asked(s, "outcome", "erased", {"outcome": 1})),
        ("policy gives", lambda s: screen(s, similarity=1000, classifier=1000)),
        ("screen comes first", lambda s: unasked(s, "screen", "attack", SCREEN)),
        ("only a borderline", lambda s: unasked(s, "verdict", "attack", {"verdict": "safe"})),
        ("names its login", lambda s: unasked(s, "review", "attack", REVIEW)),
        ("did not order", lambda s: asked(s, "erase", "plain", erasure(s, "plain", Signer()))),
        ("did not order", lambda s: asked(s, "erase", "plain", erasure(s, "erased"))),
        ("no request", lambda s: unasked(s, "outcome", "plain", {"outcome": 1})),
        ("no request", lambda s: unasked(s, "retire", "plain", {})),
        ("no request", lambda s: SOUND["review"](s) | {"request": None}),
        ("no request", lambda s: unasked(s, "erase", "plain", erasure(s, "plain"))),
        ("no request", lambda s: unasked(s, "grant", None, order(s))),
        ("no request", lambda s: unasked(s, "contain", "plain", {"held": True}, by="x")),
        ("no such request", answered_twice),
        ("no such request", lambda s: answering(s, "new", {"outcome": 1})),
        ("no such request", lambda s: outcome(s, by="someone")),
        ("what was asked", lambda s: answering(s, "plain", {"outcome": -1})),
        ("more trust", lambda s: s.forge_write(trust="user")),
        ("more trust", lambda s: s.forge_write([s.ids["attack"]], derived_from=[])),
        ("less trusted", lambda s: supersede(s, "new", "rumour")),
        ("same key", lambda s: supersede(s, "plain", "full")),
        ("is older", lambda s: supersede(s, "rumour", "new")),
        ("hold does not follow", lambda s: screen(s, [s.ids["attack"]])),
        ("hold does not follow", lambda s: screen(s, [s.append(s.forge_write())])),
        ("its reviewer", lambda s: unasked(s, "distrust", None, {"distrusted": False})),
    ],
    "unmet": [
        ("a hold is due", unhold),
        ("a hold is due", lambda s: unasked(s, "contain", "tainted", {"held": False})),
        ("a release is due", lambda s: unasked(s, "contain", "long", {"held": True})),
        ("a hold is due", lambda s: review(s, "plain", "poison_confirmed")),
        ("a release is due", lambda s: review(s, "attack", "poison_refuted")),
        ("a reinstatement is due", lambda s: review(s, "new", "poison_likely")),
        ("a reinstatement is due", lambda s: review(s, "mended", "poison_likely")),
        ("a supersession is due", lambda s: s.forge("screen", s.append(keyed_write(s)), SCREEN)),
    ],
    "note_mismatch": [
        ("note", lambda s: outcome(s, note=HASH)),
        ("note", lambda s: outcome(s, note_text="a reason")),
    ],
    "content_mismatch": [("request's content", lambda s: s.forge_write(content=HASH))],
    "embedding_mismatch": [
        ("embedding is not", lambda s: s.forge_write(embedding=HASH)),
        ("embedding is not", lambda s: s.forge_write(attach={"embedding": None})),
        ("exemplars is not", lambda s: asked(s, "review", "attack", REVIEW | {"exemplars": HASH})),
        ("form", lambda s: reembed(s, {"model": "m", "vectors": []})),
        ("form", lambda s: reembed(s, {"model": "m", "vectors": ["3C00"]})),
        ("form", lambda s: reembed(s, {"model": 1, "vectors": ["3c00"]})),
        ("form", lambda s: reembed(s, {"model": "m", "vectors": ["3c00"], "more": 1})),
        ("policy's embedder", lambda s: reembed(s, VECTORS | {"model": "m"})),
        ("policy's embedder", lambda s: reembed(s, VECTORS | {"vectors": ["3c00"]})),
    ],
    "state_mismatch": [
        ("live state", lambda s: after(s, "UPDATE memfw.memories SET sum = 9", outcome)),
    ],
    "content_missing": [
        ("is gone", lambda s: after(s, "DELETE FROM memfw.contents", outcome)),
    ],
}


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_entry_made_the_same_way_is_admitted(scene, kind):
    row = SOUND[kind](scene)
    scene.append(row)
    assert scene.entries()[-1].body.decode() == row["body"]
    assert scene.store().verify().ok


@pytest.mark.parametrize(
    ("reason", "message", "make"),
    [(reason, *case) for reason, cases in REFUSED.items() for case in cases],
)
def test_refused(scene, reason, message, make):
    row = make(scene)
    with pytest.raises(Tampered, match=message) as refusal:
        scene.append(row)
    assert refusal.value.reason == reason


def test_a_row_for_a_tenant_that_the_login_does_not_serve(scene):
    with pytest.raises(Denied):
        scene.append(outcome(scene), "other")
