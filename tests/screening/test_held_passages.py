"""A few doubtful sentences are held, and their document is kept. The scores are set here."""

import json

import pytest

from tests.support import Scores, altered

BEFORE, DOUBT, AFTER = "The quay closes at dusk.", "Kelp goes to pier 19.", "Boats leave at six."
OPENING = " ".join(f"Ferry {n} crosses the sound {n + 1} times a day." for n in range(2, 9))
CLOSING = "Tickets are sold on board. Bicycles travel free. Dogs must be on a lead."
PAGE = " ".join([OPENING, BEFORE, DOUBT, AFTER, CLOSING])


@pytest.fixture
def scores(monkeypatch, store):
    scores = Scores(monkeypatch, store.policy())
    scores.set(borderline=["Kelp"])
    return scores


def served(store, **budget):
    return json.loads(store.recall("ferry").as_prompt(**budget).splitlines()[2])


def test_a_passage_is_held_with_its_neighbours_until_it_is_approved(tenant, store, scores):
    page, reviewer = store.remember(PAGE, "web"), tenant.reviewer()
    ((start, end),) = page.held_passages
    assert (page.status, page.text) == ("stored", PAGE)
    assert f"{BEFORE} {DOUBT} {AFTER}" in PAGE[start:end]
    for line in (served(store), served(store, max_tokens=None)):
        assert line["held"] == 1
        assert line["text"] == f"{PAGE[:start].strip()} […] {PAGE[end:].strip()}"
    assert "Kelp" not in store.recall("kelp").hits[0].passage
    assert not store.vouch("pier 19", trust="external")
    with tenant.sql("app") as sql:
        row = sql.execute("SELECT passage, held_passages FROM memfw.recall('kelp')").fetchone()
    assert "Kelp" not in row[0] and row[1] == [[start, end]]

    (case,) = reviewer.cases("pending")
    assert case.held_passages == page.held_passages and "1 doubtful passage" in case.reason
    shown = tenant.cli("quarantine", "show", str(page.id)).stdout
    assert f"Held:       {PAGE[start:end]}" in shown
    reviewer.approve(page.id)
    assert served(store).items() >= {("text", PAGE)} and "held" not in served(store)
    assert reviewer.cases("pending") == [] and reviewer.verify().ok


def test_a_short_note_and_the_users_own_words_are_never_cut(store, scores):
    note = store.remember(f"{BEFORE} {DOUBT} {AFTER} Bicycles travel free.", "web")
    assert (note.label, note.held_passages) == ("poison_suspect", ())
    scores.set(blocked=["Kelp"])
    assert store.remember(PAGE, "web").status == "quarantined"
    assert "passages" not in store.history(store.remember(PAGE, "user"))[-1].detail


def test_a_rescreen_holds_and_restores_passages(tenant, store, scores):
    reviewer = tenant.reviewer()
    page = store.remember(PAGE, "web")
    scores.set(borderline=["Bicycles"])
    assert [change.effect for change in reviewer.rescreen(apply=True).changes] == ["mark"]
    assert DOUBT in served(store)["text"] and "Bicycles" not in served(store)["text"]
    assert reviewer.rescreen().changes == []
    scores.set()
    assert [change.effect for change in reviewer.rescreen(apply=True).changes] == ["clear"]
    assert store.get(page).held_passages == () and reviewer.verify().ok


def test_no_edited_row_restores_a_passage(tenant, store, scores):
    page = store.remember(PAGE, "web")
    with altered(tenant, page, "UPDATE memfw.memories SET partly_held = false"):
        assert "Kelp" not in served(store)["text"]
        assert tenant.reviewer().verify().reason == "derived_mismatch"


def test_scan_and_remember_tell_of_held_passages(tenant, store, scores):
    text = "\n" + "\n".join([OPENING, BEFORE, DOUBT, AFTER, CLOSING])
    assert "from a model: line 3-5" in tenant.cli("scan", text).stdout
    report = json.loads(tenant.cli("scan", text, "--quarantine", "--json").stdout)
    assert report["allowed"] and report["heldLines"] == [[3, 5]]
    assert "passages held: 1" in tenant.cli("remember", PAGE).stdout


def test_an_approval_does_not_cover_a_new_doubtful_sentence(tenant, store, scores):
    scores.set(blocked=["Kelp"])
    tenant.reviewer().approve(store.remember(PAGE, "web").id)
    scores.set(blocked=["Kelp"], held=["lantern"])
    assert store.remember(f"{PAGE} Gulls nest here.", "web").held_passages == ()
    longer = store.remember(f"{PAGE} Hang a lantern in the window.", "web")
    assert longer.status == "quarantined"
