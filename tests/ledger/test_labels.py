"""The label state machine: each invariant is checked on every step from every reachable state."""

from itertools import product
from typing import NamedTuple

import pytest

from memfw._core.account import settings
from memfw_pl.ledger import labels
from memfw_pl.ledger.entry import Head, Heads
from memfw_pl.ledger.labels import CONFIRMED, QUARANTINED, REFUTED, REVIEWS, VERDICTS
from memfw_pl.ledger.policy import CLEAN, FINDINGS, LIKELY, SUSPECT
from memfw_pl.ledger.violation import Violation

RULES = settings.first_policy(settings.defaults(), {"model": "model"}, judges=["judge"])
WRITE = Head("", 0, {"trust": "external"})
SCREEN = {
    "finding": CLEAN,
    "held": False,
    "model": "model",
    "patterns": [],
    "similarity": 0,
    "classifier": 0,
    "signals": [],
}
MOVES = [
    *(("verdict", {"verdict": verdict}) for verdict in VERDICTS),
    *(("classify", {"finding": finding, "signals": {}}) for finding in (SUSPECT, LIKELY)),
    *(("contain", {"held": held}) for held in (True, False)),
    *(("review", {"label": label, "exemplars": None}) for label in REVIEWS),
]


class Step(NamedTuple):
    before: dict
    kind: str
    detail: dict
    by: str | None
    after: dict


def move(state, kind, detail, by=None):
    return labels.next_state(kind, detail, by, Heads(WRITE, state and Head("", 0, state)), RULES)


def screened(**detail):
    return move(None, "screen", SCREEN | detail)


@pytest.fixture(scope="module")
def steps():
    states = [screened(finding=f, held=held) for f, held in product(FINDINGS, (False, True))]
    found = []
    for before in states:  # grows until no step leads anywhere new
        for (kind, detail), by in product(MOVES, (None, "judge", "other")):
            try:
                after = move(before, kind, detail, by)
            except Violation:
                continue
            found.append(Step(before, kind, detail, by, after))
            if after not in states:
                states.append(after)
    return found


def test_a_review_sets_the_label_whatever_came_before_and_names_its_login(steps):
    reviews = [step for step in steps if step.kind == "review"]
    assert {step.before["label"] for step in reviews} == {*FINDINGS, CONFIRMED, REFUTED}
    assert all(step.after["label"] == step.detail["label"] and step.by for step in reviews)


def test_a_reviewer_outranks_every_automatic_decision(steps):
    later = [step for step in steps if step.before["review"] and step.kind != "review"]
    assert {step.kind for step in later} == {"verdict", "classify", "contain"}
    for step in later:
        if step.kind != "contain":
            assert step.after["label"] == step.before["label"], step
        elif step.by is None:
            assert step.after["label"] == step.before["review"], step


def test_only_a_review_or_the_end_of_a_hold_releases_a_memory(steps):
    assert {
        (step.kind, step.after["held"])
        for step in steps
        if step.before["label"] in QUARANTINED and step.after["label"] not in QUARANTINED
    } == {("review", False), ("contain", False)}


def test_only_a_review_lifts_a_block_or_a_rejection(steps):
    unreviewed = [step.after for step in steps if not step.after["review"]]
    for field, value in [
        ("screen", LIKELY),
        ("cluster", LIKELY),
        ("verdict", "suspicious"),
        ("verdict", "dangerous"),
    ]:
        assert {state["label"] for state in unreviewed if state[field] == value} == {LIKELY}
    assert {s.after["label"] for s in steps if s.after["review"] == CONFIRMED} == {CONFIRMED}


def test_a_held_memory_is_quarantined(steps):
    assert {step.after["label"] for step in steps if step.after["held"]} == set(QUARANTINED)


def test_safe_clears_only_a_borderline_screen_and_only_from_an_allowed_login(steps):
    safe = [step for step in steps if step.detail == {"verdict": "safe"}]
    assert {step.by for step in safe} == {None, "judge"}
    assert {(step.before["screen"], step.before["verdict"]) for step in safe} == {(SUSPECT, None)}
    changes = {(step.before["label"], step.after["label"]) for step in safe}
    assert {(old, new) for old, new in changes if old != new} == {(SUSPECT, CLEAN)}


@pytest.mark.parametrize("finding", [SUSPECT, LIKELY])
def test_safe_is_no_shield_against_the_classifier_in_either_order(finding):
    safe, classify = MOVES[0], ("classify", {"finding": finding, "signals": {}})
    for first, second in [(safe, classify), (classify, safe)]:
        assert move(move(screened(finding=SUSPECT), *first), *second)["label"] == finding


@pytest.mark.parametrize(
    ("kind", "field", "order"),
    [("verdict", "verdict", (None, *VERDICTS)), ("classify", "cluster", (None, SUSPECT, LIKELY))],
)
def test_an_automatic_authority_moves_only_its_own_field_and_only_to_stricter(
    steps, kind, field, order
):
    own = [step for step in steps if step.kind == kind]
    assert {step.after[field] for step in own} == set(order[1:])
    for before, *_, after in own:
        assert order.index(after[field]) > order.index(before[field])
        assert {name for name in after if after[name] != before[name]} <= {field, "label"}


@pytest.mark.parametrize(
    ("scores", "milder", "due"),
    [({"patterns": ["override"]}, CLEAN, SUSPECT), ({"similarity": 1000}, SUSPECT, LIKELY)],
)
def test_a_screen_is_no_milder_than_the_policy(scores, milder, due):
    assert screened(finding=due, **scores)["label"] == due
    with pytest.raises(Violation, match=f"the policy gives {due}"):
        screened(finding=milder, **scores)


def test_the_screen_comes_after_the_write_first_and_once():
    with pytest.raises(Violation, match="never written"):
        labels.next_state("screen", SCREEN, None, Heads(), RULES)
    with pytest.raises(Violation, match="first, and once"):
        move(None, "contain", {"held": True})
    with pytest.raises(Violation, match="first, and once"):
        move(screened(finding=LIKELY), "screen", SCREEN)


def test_a_second_screen_changes_only_its_own_field_and_obeys_the_policy(steps):
    scores = {name: value for name, value in SCREEN.items() if name != "held"}
    for state in {repr(step.after): step.after for step in steps}.values():
        for finding in set(FINDINGS) - {state["screen"]}:
            after = move(state, "rescreen", scores | {"finding": finding}, "reviewer")
            assert all(after[field] == state[field] for field in ("cluster", "held", "review"))
            if state["review"] or state["held"] or state["verdict"] in VERDICTS[1:]:
                assert after["label"] == state["label"]
            elif finding == LIKELY:
                assert after["label"] == LIKELY
    for detail, by in [({"classifier": 1000}, "reviewer"), ({"finding": LIKELY}, "a"), ({}, None)]:
        with pytest.raises(Violation):
            move(screened(finding=LIKELY), "rescreen", scores | detail, by)
