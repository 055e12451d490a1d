"""SIGKILL at seeded random points under concurrent writers. MEMFW_KILLS says how many times."""

import itertools
import json
import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

import psycopg
import pytest

import memfw
from memfw.embedded.home import Home
from tests.faults import workers
from tests.faults.tools import assert_verifies, rows
from tests.support import running, wait_until

KILLS = int(os.environ.get("MEMFW_KILLS", "9"))
# The writers of "local" hold the housekeeper's key, and those of "served" wait for the service.
WRITERS = ["local-a", "local-b", "served-a", "served-b"]
ROUND = [*WRITERS, "service", "service", "postmaster", "backend"]

BACKENDS = """
    SELECT pid FROM pg_stat_activity WHERE application_name ^@ 'memfw' ORDER BY state <> 'active'
"""
MEMORIES = """
    SELECT memory::text, text, key, life = 'current' FROM memfw.contents
    JOIN memfw.memories USING (tenant, memory) WHERE tenant = %s
"""
OUTCOMES = """
    SELECT memory::text FROM memfw.entries WHERE tenant = %s AND body::json ->> 'kind' = 'outcome'
"""


class Crowd:
    """Four writers and a service on the embedded server, which any of them will start again."""

    def __init__(self, home, tenants, folder):
        self.home, self.tenants, self.folder = Home(home), tenants, folder
        self.processes = {}
        self._lives = itertools.count()
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["pytest", workers.__name__])

    def start(self, name):
        if name == "service":
            target, arguments = workers.serve, [self.tenants["served"].folder / "housekeeper.json"]
        else:
            folder = self.tenants[name.split("-")[0]].folder
            credentials = folder if name.startswith("local") else folder / "app.json"
            (journal := self.folder / name).touch()
            target, arguments = workers.write, [credentials, journal, f"{next(self._lives)}"]
        self.processes[name] = self._context.Process(
            target=target, args=[self.home.folder, *arguments]
        )
        self.processes[name].start()

    def stop(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL, f"{name} failed by itself: see its stderr"

    def kill(self, victim):
        """False if there was nothing to kill just now."""
        if victim in self.processes:
            self.stop(victim)
            self.start(victim)
            return True
        cluster = self.home.cluster
        with suppress(psycopg.OperationalError, ProcessLookupError):
            pids = [(cluster.pid,)] if victim == "postmaster" else rows(cluster.admin_dsn, BACKENDS)
            if pids and pids[0][0]:
                os.kill(pids[0][0], signal.SIGKILL)
                return True
        return False

    def await_progress(self, writers):
        """Wait until one of these writers has a further call acknowledged."""

        def acknowledged():
            for name, process in self.processes.items():
                assert process.is_alive(), f"{name} failed by itself: see its stderr"
            return sum((self.folder / name).read_bytes().count(b' done"') for name in writers)

        before = acknowledged()
        wait_until(lambda: acknowledged() > before)

    def events(self, tenant):
        journals = (self.folder / name for name in WRITERS if name.startswith(tenant))
        return [json.loads(line) for each in journals for line in each.read_text().splitlines()]


def assert_each_call_counted_once(admin, tenant, events):
    def of(kind):
        return [event for event in events if event["event"] == kind]

    memories = rows(admin, MEMORIES, tenant)
    ids = {text: memory for memory, text, _, _ in memories}
    assert len(ids) == len(memories), "a write was applied twice"
    assert {(e["text"], e["id"]) for e in of("write done")} <= ids.items(), "a write was lost"
    assert ids.keys() <= {event["text"] for event in of("write tried")}

    applied = Counter(memory for (memory,) in rows(admin, OUTCOMES, tenant))
    assert Counter(event["id"] for event in of("outcome done")) <= applied, "an outcome was lost"
    assert applied <= Counter(e["id"] for e in of("outcome tried")), "an outcome counted twice"

    assert all(current for _, _, key, current in memories if key is None)
    for key in {event["key"] for event in of("write done")} - {None}:
        (current,) = (text for _, text, held, current in memories if held == key and current)
        outdated = [event["text"] for event in of("write done") if event["key"] == key][:-1]
        assert current not in outdated


def test_no_acknowledged_call_is_lost_or_doubled(home, new_tenant, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMFW_WORKERS", "1")
    tenants = {name: new_tenant(None, name=name) for name in ("local", "served")}
    crowd, chance = Crowd(home, tenants, tmp_path), random.Random(KILLS)
    rounds = (chance.sample(ROUND, len(ROUND)) for _ in itertools.count())
    victims = list(itertools.islice(itertools.chain.from_iterable(rounds), KILLS))
    try:
        for name in ["service", *WRITERS]:
            crowd.start(name)
        for victim in victims:
            # Only a process that is at work is worth killing.
            witnesses = {"service": WRITERS[2:], "postmaster": WRITERS, "backend": WRITERS}
            crowd.await_progress(witnesses.get(victim, [victim]))
            time.sleep(chance.uniform(0, 0.2))
            wait_until(lambda victim=victim: crowd.kill(victim))
        for name in WRITERS:
            crowd.await_progress([name])
    finally:
        for process in crowd.processes.values():
            process.kill()
            process.join()

    admin = Home(home).admin_dsn()
    print("kills:", dict(Counter(victims)))
    for name, tenant in tenants.items():
        tenant.housekeeper().catch_up()
        assert rows(admin, "SELECT kind, failure FROM memfw.requests WHERE tenant = %s", name) == []
        events = crowd.events(name)
        assert_each_call_counted_once(admin, name, events)
        entries = assert_verifies(tenant).entries
        print(name, dict(Counter(event["event"] for event in events)), "entries:", entries)


@pytest.mark.parametrize("successor", ["service", "reader"])
def test_the_checkpoint_that_a_killed_housekeeper_owed_is_signed(new_tenant, successor):
    tenant = new_tenant(None)
    store = tenant.connect_alone(timeout=0)
    store.remember("The parcel arrived.")
    before = store.checkpoint()
    with patch("memfw.housekeeper.appender.Appender.checkpoint_soon"):
        assert tenant.housekeeper().catch_up().count == 1
    assert store.checkpoint() == before
    service = successor == "service"
    with (
        running("housekeeper", tenant.folder / "housekeeper.json") if service else tenant.connect()
    ):
        wait_until(lambda: store.checkpoint() != before, seconds=20)


def crash_with_the_log_unwritten(home):
    """Idles the WAL writer, so that only commits flush, and returns what crashes the server."""
    query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"
    with psycopg.connect(Home(home).admin_dsn(), autocommit=True) as admin:
        admin.execute("ALTER SYSTEM SET wal_writer_delay = '10s'")
        admin.execute("SELECT pg_reload_conf()")
    wait_until(lambda: rows(Home(home).cluster.admin_dsn, "SHOW wal_writer_delay") == [("10s",)])
    ((writer,),) = rows(Home(home).cluster.admin_dsn, query)

    def recovered():
        with suppress(psycopg.OperationalError):
            return rows(Home(home).cluster.admin_dsn, query) not in ([], [(writer,)])

    def crash():
        os.kill(writer, signal.SIGKILL)
        wait_until(recovered)

    return crash


def test_a_pending_write_survives_a_crash(home, new_tenant):
    tenant = new_tenant(None)
    with psycopg.connect(Home(home).admin_dsn()) as admin:
        admin.execute(f"ALTER ROLE {tenant.name}_app SET synchronous_commit = off")
    store = tenant.connect_alone(timeout=0)
    crash = crash_with_the_log_unwritten(home)
    memory = store.remember("The parcel arrived.")
    crash()
    assert memory.status == "pending"
    assert tenant.connect().get(memory.id).status == "stored"


def test_an_outcome_survives_a_crash_while_it_waits(home, new_tenant, monkeypatch):
    tenant = new_tenant(None)
    with memfw.connect(credentials=tenant.folder) as settling:
        memory = settling.remember("The parcel arrived.")
    store = tenant.connect_alone(timeout=0)
    crash, wait = crash_with_the_log_unwritten(home), store._wait
    monkeypatch.setattr(store, "_wait", lambda requests: crash() or wait(requests))
    store.outcome(memory.id, +1)
    assert tenant.connect().get(memory.id).weight == 1.165
