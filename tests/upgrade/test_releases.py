"""What each release stored still opens whole, verifies, and takes new writes."""

import json
import shutil

import pytest

from memfw._core.account.credentials import Signer
from memfw.embedded.home import Home
from memfw_pl.ledger.checkpoint import Checkpoint
from memfw_pl.ledger.entry import Entry
from memfw_pl.ledger.merkle import root_of
from tests.faults.tools import pg
from tests.support import Tenant
from tests.upgrade.checks import assert_carries_on, audit
from tests.upgrade.record import QUESTION, RELEASES

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda r: r.name)


@each_release
def test_its_export_verifies(release, tmp_path):
    assert audit(release, release / "export.jsonl").returncode == 0
    edited = tmp_path / "edited.jsonl"
    edited.write_bytes((release / "export.jsonl").read_bytes().replace(b"Bergen", b"Bodo"))
    assert "content_mismatch" in audit(release, edited).stdout


@each_release
def test_its_dump_loads_and_carries_on(release, home, tmp_path):
    shutil.copytree(release / "home", home)
    pg("pg_restore", "-d", Home().admin_dsn(), release / "store.dump")
    tenant = Tenant.existing("default")
    assert tenant.cli("tenant", "logins", "default").exit_code == 0
    assert_carries_on(tenant, release, tmp_path)


@each_release
def test_its_dump_can_be_repaired_before_any_housekeeper_has_run(release, home, tmp_path):
    shutil.copytree(release / "home", home)
    pg("pg_restore", "-d", Home().admin_dsn(), release / "store.dump")
    tenant = Tenant.existing("default")
    tenant.admin_dsn = Home().admin_dsn()
    assert tenant.cli("tenant", "logins", "default").exit_code == 0
    assert tenant.json("status")["damage"] is None
    tenant.tamper("DELETE FROM memfw.memories")
    tenant.tamper("UPDATE memfw.entries SET nodes = ''")
    assert tenant.json("repair")["ok"]
    assert_carries_on(tenant, release, tmp_path)


def test_an_application_reads_a_store_that_has_no_head_map_yet(home, tmp_path):
    release = RELEASES / "0.1.0"
    shutil.copytree(release / "home", home)
    pg("pg_restore", "-d", Home().admin_dsn(), release / "store.dump")
    tenant = Tenant.existing("default")
    assert tenant.cli("tenant", "logins", "default").exit_code == 0
    with tenant.opened:
        app = tenant.connect_alone()
        result = app.recall(QUESTION, k=1)
        assert "Bergen" in result.hits[0].text and result.receipt["proof"] is None
        assert tenant.verify_offline(receipt=json.dumps(result.receipt).encode()).ok
        # A hidden outcome shows without a map too.
        city = result.hits[0].id
        *_, before, last = (each for each in app.history(city) if each.chain == "provenance")
        tenant.admin_dsn = Home().admin_dsn()
        tenant.tamper("UPDATE memfw.entries SET chain = '' WHERE index = %s", last.index)
        tenant.tamper(
            "UPDATE memfw.memories SET sum = 2, weight = %s WHERE memory = %s",
            *(round(1000 * before.weight), city),
        )
        assert [each.reason for each in app.recall(QUESTION, k=1).withheld] == ["stale"]


def test_also_if_its_housekeeper_was_killed_before_the_last_checkpoint(home):
    release = RELEASES / "0.1.0"
    shutil.copytree(release / "home", home, ignore=lambda *_: ["checkpoints"])
    pg("pg_restore", "-d", Home().admin_dsn(), release / "store.dump")
    tenant = Tenant.existing("default")
    tenant.admin_dsn = Home().admin_dsn()
    assert tenant.cli("tenant", "logins", "default").exit_code == 0
    with tenant.opened:
        lines = map(json.loads, tenant.export())
        entries = [Entry.parse(line["body"]) for line in lines if line["type"] == "entry"]
        first = next(entry for entry in entries if entry.kind == "outcome")  # of three in a row
        root = root_of(entry.body for entry in entries[: first.index])
        behind = Checkpoint("memfw/default", 0, first.index, root)
        key = Signer(tenant.profile.first("housekeeper").keys[0])
        stamp = behind.key_id(key.public) + key.sign(behind.message)
        tenant.tamper(
            "UPDATE memfw.checkpoints SET note = %s", behind._replace(stamps=(stamp,)).note
        )
        assert "Bergen" in tenant.connect_alone().get(first.memory).text
        assert tenant.connect().verify().ok
