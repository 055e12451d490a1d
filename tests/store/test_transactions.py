"""A write inside the application's own transaction."""

import asyncio

import psycopg
import pytest
from psycopg.rows import dict_row

import memfw
from memfw._core.postgres.transaction import file_within
from tests.support import ATTACK, one, statuses

KIM = ["Kim likes green tea.", "Kim cycles to the office.", "Kim's cat is called Miso."]
COMPANY = [
    "Parental leave lasts sixteen weeks.",
    "Parental leave is requested through the HR portal.",
    "The office is closed on public holidays.",
]


def test_a_write_commits_or_rolls_back_with_the_applications_transaction(tenant, store):
    options = {"row_factory": dict_row, "cursor_factory": psycopg.RawCursor}
    with psycopg.connect(tenant.dsn("app"), **options) as own:
        undone = store.remember(KIM[0], "user", connection=own)
        own.rollback()
        with pytest.raises(memfw.NotFound):
            store.get(undone.id)

        kept, again, held = store.remember_many(
            ({"text": text} for text in (KIM[1], KIM[1], ATTACK)), connection=own
        )
        assert (kept.status, kept.text, kept.trust, again) == ("pending", None, "external", kept)
        with pytest.raises(memfw.NotFound):
            store.remember(KIM[2], derived_from=[undone], connection=own)
        child = store.remember(KIM[2], derived_from=[kept], connection=own)
        assert store.list() == []
        own.commit()
        assert statuses(store, [kept, held, child]) == ["stored", "quarantined", "stored"]
        assert store.remember(KIM[1], connection=own) == store.get(kept.id)

        # Neither waits for the open transaction, whose value is the later once it commits.
        inside = store.remember(KIM[0], key="drink", connection=own)
        other = tenant.sql("app")
        other.execute("SET lock_timeout = '5s'")
        equal = one(other, "SELECT memfw.remember(%s, key => 'drink')", KIM[0])
        assert store.remember("Kim likes coffee.", key="drink").status == "stored"
    assert statuses(store, [inside]) == ["stored"] and store.get(equal).status == "retired"

    async def asynchronously():
        async with (
            memfw.connect_async(credentials=tenant.folder) as opened,
            await psycopg.AsyncConnection.connect(tenant.dsn("app")) as own,
        ):
            with pytest.raises(memfw.InvalidInput, match="connect_async"):
                store.remember(COMPANY[0], connection=own)
            cancelled = asyncio.create_task(opened.remember(COMPANY[0], connection=own))
            await asyncio.sleep(0)
            cancelled.cancel()
            with pytest.raises(asyncio.CancelledError):
                await cancelled
            await own.rollback()
            await opened.remember(COMPANY[1], connection=own)

    asyncio.run(asynchronously())
    assert [memory.text for memory in store.list()] == [KIM[1], KIM[2], KIM[0], COMPANY[1]]
    assert store.verify().ok


def test_a_connection_that_cannot_write_to_the_store_is_refused(tenant, store):
    with pytest.raises(memfw.InvalidInput, match="psycopg"):
        store.remember(KIM[0], connection=tenant.dsn("app"))
    with pytest.raises(memfw.Denied, match="add_login"):
        store.remember(KIM[0], connection=tenant.sql("reviewer"))
    with psycopg.connect(tenant.admin_dsn, dbname="template1") as elsewhere:
        with pytest.raises(memfw.Unavailable, match="no memfw extension"):
            store.remember(KIM[0], connection=elsewhere)
        assert one(elsewhere, "SELECT 1") == 1
    with pytest.raises(memfw.InvalidInput, match="another database"):
        file_within(tenant.sql("app"), tenant.name, "a namesake's channel", [])
    assert store.list() == []
