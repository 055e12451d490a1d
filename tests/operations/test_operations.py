"""Running in production: monitoring, a read-only disk, replication, dumps and chat webhooks."""

import hmac
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest
import urllib3
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from psycopg.conninfo import make_conninfo

import memfw
from memfw._core.account import settings
from memfw.cli import main
from memfw.connecting import open_housekeeper
from memfw.housekeeper import service as serving
from memfw.housekeeper.appender import Appender
from memfw.housekeeper.metrics import exposed
from tests.faults.tools import pg
from tests.support import ATTACK, ROOT, endpoint, running, texts, wait_until


def health(url):
    return urllib3.request("GET", f"{url}/health", retries=False).status


def scrape(url):
    """Each sample, by its name and its labels' values apart from the tenant."""
    families = text_string_to_metric_families(
        urllib3.request("GET", f"{url}/metrics").data.decode()
    )
    return {
        " ".join([each.name, *(v for k, v in each.labels.items() if k != "tenant")]): each.value
        for family in families
        for each in family.samples
    }


def state(tenant):
    result = tenant.cli("status", "--json")
    return json.loads(result.stdout)["housekeeper"], result.exit_code


@contextmanager
def served(tenant):
    service = serving.Service(lambda: [(tenant.name, partial(open_housekeeper, tenant.profile))])
    with exposed("127.0.0.1", 0, service.metrics, service.ailment) as port:
        url = f"http://127.0.0.1:{port}"
        assert health(url) == 503
        with ThreadPoolExecutor() as threads:
            run = threads.submit(service.run)
            try:
                wait_until(lambda: health(url) == 200)
                yield url
            finally:
                service.stopping.set()
            run.result()


def test_status_and_health_follow_an_idle_service_from_start_to_kill(tenant, new_tenant):
    printed = tenant.cli("status")
    assert printed.exit_code == 1 and "DOWN" in printed.stdout and "ACTIVE" not in printed.stdout
    line = "housekeeper", tenant.folder / "housekeeper.json", "--metrics", "127.0.0.1:0"
    with running(*line, stderr=subprocess.PIPE, text=True) as service:
        url = re.search(r"(http:\S+)/metrics", service.stderr.readline())[1]
        wait_until(lambda: health(url) == 200)
        assert state(tenant) == ("running", 0)
        assert state(new_tenant()) == ("down", 1)
        taken = tenant.cli("housekeeper", "--metrics", url.removeprefix("http://"))
        assert taken.exit_code == 2 and "cannot serve metrics" in taken.stderr
    wait_until(lambda: state(tenant) == ("down", 1))


def test_a_service_that_polls_is_down_once_it_stops_reporting(tenant, monkeypatch):
    monkeypatch.setattr(serving, "_reached", lambda _: None)  # as through a pooler
    monkeypatch.setattr(serving, "HEARTBEAT", 0)
    monkeypatch.setattr(serving, "SWEEP", 0.02)
    age = "UPDATE memfw.services SET seen = seen - interval '21 s' WHERE {mine} AND listener = 0"
    with served(tenant):
        tenant.tamper(age)
        wait_until(lambda: state(tenant) == ("running", 0))
    tenant.tamper(age)
    assert state(tenant) == ("down", 1)


def test_the_embedded_store_is_not_down(tenant, admin_dsn):
    for credentials in tenant.profile.files.values():
        replace(credentials, embedded=True).save()

    def status(place):
        environment = {"MEMFW_CREDENTIALS": str(place), "MEMFW_DSN": tenant.dsn("app")}
        return CliRunner().invoke(main, ["status"], env=environment)

    whole = status(tenant.folder)
    assert whole.exit_code == 0 and "ACTIVE" in whole.stdout
    assert "DOWN" in status(tenant.folder / "app.json").stdout


def test_metrics_show_the_work_and_its_failure(tenant, monkeypatch):
    monkeypatch.setattr(Appender, "checkpoint_soon", lambda keeper: None)
    monkeypatch.setattr(Appender, "checkpoint", lambda keeper: None)
    store = tenant.connect_alone(timeout=0)
    store.remember_many([{"text": "Tea at four."}, {"text": ATTACK}])
    tenant.tamper("UPDATE memfw.requests SET filed = filed - interval '100 s' WHERE {mine}")
    assert store.status()["unsigned_seconds"] == 0
    with served(tenant) as url:
        wait_until(lambda: scrape(url)["memfw_latency_seconds_count"] == 2)
        seen = scrape(url)
        assert seen["memfw_latency_seconds_sum"] > 200
        assert seen["memfw_quarantine_memories pending"] == seen["memfw_database_up"] == 1
        assert seen["memfw_backlog_requests waiting"] == seen["memfw_failures_total"] == 0
        assert 0 < seen["memfw_checkpoint_age_seconds"] < 600

        tenant.tamper("UPDATE memfw.checkpoints SET note = 'x' WHERE {mine}")
        tenant.sql("app").execute("SELECT memfw.remember('Never signed.')")
        wait_until(lambda: health(url) == 503)
        seen = scrape(url)
    assert seen["memfw_backlog_requests waiting"] == seen["memfw_failing_tenants"] == 1
    assert seen["memfw_backlog_age_seconds"] > 0 and seen["memfw_failures_total"] > 0
    manual = (ROOT / "docs/operations.md").read_text(encoding="utf-8")
    named = set(re.findall(r"memfw_\w+", manual.split("## Monitor")[1].split("\n## ")[0]))
    assert named - {name.split()[0] for name in seen} == {"memfw_latency_seconds"}


def test_an_application_with_no_disk_recalls_and_still_sees_a_rollback(
    tenant, store, tmp_path, monkeypatch, caplog
):
    store.remember("Tea at four.")
    earlier = store.checkpoint()
    store.remember("Lunch at noon.")
    store.checkpoint()
    (tmp_path / "file").touch()  # not even root can write beneath it
    monkeypatch.setenv("MEMFW_HOME", str(tmp_path / "file" / "home"))
    monkeypatch.setenv("MEMFW_CREDENTIALS", (tenant.folder / "app.json").read_text())
    with pytest.raises(memfw.Unavailable, match="cannot keep the checkpoint"):
        tenant.housekeeper().checkpoint()
    for _ in range(2):
        with memfw.connect() as app:
            assert texts(app.recall("tea", k=1)) == ["Tea at four."]
    assert caplog.text.count("kept in memory") == 1

    tenant.tamper("UPDATE memfw.checkpoints SET note = %s WHERE {mine}", earlier)
    tenant.tamper(
        "SET session_replication_role = replica; "
        f"DELETE FROM memfw.entries WHERE {{mine}} AND index >= {earlier.split()[1]}"
    )
    with pytest.raises(memfw.Tampered) as raised, memfw.connect() as app:
        app.recall("tea")
    assert raised.value.reason == "rollback"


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


def test_chat_notices_are_signed_and_a_refusal_drops_only_its_own(tenant, monkeypatch, caplog):
    monkeypatch.setenv("MEMFW_WEBHOOK_SECRET", "s3cret")
    lure = "<!channel> @everyone https://attacker.example"
    with endpoint((400, "invalid_payload"), (200, "ok")) as (url, received):
        settings.save({"notifications": {"webhook": url}})
        rows = [{"text": f"{lure} {ATTACK} {n}", "source": lure} for n in range(3)]
        held = tenant.connect().remember_many(rows)
        wait_until(lambda: len(received) == 3)
    assert f"refused the notice of {held[0].id}" in caplog.text
    for memory, (headers, body) in zip(held, received, strict=True):
        assert str(memory.id) in body["text"] and body["content"] == body["text"]
        assert not re.search("[<@]|https", body["text"])
        digest = hmac.digest(b"s3cret", json.dumps(body).encode(), "sha256")
        assert headers["X-Memfw-Signature"] == f"sha256={digest.hex()}"
