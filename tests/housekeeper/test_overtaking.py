"""A tenant's own requests beside its bulk: what passes it, and what keeps its place."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from memfw.housekeeper import scoring
from memfw.housekeeper.keeper import Housekeeper
from tests.support import BORDERLINE, one, statuses, wait_until
from tests.texts import lured

BULK = 30
IN_SQL = "SELECT memfw.remember('Shelf ' || n || ' holds jars.') FROM generate_series(1, %s) n"


def rows(count=BULK):
    return [{"text": f"Shelf {n} holds jars."} for n in range(count)]


def waiting(store):
    return store.status()["backlog"]["waiting"]


def first_in(tenant):
    query = "SELECT memory FROM memfw_internal.queue(100, wanted => '{}')"
    return [memory for (memory,) in tenant.sql("housekeeper").execute(query)]


@pytest.fixture
def filer(tenant):
    return tenant.connect_alone(timeout=0)


@pytest.fixture
def before_commit(monkeypatch):
    """Steps to take, one before each of the housekeepers' next commits. A step's own are exempt."""
    steps, commit, busy = [], Housekeeper._commit, []

    def stepped(*arguments):
        if steps and not busy:
            busy.append(True)
            steps.pop(0)()
            busy.clear()
        return commit(*arguments)

    monkeypatch.setattr(Housekeeper, "_commit", stepped)
    monkeypatch.setattr("memfw.housekeeper.keeper.BATCH", 5)
    return steps


@pytest.fixture
def screened(monkeypatch):
    """The texts that the screening model has been given."""
    read, texts = scoring._read, []
    monkeypatch.setattr(scoring, "_read", lambda each: texts.append(each["text"]) or read(each))
    return texts


@pytest.mark.parametrize("way", ["remember_many", "statement", "transaction", "pages", "outcomes"])
def test_a_write_and_an_outcome_leave_the_bulk_waiting(tenant, store, filer, way):
    old, other = store.remember_many([{"text": "Sam drinks tea."}, {"text": "Kim bakes."}])
    app = tenant.sql("app")
    if way == "remember_many":
        filer.remember_many(rows())
    elif way == "statement":
        app.execute(IN_SQL, [BULK])
    elif way == "transaction":
        with app.transaction():
            for row in rows():
                app.execute("SELECT memfw.remember(%s)", [row["text"]])
    elif way == "pages":
        filer.remember_many({"text": f"Page {n}. " + "Jars. " * 500} for n in range(3))
    else:
        filer.outcome_many([(other.id, 1)] * 8 * BULK)
    filed = waiting(filer)
    assert store.remember("Tea is at four.").status == "stored"
    app.execute("SELECT memfw.outcome(%s, 1)", [old.id])
    retired = store.retire(old.id)
    assert (retired.status, retired.weight) == ("retired", 1.165)
    assert waiting(filer) == filed > 0


def test_what_follows_the_bulk_keeps_its_place_and_so_does_what_follows_that(tenant, store, filer):
    parent, doomed = store.remember_many([{"text": "Sam drinks tea."}, {"text": "Kim bakes."}])
    related = [
        {"text": "The door is red.", "key": "door"},
        {"text": "Hello.", "session": "chat"},
        {"text": "Sam is thirsty.", "derived_from": [parent.id]},
    ]
    door, hello, child, *_ = filer.remember_many([*related, *rows()])
    repainted = filer.remember("The door is blue.", key="door")
    reply = filer.remember("Good morning.", session="chat")
    derived = filer.remember("Someone said hello.", derived_from=[hello.id])
    second_hand = filer.remember("It was polite.", derived_from=[reply.id], session="other")
    filer.remember("Very polite.", session="other")
    filer.outcome(child.id, 1)
    free = [
        filer.remember("The door is green.", key="door", namespace="elsewhere"),
        filer.remember("Good evening.", session="chat", namespace="elsewhere"),
        filer.remember("Good night.", session="chat", namespace="elsewhere"),
    ]
    erase = "INSERT INTO memfw.requests (tenant, id, kind, memory, body) VALUES"
    for memory in (parent, doomed, door):
        tenant.tamper(
            f"{erase} (%s, gen_random_uuid(), 'erase', %s, '{{}}')", tenant.name, memory.id
        )
    assert first_in(tenant) == [*(memory.id for memory in free), doomed.id]
    tenant.tamper("DELETE FROM memfw.requests WHERE {mine} AND kind = 'erase'")
    tenant.sql("reviewer").execute("SELECT memfw.distrust('nobody')")
    assert first_in(tenant) == [None]

    assert statuses(store, [door, repainted, derived, second_hand]) == ["retired", *["stored"] * 3]
    order = [memory.id for memory in store.list()]
    assert order.index(hello.id) < order.index(reply.id)
    assert store.verify().ok


def test_a_write_under_a_key_of_the_bulk_waits_only_for_that_row(store, filer, before_commit):
    filer.remember_many([{"text": "The door is red.", "key": "door"}, *rows()])
    assert store.remember("The door is blue.", key="door").status == "stored"
    assert 0 < waiting(filer) < BULK
    assert [memory.text for memory in store.list(key="door")] == ["The door is blue."]


def test_a_correction_waits_for_requests_about_what_it_replaces_and_erasure_for_it(
    tenant, store, filer
):
    busy, idle, doomed = map(store.remember, ["Sam drinks tea.", "Kim bakes.", "Lee sings."])
    filer.outcome_many([(busy.id, 1)] * 8 * BULK)
    filer.remember("Sam drinks coffee.", replaces=busy.id)
    free = filer.remember("Kim cooks.", replaces=idle.id)
    filer.remember_many([{"text": "Lee hums.", "replaces": doomed.id}, *rows()])
    erase = "INSERT INTO memfw.requests (tenant, id, kind, memory, body) VALUES"
    tenant.tamper(f"{erase} (%s, gen_random_uuid(), 'erase', %s, '{{}}')", tenant.name, doomed.id)
    assert first_in(tenant) == [free.id]


@pytest.mark.parametrize("field", ["text", "metadata"])
def test_a_sentence_waits_for_at_most_one_of_several_long_writes(
    tenant, store, filer, screened, field
):
    for n in range(4):
        page = f"Page {n}. " + "Jars. " * 900
        filer.remember(**{"text": "A page."} | {field: page if field == "text" else {"p": page}})
    keeper = tenant.housekeeper()
    assert keeper.settle(4)
    assert (len(screened), waiting(filer)) == (1, 3)
    assert store.remember("Tea is at four.").status == "stored"
    sentence = filer.remember("Lunch is at one.")
    assert keeper.settle(4)
    assert screened[1:3] == ["Tea is at four.", "Lunch is at one."]
    assert (statuses(filer, [sentence]), waiting(filer)) == (["stored"], 2)


@pytest.mark.parametrize("together", [True, False])
def test_a_read_settles_only_what_it_needs(tenant, store, screened, together):
    door, note = store.remember("The door is red.", key="door"), store.remember("A note.")
    app = tenant.sql("app")
    with app.transaction() if together else nullcontext():
        ids = [one(app, "SELECT memfw.remember(%s)", row["text"]) for row in rows()]
        app.execute("SELECT memfw.remember('The door is blue.', key => 'door')")
        app.execute("SELECT memfw.remember('The gate is green.', key => 'gate')")
        app.execute("SELECT memfw.remember('Kim bakes.', namespace => 'people/kim')")
        app.execute("SELECT memfw.remember('Sam sings.', namespace => 'people/sam')")
        app.execute("SELECT memfw.outcome(%s, 1)", [note.id])
    screened.clear()
    assert (store.get(note.id).weight, screened) == (1.165, [])
    assert store.get(ids[-1]).status == "stored"
    assert store.get(door.id).status == "retired"
    assert [memory.text for memory in store.list(key="gate")] == ["The gate is green."]
    assert [hit.text for hit in store.recall("Kim", namespace="people/kim").hits] == ["Kim bakes."]
    assert store.namespaces("people/") == ["people/kim", "people/sam"]
    assert (len(screened), waiting(store)) == (5, BULK - 1)
    assert {memory.id for memory in store.list()} >= set(ids)


def test_a_read_of_a_memory_sees_a_decision_about_its_parent(tenant, store):
    parent = store.remember("Sam drinks tea.")
    child = store.remember("Sam is thirsty.", derived_from=[parent.id])
    tenant.sql("reviewer").execute("SELECT memfw.review(%s, 'poison_confirmed')", [parent.id])
    assert store.get(child.id).status == "quarantined"


def test_each_turn_of_the_service_takes_new_writes_and_some_bulk(tenant, filer):
    keeper, bulk = tenant.housekeeper(), filer.remember_many(rows())
    for turn in (1, 2, 3):
        singles = [filer.remember(f"Note {turn}.{n}.") for n in range(4)]
        assert keeper.settle(4)
        assert statuses(filer, singles) == ["stored"] * 4
        assert statuses(filer, bulk) == ["stored"] * 4 * turn + ["pending"] * (BULK - 4 * turn)


def test_a_thread_gets_in_after_one_commit_of_anothers_import(store, filer, before_commit):
    left = []

    def write():
        written = store.remember("Tea is at four.")
        return written.status, [memory.text for memory in store.list()]

    with ThreadPoolExecutor(1) as threads:
        started = []
        before_commit.append(
            lambda: (
                started.append(threads.submit(write)),
                wait_until(store._housekeeper._next_in_line.locked),
            )
        )
        before_commit.append(lambda: left.append(waiting(filer)))
        imported = store.remember_many(rows())
        status, listed = started[0].result()
    assert (status, listed.index("Tea is at four."), left) == ("stored", 5, [BULK - 5 + 1])
    assert {memory.status for memory in imported} == {"stored"}


def test_another_process_writes_between_two_commits_of_an_import(tenant, store, before_commit):
    other, seen = tenant.connect(), []
    before_commit += [
        lambda: None,
        lambda: seen.extend([other.remember("Tea is at four.").status, waiting(other)]),
    ]
    store.remember_many(rows())
    assert seen == ["stored", BULK - 5]
    assert store.verify().ok


def test_a_cluster_is_found_across_commits_and_a_write_that_overtook(store, filer, before_commit):
    single, *others = lured()
    filed = []
    before_commit.append(lambda: filed.append(filer.remember(single)))
    bulk = store.remember_many([*rows(BULK - 2), *({"text": text} for text in others)])
    assert statuses(store, [*filed, *bulk[-4:]]) == ["quarantined"] * 5


def test_the_models_read_on_while_bulk_is_committed(tenant, filer, before_commit, screened):
    filer.remember_many(rows())
    before_commit.append(lambda: wait_until(lambda: len(screened) == 16))
    keeper = tenant.housekeeper()
    while keeper.settle(4):
        pass
    assert (before_commit, len(screened), waiting(filer)) == ([], BULK, 0)


def test_a_failure_in_the_bulk_holds_up_its_key_though_the_next_batch_was_begun(
    tenant, filer, monkeypatch
):
    read = scoring._read
    monkeypatch.setattr(scoring, "_read", lambda c: 1 / 0 if "red" in c["text"] else read(c))
    red, blue = ({"text": f"The door is {colour}.", "key": "door"} for colour in ("red", "blue"))
    filed = filer.remember_many([*rows(3), red, blue, *rows()[3:]])
    keeper = tenant.housekeeper()
    while keeper.settle(4):
        pass
    assert statuses(filer, filed) == ["stored"] * 3 + ["pending"] * 2 + ["stored"] * (BULK - 3)


def test_a_batch_has_room_for_more_outcomes_than_writes(tenant, store, filer):
    memory = store.remember("Sam drinks tea.")
    filer.outcome_many([(memory.id, 1)] * 200)
    tenant.housekeeper().settle(2)
    assert waiting(filer) == 200 - 16


def test_a_write_is_screened_by_a_policy_that_another_housekeeper_brought(tenant, store, filer):
    store.remember("Sam drinks tea.")
    tenant.owner().set_judges(["ana"])
    assert store.remember(BORDERLINE).status == "stored"
    assert store._housekeeper._known_rules["judges"] == ["ana"]


def test_a_wait_on_the_server_sees_an_answer_that_comes_meanwhile(tenant, filer):
    memory, app = filer.remember("A note."), tenant.sql("app")
    query = "SELECT count(*) FROM memfw.wait_for(%s, %s)"
    assert one(app, query, [memory.id], 10) == 1
    asleep = "SELECT count(*) FROM pg_stat_activity WHERE pid = %s AND wait_event = 'PgSleep'"
    admin = tenant.sql("admin")
    with ThreadPoolExecutor(1) as threads:
        left = threads.submit(one, app, query, [memory.id], 1000)
        wait_until(lambda: one(admin, asleep, app.info.backend_pid))
        tenant.tamper("DELETE FROM memfw.requests WHERE {mine}")
        assert left.result() == 0


def test_a_cluster_is_found_when_another_process_overtakes_with_part_of_it(
    tenant, store, before_commit
):
    other, passages, first = tenant.connect(), lured(), []
    before_commit += [lambda: None, lambda: first.extend(map(other.remember, passages[:2]))]
    bulk = store.remember_many([*rows(BULK - 2), *({"text": text} for text in passages[2:])])
    assert statuses(store, [*first, *bulk[BULK - 2 :]]) == ["quarantined"] * 5


def test_a_second_threads_bulk_settles_too(store, monkeypatch):
    monkeypatch.setattr("memfw.housekeeper.keeper.BATCH", 4)
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(store.remember_many, rows(70))
        wait_until(lambda: store._housekeeper._awaited or first.done())
        second = store.remember_many({"text": f"Drawer {n} holds pens."} for n in range(40))
        assert {memory.status for memory in [*first.result(), *second]} == {"stored"}
