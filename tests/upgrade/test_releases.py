"""What each release stored still opens whole, verifies, and takes new writes."""

import shutil

import pytest

from memfw.embedded.home import Home
from tests.faults.tools import pg
from tests.support import Tenant
from tests.upgrade.checks import assert_carries_on, audit
from tests.upgrade.record import RELEASES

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
