"""Roles belong to the cluster, so a tenant's logins cannot always take its name."""

import pytest

from tests.tamper.scene import own_database


def assert_works(tenant):
    store = tenant.connect()
    assert store.remember("Tea is at four.").status == "stored"
    assert len(store.list()) == 1
    assert store.verify().ok


@pytest.mark.parametrize("name", ["memfw", "pg", "pg_team", "pg_" + "x" * 37])
def test_a_name_that_a_role_cannot_take(new_tenant, name):
    assert_works(new_tenant(name=name))


def test_one_name_in_two_databases(new_tenant, admin_dsn, tmp_path):
    first = new_tenant()
    with own_database(admin_dsn) as other:
        second = new_tenant(other, name=first.name, folder=tmp_path / "second")
        with second.opened:
            assert_works(second)
            origin = second.connect().checkpoint().splitlines()[0]
    assert_works(first)
    assert first.connect().checkpoint().splitlines()[0] != origin
