"""What a format 3 log must have: the holds, releases, reinstatements and supersessions."""

import sys
from itertools import pairwise

import pytest

from tests.verifier.builder import LIKELY, POLICY, REFUTED, Ledger, check

DEEP = sys.getrecursionlimit() + 1


@pytest.fixture
def ledger():
    return Ledger(format=3)


def due(ledger, partial=False):
    problems = check(ledger.export(partial), allow_partial=partial).problems
    assert {(problem.reason, problem.index) for problem in problems} <= {("unmet", None)}
    return [(problem.detail.split()[1], problem.memory) for problem in problems]


@pytest.mark.parametrize(
    ("name", "prefix", "source", "covered"),
    [
        ("web:Shop", False, "WEB:shop", True),
        ("web:", False, "web:shop", False),
        ("Web:", True, "wEb:shop", True),
        ("web:shop", True, "web:shop", True),
        ("web:shop", True, "web:", False),
        ("web:É", False, "web:é", False),
    ],
)
def test_what_a_distrust_covers_is_due_a_hold(ledger, name, prefix, source, covered):
    memory = ledger.remember(source=source)
    ledger.distrust(name, prefix=prefix)
    assert due(ledger) == [("hold", memory)] * covered


def test_an_undo_ends_only_the_distrust_of_its_own_kind(ledger):
    ledger.distrust("chat")
    ledger.distrust("chat", prefix=True)
    memory = ledger.remember(held=True)
    ledger.distrust("CHAT", False)
    assert due(ledger) == []
    ledger.distrust("chat", False, prefix=True)
    assert due(ledger) == [("release", memory)]


def test_a_parent_that_is_not_free_is_a_cause_even_once_erased(ledger):
    parents = ledger.write(), ledger.remember(LIKELY), ledger.remember()
    children = [ledger.remember(derived_from=[parent]) for parent in parents]
    ledger.erase(parents[1])
    assert due(ledger) == [("hold", child) for child in children[:2]]


def test_a_review_outranks_all_but_a_later_distrust_that_reaches_the_memory(ledger):
    parent = ledger.remember(source="web")
    child = ledger.remember(derived_from=[parent])
    ledger.distrust("web")
    ledger.contain(parent, True, LIKELY)
    ledger.review(child, REFUTED)
    assert due(ledger) == []
    ledger.distrust("we", prefix=True)
    assert due(ledger) == [("hold", child)]
    ledger.review(parent, LIKELY)  # so it is no longer held
    assert due(ledger) == []


def test_nothing_is_due_for_an_erased_memory(ledger):
    held, old = ledger.remember(held=True), ledger.remember()
    ledger.supersede(old, new := ledger.remember())
    ledger.review(new, LIKELY)
    assert due(ledger) == [("release", held), ("reinstatement", old)]
    ledger.erase(held)
    ledger.erase(old)
    assert due(ledger) == []


def test_a_distrust_reaches_down_a_deep_lineage(ledger):
    last = ledger.remember(source="web", held=True)
    for _ in range(DEEP):
        last = ledger.remember(derived_from=[last], held=True)
    ledger.review(last, REFUTED)
    ledger.distrust("web")
    assert due(ledger) == [("hold", last)]


def test_the_last_free_value_of_a_long_history_is_due_to_come_back(ledger):
    values = [ledger.remember(key="k") for _ in range(DEEP)]
    for old, new in pairwise(values):
        ledger.supersede(old, new)
    for value in values[2:]:
        ledger.review(value, LIKELY)
    assert due(ledger) == [("reinstatement", values[1])]


@pytest.mark.parametrize("end", [Ledger.retire, Ledger.erase])
def test_a_key_that_was_emptied_stays_empty(ledger, end):
    old, new = ledger.remember(key="k"), ledger.remember(key="k")
    ledger.supersede(old, new)
    ledger.review(new, LIKELY)
    end(ledger, new)
    assert due(ledger) == []


@pytest.mark.parametrize(
    ("later", "supersedes"),
    [
        ({}, True),
        ({"trust": "user"}, True),
        ({"expires": "2001-01-01T00:00:00.000000Z"}, True),
        ({"trust": "tool_unverified"}, False),
        ({"finding": LIKELY}, False),
        ({"namespace": "other"}, False),
        ({"key": "other"}, False),
    ],
)
def test_a_later_value_is_due_to_supersede(ledger, later, supersedes):
    old = ledger.remember(key="k")
    ledger.remember(key="k", trust="external", finding=LIKELY)
    ledger.remember(**{"key": "k"} | later)
    assert due(ledger) == [("supersession", old)] * supersedes


def test_corrections_of_one_memory_are_in_one_line(ledger):
    first = ledger.remember()
    second = ledger.remember(replaces=first)
    third = ledger.remember(replaces=second, line=first)
    ledger.remember(replaces=first)
    assert due(ledger) == [("supersession", memory) for memory in (first, second, third)]


def test_an_old_log_is_judged_once_it_has_an_entry_of_format_3():
    ledger = Ledger(format=2)
    old = ledger.remember(key="k", trust="tool_unverified")
    ledger.remember(key="k")
    held = ledger.remember(held=True)
    assert due(ledger) == []
    ledger.format = 3
    ledger.set_policy(POLICY)
    assert due(ledger) == [("release", held), ("supersession", old)]


def test_an_applications_export_is_judged_by_what_it_shows(ledger):
    held = ledger.remember(held=True, source="web")
    child = ledger.remember(derived_from=[held])
    assert due(ledger, partial=True) == [("release", held), ("hold", child)]
    ledger.remember()
    ledger.distrust("chat")
    assert due(ledger, partial=True) == [("hold", child)]


def test_an_earlier_problem_hides_what_is_due(ledger):
    ledger.remember(held=True)
    lines = ledger.export()
    lines[-2]["content"]["source"] = "web"
    assert [problem.reason for problem in check(lines).problems] == ["content_mismatch"]
