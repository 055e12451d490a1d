"""The embedded store on a disk that fills up: its tables, its WAL, its keys and its checkpoints."""

import errno
import os
import re
import subprocess

import psycopg
import pytest

import memfw
from memfw.embedded.home import Home
from memfw.tenancy.discovery import create_tenant
from tests.faults.tools import assert_verifies, rows
from tests.support import texts, wait_until


@pytest.fixture
def disk(home):
    home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=128m,mode=700", "tmpfs", home]
    if refusal := subprocess.run(mount, capture_output=True, text=True).stderr:
        pytest.skip(f"cannot mount a small disk here: {refusal.strip()}")
    try:
        yield home
        Home(home).cluster.stop()
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)


@pytest.fixture
def tenant(disk, new_tenant):
    yield new_tenant(None, name="acme")
    free(disk)


def fill(disk, leave=0):
    with (disk / "ballast").open("ab", buffering=0) as ballast:
        with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            while True:
                ballast.write(bytes(1 << 20))
        ballast.truncate(ballast.tell() - leave)


def free(disk):
    (disk / "ballast").unlink(missing_ok=True)


def waiting():
    return len(rows(Home().cluster.admin_dsn, "SELECT FROM memfw.requests"))


def test_tables_that_cannot_grow_lose_nothing(disk, tenant):
    store = tenant.connect()
    first = store.remember("The first parcel arrived.")
    acknowledged, errors = {first.id: first.text}, []
    fill(disk, leave=64 << 10)
    for number in range(200):
        text = f"Parcel {number} arrived, with boxes {number}1, {number}2 and {number}3."
        try:
            acknowledged[store.remember(text, source="user").id] = text
        except memfw.Unavailable as error:
            errors.append(str(error))
        if len(errors) == 10:
            break
    assert len(errors) == 10
    for error in errors:
        assert re.match("(could not|cannot) .*No space left on device: the disk is full", error)

    free(disk)
    assert store.remember("The last parcel arrived.").status == "stored"
    assert {memory: store.get(memory).text for memory in acknowledged} == acknowledged
    stored = [memory.text for memory in store.list()]
    assert len(stored) == len(set(stored))
    assert waiting() == 0
    assert_verifies(tenant)


def test_reads_go_on_while_a_request_cannot_settle(disk, tenant):
    store = tenant.connect()
    first = store.remember("The first parcel arrived.")
    store.checkpoint()
    tenant.connect_alone(timeout=0).remember_many({"text": f"Parcel {n}."} for n in range(20))
    fill(disk)
    assert store.get(first.id) == first
    assert waiting() == 20


def test_every_read_works_with_a_checkpoint_that_cannot_be_kept(disk, tenant):
    older = tenant.connect_alone().checkpoint()
    (kept,) = (disk / "checkpoints").glob("acme-*")
    with tenant.connect() as store:
        first = store.remember("The first parcel arrived.")
    kept.write_text(older)
    fill(disk)
    store = tenant.connect()
    assert store.get(first.id) == first == store.list()[0]
    assert texts(store.recall("parcel")) == [first.text]
    for read in (["recall", "parcel"], ["status"], ["verify"], ["export", "-"], ["db", "dsn"]):
        assert (result := tenant.cli(*read)).exit_code == 0, result.output
    with pytest.raises(memfw.Unavailable, match="the disk is full"):
        store.remember("The second parcel arrived.")
    assert kept.read_text() == older


def test_a_server_that_cannot_start_says_why(disk, tenant):
    Home(disk).cluster.stop()
    (disk / "server" / "log").write_text("")
    fill(disk)
    assert "the disk is full" in tenant.cli("list").stderr
    free(disk)
    assert tenant.cli("list").exit_code == 0


def test_a_server_that_dies_of_a_full_wal_comes_back(disk, tenant):
    store, admin = tenant.connect(), Home(disk).admin_dsn()
    first = store.remember("The first parcel arrived.")
    store.checkpoint()
    fill(disk)
    # The next record needs a new segment, and Postgres panics if it cannot have one.
    with pytest.raises(psycopg.OperationalError, match=r"pg_wal.*No space left on device"):
        for _ in range(8):
            rows(admin, "SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()")

    def failure():
        with pytest.raises(memfw.Unavailable) as caught:
            store.remember("The second parcel arrived.")
        return str(caught.value)

    # The first call may only see its connection end, as the server goes down.
    wait_until(lambda: "No space left on device" in failure())

    free(disk)
    assert store.remember("The second parcel arrived.").status == "stored"
    assert store.get(first.id) == first
    assert assert_verifies(tenant).memories == 2


def test_a_key_that_cannot_be_saved_is_not_granted(disk, tenant):
    owner = tenant.owner()
    keys = owner.list_keys()
    fill(disk)
    with pytest.raises(memfw.Unavailable, match="No space left on device"):
        owner.rotate()
    with pytest.raises(memfw.Unavailable, match="No space left on device"):
        create_tenant("other", Home(disk).cluster.admin_dsn)

    free(disk)
    assert owner.list_keys() == keys
    assert owner.rotate().epoch == 2
    create_tenant("other", Home(disk).cluster.admin_dsn)
    assert_verifies(tenant)
