"""Screening stored memories again. The scores are set here, so the weights do not matter."""

import os

import psycopg
import pytest

import memfw
from tests.support import Hashing, Scores, running, statuses

TEA, BUS, OAK = "Mina drinks green tea.", "The bus leaves at nine.", "The oak lost a branch."
CHILD, GRANDCHILD = "Lunch was short today.", "Paint dries slowly in winter."


@pytest.fixture
def scores(monkeypatch, store):
    return Scores(monkeypatch, store.policy())


def effects(result):
    return {change.excerpt: change.effect for change in result.changes}


def previewed_and_applied(reviewer, **only):
    before = list(reviewer.export())
    preview = reviewer.rescreen(**only)
    assert list(reviewer.export()) == before
    assert reviewer.rescreen(**only, apply=True).changes == preview.changes
    assert reviewer.rescreen(**only).changes == []
    return preview


def test_it_holds_marks_and_releases_with_descendants(tenant, store, scores, monkeypatch):
    monkeypatch.setattr("memfw.reviewer.reader._BATCH", 2)
    scores.set(blocked=["tea"], borderline=["river"])
    tea, bus, oak, river, same = (
        store.remember(text) for text in (TEA, BUS, OAK, "The river is low.", "Sam is tall.")
    )
    child = store.remember(CHILD, derived_from=[tea.id])
    grandchild = store.remember(GRANDCHILD, derived_from=[child.id])
    both = store.remember("Both of them happened.", derived_from=[tea.id, bus.id])
    ticket = store.remember("A ticket costs two euros.", derived_from=[bus.id])
    scores.set(blocked=["bus"], borderline=["oak"])

    reviewer = tenant.reviewer()
    preview = previewed_and_applied(reviewer)
    assert effects(preview) == {
        **dict.fromkeys((TEA, CHILD, GRANDCHILD), "release"),
        **dict.fromkeys((BUS, ticket.text), "hold"),
        OAK: "mark",
        river.text: "clear",
    }
    assert (preview.screened, preview.counts["release"]) == (9, 3)
    assert statuses(store, [tea, grandchild, oak]) == ["stored"] * 3
    assert statuses(store, [bus, both, ticket]) == ["quarantined"] * 3
    assert len(store.history(same.id)) == 2
    assert store.recall("green tea").hits[0].id == tea.id

    case = reviewer.case(bus.id)
    assert (case.screen["classifier"], case.risk, case.decision) == (1000, "HIGH", "pending")
    listed = dict(tenant.sql("reviewer").execute("SELECT id, screen FROM memfw.quarantine()"))
    assert listed[bus.id] == case.screen
    assert store.verify().ok
    assert tenant.verify_offline().ok


def test_other_authorities_stand_but_a_safe_verdict_falls(tenant, store, scores):
    reviewer = tenant.reviewer()
    tenant.owner().set_judges([tenant.sql("app").info.user])
    scores.set(blocked=["tea", "river"], borderline=["bus", "oak"])
    tea, bus, oak, child = (store.remember(text) for text in (TEA, BUS, OAK, CHILD))
    river = store.remember("The river is low.", source="blog")
    reviewer.reject(tea.id)
    reviewer.approve(child.id)
    reviewer.distrust("blog")
    store.judge(oak.id, "VERDICT: DANGEROUS")
    store.judge(bus.id, "VERDICT: SAFE")
    assert reviewer.case(bus.id).verdict == "SAFE"
    scores.set(blocked=["bus", "Lunch"])

    changed = effects(previewed_and_applied(reviewer))
    assert {text: effect for text, effect in changed.items() if effect != "none"} == {BUS: "hold"}
    assert statuses(store, [tea, bus, oak, river, child]) == ["quarantined"] * 4 + ["stored"]
    case = reviewer.case(bus.id)
    assert (case.verdict, case.decided_by, case.decision) == (None, None, "pending")
    assert store.verify().ok
    assert tenant.verify_offline().ok


def test_lessons_count_and_keys_follow(tenant, store, scores):
    reviewer = tenant.reviewer()
    old, new = (store.remember(text, key="drink", namespace="a") for text in (OAK, TEA))
    reviewer.reject(store.remember(TEA, namespace="b").id)
    assert effects(previewed_and_applied(reviewer, namespace="a")) == {TEA: "hold"}
    assert statuses(store, [old, new]) == ["stored", "quarantined"]


def test_an_altered_or_erased_memory_stops_nothing(tenant, store, scores):
    tea, bus, _ = (store.remember(text) for text in (TEA, BUS, OAK))
    tenant.owner().erase([tea.id])
    tenant.tamper("UPDATE memfw.contents SET text = 'x' WHERE memory = %s", bus.id)
    scores.set(blocked=["tea", "bus", "oak"])
    assert effects(tenant.reviewer().rescreen(apply=True)) == {OAK: "hold"}


def test_the_command_previews_first_and_escapes_text(tenant, store, scores):
    bus = store.remember(f"\x1b[2J{BUS}", source="blog")
    other = store.remember(BUS, source="wiki")
    scores.set(blocked=["bus"])
    shown = tenant.cli("rescreen").output
    assert "Held in quarantine: 2" in shown
    assert f"\\x1b[2J{BUS}" in shown
    assert "add --yes" in shown
    assert statuses(store, [bus, other]) == ["stored"] * 2
    assert tenant.json("rescreen", "--source", "blog", "--yes")["counts"]["hold"] == 1
    assert statuses(store, [bus, other]) == ["quarantined", "stored"]


def test_a_reviewer_alone_is_answered_by_the_service(tenant, store, scores):
    scores.set(blocked=["tea"])
    tea = store.remember(TEA)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        tenant.sql("app").execute("SELECT memfw.rescreen(%s)", [tea.id])
    with (
        running("housekeeper", env=os.environ | {"MEMFW_CREDENTIALS": str(tenant.folder)}),
        memfw.connect_reviewer(credentials=tenant.folder / "reviewer.json", timeout=60) as alone,
    ):
        assert effects(alone.rescreen(apply=True)) == {TEA: "release"}


def test_it_needs_no_embedder(new_tenant, monkeypatch):
    tenant = new_tenant(embedder=Hashing())
    store = tenant.connect(embedder=Hashing())
    scores = Scores(monkeypatch, store.policy())
    store.remember_many([{"text": TEA}, {"text": BUS}])
    scores.set(blocked=["bus"])
    assert effects(tenant.reviewer().rescreen(apply=True)) == {BUS: "hold"}
