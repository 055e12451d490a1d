"""A store's connections: named by URL, shared by processes, and lost."""

import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import unquote, urlsplit

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memfw._core.postgres.dsn import as_url
from tests.support import one
from tests.texts import ORDINARY


def test_eight_processes_that_write_one_memory_get_one_id(tenant, store):
    script = (
        "import sys, memfw\n"
        "with memfw.connect(credentials=sys.argv[1], timeout=0) as store:\n"
        "    print(flush=True); input(); print(store.remember('Kim likes tea.').id)"
    )
    line = [sys.executable, "-c", script, tenant.folder / "app.json"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ExitStack() as started:
        writers = [
            started.enter_context(subprocess.Popen(line, bufsize=0, **pipes)) for _ in range(8)
        ]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            writer.stdin.write(b"\n")
        store.list()  # settles while they write
        ids = {writer.communicate(timeout=120)[0].decode().strip() for writer in writers}
    assert [str(memory.id) for memory in store.list()] == list(ids)


def test_the_call_after_the_backends_are_terminated_works(tenant, store):
    end = "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE usename ^@ %s"
    store.remember(ORDINARY[0])
    tenant.tamper(end, tenant.name)
    assert store.remember(ORDINARY[1]).status == "stored"
    tenant.tamper(end, tenant.name)
    assert len(store.recall("ferry").hits) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"host": "/srv/My data/a:b#1", "port": "5433", "user": "a@b", "password": "p/%?@ é:"},
        {"host": "::1", "port": "5432", "dbname": "a b+c", "options": "-c a=b+c&d"},
        {"host": "a,b", "port": "1,2", "user": "u", "target_session_attrs": "read-write"},
        {"port": "5433", "password": "x"},
    ],
)
def test_a_url_keeps_every_option(options):
    url = as_url(make_conninfo("", **options))
    assert conninfo_to_dict(url) == options
    assert unquote(urlsplit(url).password or "") == options.get("password", "")


def test_the_printed_dsn_is_a_url(tenant):
    url, keywords = (tenant.cli("db", "dsn", *form).stdout.strip() for form in ([], ["--keywords"]))
    assert url.startswith("postgresql://") and "host=" in keywords
    assert conninfo_to_dict(url) == conninfo_to_dict(keywords)
    with psycopg.connect(url) as connection:
        assert one(connection, "SELECT memfw.tenant()") == tenant.name
