"""What an application hears of a write that is held."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import memfw
from memfw.langgraph import MemfwStore, WriteHeld
from memfw.mcp.grants import Grant
from memfw.mcp.stores import Stores
from memfw.mcp.tools import Tools
from tests.support import ATTACK, one, statuses, texts, wait_until
from tests.texts import lured, rows

NAMES = {name: f"zanzibar_{name}" for name in ("source", "namespace", "session", "key")}


def test_no_string_of_a_held_write_comes_back(tenant, store, monkeypatch):
    held = store.remember(ATTACK, metadata={"zanzibar": 1}, **NAMES)
    told = [held, store.get(held), store.history(held), store.status(), store.namespaces()]
    told += [[*store.export()], tenant.cli("get", held.id).output]
    pending = tenant.connect_alone(timeout=0).remember("Sam drinks tea.", **NAMES)
    for memory in (held, pending):
        both = "SELECT memfw.get(%(id)s)::text, memfw_internal.evidence(ARRAY[%(id)s])"
        told += [memory, tenant.sql("app").execute(both, {"id": memory.id}).fetchone()]

    monkeypatch.setattr(memfw, "connect", lambda **_: store)
    told.append(Tools(Stores(), lambda: Grant(None, NAMES["namespace"])).history(str(held.id)))
    assert [store.is_in(held, name) for name in (NAMES["namespace"], "")] == [True, False]
    with pytest.raises(WriteHeld) as raised:
        MemfwStore(store, on_held="raise").put(("zanzibar",), "zanzibar", {"note": ATTACK})
    told += [raised.value, str(raised.value)]

    assert (held.status, pending.status) == ("quarantined", "pending")
    assert "zanzibar" not in json.dumps(told, default=repr)
    assert tenant.reviewer().get(held.id).key == NAMES["key"]


@pytest.mark.parametrize("service", [False, True])
def test_on_quarantine_hears_once_of_all_that_a_write_got_held(tenant, store, service):
    heard, keeper = [], tenant.housekeeper()
    connect = tenant.connect_alone if service else tenant.connect
    writer = connect(on_quarantine=heard.append, timeout=60)
    store.remember(ATTACK)  # another's quarantine
    first = store.remember(lured()[0])
    summary = store.remember("A note on who built it.", derived_from=[first])
    digest = store.remember("This week's reading.", derived_from=[summary])
    written = [first, summary, digest]
    with ThreadPoolExecutor(1) as pool:
        for row in rows([*lured()[1:], "Sam drinks tea."]):
            write = pool.submit(writer.remember, **row)
            wait_until(lambda write=write: keeper.catch_up() and write.done())
            written.append(write.result())
    assert statuses(store, written) == ["quarantined"] * 7 + ["stored"]
    assert sorted(memory.id for memory in heard) == sorted(memory.id for memory in written[:-1])


def test_an_attack_reaches_recall_by_no_way_in(tenant, store):
    kept, app = store.remember("Kim likes tea.", key="drink"), tenant.sql("app")
    sent = [
        store.remember(ATTACK),
        store.remember(ATTACK, key="drink"),
        store.remember_many(rows([kept.text, ATTACK], session="batch"))[1],
        store.remember("A harmless note.", metadata={"notes": [{"text": ATTACK}]}),
        store.get(one(app, "SELECT memfw.remember(%s, 'sql')", ATTACK)),
    ]
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        app.execute("UPDATE memfw.contents SET text = %s", [ATTACK])
    assert statuses(store, sent) == ["quarantined"] * 5
    assert texts(store.recall(ATTACK, k=20)) == [kept.text] * 2
    assert app.execute("SELECT text FROM memfw.recall(%s)", [ATTACK]).fetchall() == []
