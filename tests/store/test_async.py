"""`connect_async`."""

import asyncio

import pytest

import memfw
from tests.support import ATTACK, texts
from tests.texts import ORDINARY


def test_it_has_every_call_of_the_store():
    calls = {name for name in dir(memfw.Store) if not name.startswith("_")}
    assert calls - set(dir(memfw.AsyncStore)) == set()


def test_the_main_job(tenant):
    async def job():
        store = await memfw.connect_async(credentials=tenant.folder)
        kept, held = await store.remember_many([{"text": "Kim likes tea."}, {"text": ATTACK}])
        assert held.status == "quarantined"
        assert texts(await store.recall("tea", where="source = 'external'")) == [kept.text]
        assert (await store.outcome(kept.id, 1)).weight == 1.165
        assert (await store.verify()).ok
        assert await store.export()
        with pytest.raises(memfw.InvalidInput):
            await store.remember("")
        await store.close()
        await store.close()
        with pytest.raises(memfw.Error):
            await store.list()
        with pytest.raises(memfw.Error):
            await memfw.connect_async(credentials=tenant.folder / "missing.json")

    asyncio.run(job())


def test_a_waiting_write_leaves_the_loop_free(tenant):
    async def job():
        async with memfw.connect_async(credentials=tenant.folder / "app.json", timeout=60) as store:
            writing = asyncio.create_task(store.remember("Kim likes tea."))
            while not (await store.status())["backlog"]["waiting"]:
                assert not writing.done()
            tenant.housekeeper().catch_up()
            assert (await writing).status == "stored"

    asyncio.run(job())


def test_async_writes_on_two_connections_stay_in_their_tenants(new_tenant):
    pair = [new_tenant(), new_tenant()]

    async def job():
        opening = [memfw.connect_async(credentials=t.folder, pool_size=1) for t in pair]
        async with opening[0] as first, opening[1] as second:
            stores = first, second
            await asyncio.gather(*(stores[n % 2].remember(f"Note {n}.") for n in range(50)))
            return [{memory.text for memory in await store.list()} for store in stores]

    assert asyncio.run(job()) == [{f"Note {n}." for n in range(at, 50, 2)} for at in (0, 1)]


def test_both_clients_work_in_any_event_loop(tenant):
    async def inside_a_loop():
        assert tenant.connect().remember(ORDINARY[0]).status == "stored"
        return await memfw.connect_async(credentials=tenant.folder)

    store = asyncio.run(inside_a_loop())
    assert asyncio.run(store.remember(ORDINARY[1])).status == "stored"
    assert len(asyncio.run(store.recall("ferry")).hits) == 2
    asyncio.run(store.close())
