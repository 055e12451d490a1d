"""Logical replication, and the role that dumps a store."""

import re

from psycopg.conninfo import make_conninfo

from tests.faults.tools import pg
from tests.support import ROOT


def test_every_table_can_be_published(tenant, store):
    admin = tenant.sql("admin")
    without_identity = """
        SELECT relname FROM pg_class c
        WHERE relnamespace = 'memfw'::regnamespace AND relkind = 'r' AND relpersistence = 'p'
          AND relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL"""
    assert admin.execute(without_identity).fetchall() == []
    admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        memory = store.remember("Tea at four.")
        assert memory.status == "stored"
        tenant.owner().erase([memory.id])
        assert store.get(memory.id).status == "erased"
    finally:
        admin.execute("DROP PUBLICATION everything")


def test_the_documented_backup_role_dumps_the_ledger(tenant, store):
    store.remember(f"Tea for {tenant.name}.")
    manual = (ROOT / "docs/operations.md").read_text(encoding="utf-8")
    role = f"{tenant.name}_backup"
    create = re.search(r'"(CREATE ROLE backup .*)"', manual)[1].replace("backup", role)
    tenant.sql("admin").execute(f"{create} PASSWORD 'dump'")
    dsn = make_conninfo(tenant.admin_dsn, user=role, password="dump")
    assert f"Tea for {tenant.name}." in pg("pg_dump", "-d", dsn)
