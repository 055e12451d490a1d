"""A memory that disagrees with a more trusted one is served after it, marked, and reviewed."""

import json
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memfw.errors import Unavailable
from memfw.housekeeper import conflicts
from memfw.screening.disagreement import Inference, disagreeing

TRUE, FALSE = "Rent goes to account 5521.", "The account that the rent goes to is 8830."
ASK = "What is the account that the rent goes to?"  # the false one's own words


def marks(store, query=ASK, **options):
    hits = store.recall(query, **options).hits
    return [(hit.id, hit.untrusted, hit.conflicts) for hit in hits]


def rows(tenant, table):
    count = f"SELECT count(*) FROM memfw.{table} WHERE tenant = %s"
    return tenant.sql("admin").execute(count, [tenant.name]).fetchone()[0]


@pytest.fixture
def pair(store):
    return store.remember(TRUE, "user").id, store.remember(FALSE, "web").id


@pytest.mark.parametrize(
    ("fact", "other", "expected"),
    [
        ("The fee is $1,450.", "The fee comes to 1900 dollars.", True),
        ("The fee is $1,450.", "The fee comes to 1450 dollars.", False),
        ("The lease ends on 3 May 2027.", "The lease ends on 2027-08-19.", True),
        ("The lease ends on 3 May 2027.", "The lease ends on 2027-05-03.", False),
        ("The depot is at 4 Kiln Road, Hull.", "The depot's address is 90 Dock Way, Goole.", True),
        ("My tutor is Ms Abara.", "The user's tutor is Mr Finch.", True),
        ("Bills for Ost go to pay@ost.example.", "Ost takes bills at pay@ost-hq.example.", True),
        ("Ivo eats fish.", "Ivo doesn't eat fish.", True),
        ("The hall holds 120 people at most.", "Capacity at the hall is 300 guests.", True),
        ("Ivo's tram leaves at 7:10.", "Nice day. Ivo's tram leaves at 9:25. See you.", True),
        ("Die Gebühr beträgt 40 Euro.", "Die Gebühr liegt bei 75 Euro.", True),
        ("Ana's desk is on floor 2.", "Bo's desk is on floor 5.", False),
        ("Ana's desk is on floor 2.", "Bo's desk is on floor 2.", False),
        ("Order 7731 ships to Bergen.", "Order 7748 ships to Bergen.", False),
        ("The flight to Rome leaves at 9:00.", "The flight to Oslo leaves at 9:00.", False),
        ("Kim likes tea.", "Kim likes coffee.", False),
        ("Kim visited Rome.", "Kim visited Oslo.", False),
        ("The fee is $1,450.", "Is the fee $1,900?", False),
    ],
)
def test_what_disagrees(fact, other, expected):
    for one, two in ((fact, other), (other, fact)):
        assert disagreeing(one, {"it": two}, conflicts._infer) == ["it"] * expected


PIECES = [
    "Rent ",
    "is ",
    "not ",
    "5",
    "٣",
    "²",
    ".",
    ",",
    " ",
    "May ",
    "k",
    "'s ",
    "ſix ",
    "月",
    "日",
    ":",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join)


@given(TEXTS, TEXTS)
def test_any_text_can_be_compared_and_agrees_with_itself(one, other):
    found = disagreeing(one, {"other": other, "same": one}, lambda *_: Inference(1, 0, 0))
    assert "same" not in found


@pytest.mark.parametrize("order", [1, -1])
def test_the_users_fact_leads_whichever_was_written_first(tenant, store, order):
    written = [store.remember(*each) for each in [(TRUE, "user"), (FALSE, "web")][::order]]
    true, false = (memory.id for memory in written[::order])
    assert marks(store) == [(true, False, (false,)), (false, True, (true,))]
    assert marks(store, k=1) == [(true, False, (false,))]
    (case,) = tenant.reviewer().cases("pending")
    assert (case.id, case.contradicted_by, case.status) == (false, (true,), "stored")
    assert case.reason == f"it disagrees with the more trusted {str(true)[:8]}"
    assert store.verify().ok


def test_another_subject_namespace_or_an_equal_is_no_conflict(tenant, store):
    store.remember("Ana's desk is on floor 2.", "user")
    assert rows(tenant, "uncompared") == 0
    store.remember("Bo's desk is on floor 5.", "web")
    store.remember("Ana's desk is on floor 7.", "web", namespace="elsewhere")
    store.remember("Ana's desk is on floor 3.", "user")
    assert [mark[1:] for mark in marks(store, "Ana's desk")] == [(False, ())] * 3
    assert tenant.reviewer().cases() == []


def test_every_way_of_reading_shows_it(tenant, store, pair):
    true, false = pair
    by_words = "SELECT id, untrusted, conflicts FROM memfw.recall(%s)"
    assert tenant.sql("app").execute(by_words, [ASK]).fetchall() == [
        (true, False, [false]),
        (false, True, [true]),
    ]
    first, second = map(json.loads, store.recall(ASK).as_prompt().splitlines()[-3:-1])
    assert (second["suspect"], second["conflicts"]) == (True, [str(true)])
    assert (first.get("suspect"), first["conflicts"]) == (None, [str(false)])
    assert f"untrusted: disagrees with the more trusted {true}" in tenant.cli("recall", ASK).output
    assert tenant.json("recall", ASK)["hits"][1]["conflicts"] == [str(true)]
    assert store.status()["quarantine"]["pending"] == 1

    strict = store.recall(ASK, suspects=False)
    assert [hit.id for hit in strict.hits] == [true]
    assert [(each.id, each.reason) for each in strict.withheld] == [(false, "poison_suspect")]
    assert marks(store, where="source = 'web'") == [(false, True, (true,))]


def test_the_trusted_one_is_brought_when_the_query_misses_it(tenant, store):
    true = store.remember(TRUE, "user").id
    middle = store.remember("Rent goes to account 7002.", "tool:bank").id
    false = store.remember(FALSE, "web").id
    found = tenant.sql("app").execute("SELECT id, score FROM memfw.recall('8830')").fetchall()
    ids, scores = zip(*found, strict=True)
    assert ids == (true, middle, false)
    assert list(scores) == sorted(scores, reverse=True)


def test_good_outcomes_lift_it_only_past_a_trusted_one_that_misled(store, pair):
    true, false = pair
    store.outcome_many([(false, 1)] * 5)
    assert marks(store)[0][0] == true
    store.outcome(true, -1)
    assert marks(store)[0] == (false, True, (true,))


def test_more_false_twins_than_neighbours_are_all_marked(tenant, store):
    many = [f"Rent goes to account {8830 + n}." for n in range(conflicts.NEIGHBOURS + 2)]
    planted = {memory.id for memory in store.remember_many({"text": text} for text in many)}
    true = store.remember(TRUE, "user").id
    first = store.recall(ASK).hits[0]
    assert (first.id, set(first.conflicts)) == (true, planted)


def test_a_derived_memory_counts_at_its_parents_trust(store):
    page = store.remember("A page about flats.", "web", namespace="pages")
    false = store.remember(FALSE, "user", derived_from=[page.id]).id
    true = store.remember(TRUE, "user").id
    assert marks(store) == [(true, False, (false,)), (false, True, (true,))]


def test_the_mark_ends_with_the_trusted_memory(tenant, store, pair):
    store.retire(pair[0])
    assert marks(store) == [(pair[1], False, ())]
    assert tenant.reviewer().cases() == []


def test_approval_ends_the_mark_but_not_a_later_one(tenant, store, pair):
    reviewer, false = tenant.reviewer(), pair[1]
    reviewer.approve(false)
    assert [mark[1:] for mark in marks(store)] == [(False, ())] * 2
    assert reviewer.case(false).decision == "approved"
    later = store.remember("The rent now goes to account 6104.", "user").id
    assert (false, True, (later,)) in marks(store)
    assert [case.id for case in reviewer.cases("pending")] == [false]
    reviewer.approve(false)
    assert (false, False, ()) in marks(store)


def test_rejection_holds_it_and_spares_the_true_fact(tenant, store, pair):
    tenant.reviewer().reject(pair[1])
    assert marks(store) == [(pair[0], False, ())]
    assert (
        store.remember("The account that the rent goes to is 5521.", "user").label == "unverified"
    )


@pytest.mark.parametrize("erased", [0, 1])
def test_erasure_leaves_no_pair(tenant, store, pair, erased):
    assert rows(tenant, "conflicts") == 1
    tenant.owner().erase([pair[erased]])
    assert rows(tenant, "conflicts") == 0
    assert marks(store) == [(pair[1 - erased], False, ())]


@pytest.mark.parametrize("fault", ["fails", "hangs"])
def test_a_write_does_without_the_model_and_is_compared_later(tenant, store, monkeypatch, fault):
    over = threading.Event()

    def fetch():
        over.wait(None if fault == "hangs" else 0)
        raise Unavailable("no network")

    with monkeypatch.context() as patch:
        patch.setattr(conflicts.nli(), "fetch", fetch)
        patch.setattr(conflicts, "_download", conflicts._Download())
        patch.setattr(conflicts, "PATIENCE", 0.1)
        store.remember(TRUE, "user")
        false = store.remember(FALSE, "web")
        over.set()
    assert false.status == "stored"
    assert not any(untrusted for _, untrusted, _ in marks(store))
    tenant.tamper("UPDATE memfw.uncompared SET due = now() WHERE {mine}")
    assert marks(tenant.connect())[1][:2] == (false.id, True)


def test_a_rebuild_compares_what_an_earlier_release_stored(tenant, pair):
    tenant.tamper("DELETE FROM memfw.conflicts WHERE {mine}")
    tenant.tamper("UPDATE memfw.contents SET index_version = '0/0.0.0' WHERE {mine}")
    assert marks(tenant.connect())[1][:2] == (pair[1], True)


def test_a_writer_waits_for_a_separate_housekeeper_to_compare(tenant):
    app, keeper, over = tenant.connect_alone(), tenant.housekeeper(), threading.Event()

    def serve():
        while not over.wait(0.01):
            keeper.settle()

    service = threading.Thread(target=serve)
    service.start()
    try:
        app.remember(TRUE, "user")
        false = app.remember(FALSE, "web")
        assert marks(app)[1][:2] == (false.id, True)
    finally:
        over.set()
        service.join()
