"""A memory keeps its writer's offset from UTC."""

import time
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.support import one

EVENING = datetime.fromisoformat("2026-03-10T19:30:00-08:00")


@pytest.fixture
def in_kolkata(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        yield
    time.tzset()


def test_the_offset_is_signed_and_shown(tenant, store):
    dinner = store.remember("Dinner at Luigi's.", at=EVENING)
    assert dinner.at.isoformat() == store.get(dinner).at.isoformat() == EVENING.isoformat()
    assert '"at": "2026-03-10T19:30:00-08:00"' in store.recall("dinner").as_prompt()
    assert store.remember(dinner.text, at=EVENING.astimezone(UTC)).id == dinner.id
    assert store.verify().ok
    tenant.tamper("UPDATE memfw.contents SET utc_offset = 60 WHERE {mine}")
    assert [each.reason for each in store.recall("dinner").withheld] == ["content_mismatch"]


def test_a_write_with_no_time_is_on_this_machines_clock(store, in_kolkata):
    assert store.remember("Tea at five.").filed.utcoffset() == timedelta(hours=5.5)
    assert store.remember("Tea at six.", at=datetime(2026, 3, 1)).at.utcoffset() == timedelta(0)


def test_in_sql_it_is_an_argument_or_the_sessions_zone(tenant, store):
    app = tenant.sql("app")
    app.execute("SET TimeZone = 'Asia/Tokyo'")
    one(app, "SELECT memfw.remember('Sushi.', at => %s)", EVENING)
    one(app, "SELECT memfw.remember('Tacos.', at => %s, utc_offset => '-08:00')", EVENING)
    assert [each.at.isoformat() for each in store.list()] == [
        "2026-03-11T12:30:00+09:00",
        "2026-03-10T19:30:00-08:00",
    ]
    assert one(app, "SELECT utc_offset FROM memfw.recall('tacos')") == timedelta(hours=-8)
    for bad in ("utc_offset => '1 day'", "at => '0001-01-01Z', utc_offset => '-01:00'"):
        with pytest.raises(psycopg.Error, match="must"):
            app.execute(f"SELECT memfw.remember('Soup.', {bad})")


def test_an_export_and_an_import_keep_it(tenant, store, tmp_path):
    tenant.cli("remember", "Dinner at Luigi's.", "--at", EVENING.isoformat())
    tenant.cli("export", str(exported := tmp_path / "export.jsonl"))
    tenant.cli("import", str(exported), "--namespace", "copy")
    assert [each.at.isoformat() for each in store.list("copy")] == [EVENING.isoformat()]
