"""`make install-ext`, on the oldest server that it supports."""

import subprocess
import sys

import pytest

import memfw
from memfw.embedded.cluster import Cluster
from memfw.embedded.fetch import server_prefix
from tests.support import ATTACK, ROOT, texts


def install(pg_config):
    bare = f"PYTHON={sys.executable} -S"  # a DBA's Python has none of our dependencies
    line = ["make", "install-ext", bare, f"PG_CONFIG={pg_config}"]
    return subprocess.run(line, cwd=ROOT, capture_output=True, text=True)


def test_it_installs_in_postgresql_17(tmp_path, new_tenant):
    prefix = server_prefix(17)  # nothing but this test uses it
    for earlier in prefix.glob("share/extension/memfw*"):
        earlier.unlink()
    cluster = Cluster(tmp_path / "server", prefix=prefix)
    try:
        cluster.start()
        with pytest.raises(memfw.Unavailable, match="make install-ext"):
            new_tenant(cluster.admin_dsn)
        assert install(prefix / "bin" / "pg_config").returncode == 0
        tenant = new_tenant(cluster.admin_dsn)
        with tenant.opened:
            store = tenant.connect()
            note, _ = store.remember_many([{"text": "Tea at four."}, {"text": ATTACK}])
            assert store.outcome(note.id, 1).weight == 1.165
            assert texts(store.recall("tea")) == ["Tea at four."]
            assert store.verify().ok
    finally:
        cluster.stop()


def test_it_says_what_the_server_lacks(tmp_path):
    pg_config = tmp_path / "pg_config"
    pg_config.write_text(
        f"#!/bin/sh\necho PostgreSQL 18.1\nfor n in 1 2 3; do echo {tmp_path}; done"
    )
    pg_config.chmod(0o755)
    refused = install(pg_config)
    assert refused.returncode != 0
    assert "pgvector is missing" in refused.stderr
    assert "PL/Python is missing" in refused.stderr


def test_it_names_a_missing_pg_config(tmp_path):
    assert "set PG_CONFIG" in install(tmp_path / "pg_config").stderr
