"""The default store, with no DSN."""

import json
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import memfw
from memfw.embedded.home import Home
from tests.support import command, endpoint, one, texts, wait_until


def test_first_commands_may_race_and_need_no_network_once_fetched(admin_dsn, store, home):
    store.remember("So that the model has been fetched.")

    def remember(proxy):
        offline = {"HTTPS_PROXY": proxy, "https_proxy": proxy, "NO_PROXY": "", "no_proxy": ""}
        return command("remember", "Tea at four.", "--json", env=os.environ | offline)

    with endpoint((503, {})) as (refusing, _), ThreadPoolExecutor(3) as threads:
        results = list(threads.map(remember, [refusing] * 3))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 3
    assert len({json.loads(result.stdout)["id"] for result in results}) == 1
    for path in (home / "tenants").rglob("*"):
        assert path.stat().st_mode & 0o077 == 0


def test_the_application_uses_a_restricted_login_and_outlives_a_crash(home):
    with memfw.connect() as store:
        store.remember("Tea at four.")
        dsn = command("db", "dsn").stdout.strip()
        with psycopg.connect(dsn) as app:
            assert (one(app, "SHOW is_superuser"), one(app, "SHOW fsync")) == ("off", "on")
        with memfw.connect(dsn) as by_dsn:
            assert by_dsn.remember("Coffee at ten.").status == "stored"

        os.kill(Home().cluster.pid, signal.SIGKILL)
        wait_until(lambda: not Home().cluster.pid)
        assert texts(store.recall("tea", k=1)) == ["Tea at four."]
        assert store.verify().ok


def test_tenants_are_made_by_name_and_a_lost_store_is_loud(home):
    with pytest.raises(memfw.NotFound, match="tenant create acme"):
        memfw.connect(tenant="acme")
    assert command("tenant", "create", "acme").returncode == 0
    assert "already exists" in command("tenant", "create", "acme").stderr
    with memfw.connect(tenant="acme") as acme, memfw.connect() as default:
        acme.remember("Tea at four.")
        assert default.list() == []

    assert command("db", "stop").returncode == 0
    shutil.rmtree(home / "server")
    with pytest.raises(memfw.Unavailable, match="is gone"):
        memfw.connect()


def test_a_terminal_is_told_when_a_store_is_created(home, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for _ in range(2):
        memfw.connect().close()
    assert capsys.readouterr().err.count(f"creating a store in {home}") == 1


def test_the_demo_tells_the_story_and_leaves_nothing(home):
    result = command("demo")
    assert result.returncode == 0, result.stderr
    for step in ("stored", "quarantined", "receipt", "1.0 -> 1.165", "content_mismatch", "FAILED"):
        assert step in result.stdout
    assert "ask first: only email:acme gave 55779911" in result.stdout
    assert len(result.stdout.splitlines()) <= 24
    assert not home.exists()
