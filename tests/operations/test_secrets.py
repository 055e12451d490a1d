"""No message holds a secret, and credentials keep the address that they were given."""

import base64
import json
import traceback

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import memfw
from memfw._core.account import settings
from memfw._core.web import http
from tests.support import command

SECRET = "hunter2hunter2"


def told(call, *arguments, **options):
    with pytest.raises(memfw.Error) as caught:
        call(*arguments, **options)
    return "".join(traceback.format_exception(caught.value))


def test_the_variable_may_hold_the_json_itself(tenant, monkeypatch):
    monkeypatch.setenv("MEMFW_CREDENTIALS", (tenant.folder / "app.json").read_text())
    with memfw.connect(timeout=0) as store:
        memory = store.remember("Kim likes tea.")
        assert "password" not in told(memfw.connect_owner) + told(memfw.connect, tenant="other")
        monkeypatch.setenv("MEMFW_CREDENTIALS", (tenant.folder / "housekeeper.json").read_text())
        assert command("housekeeper", "--once").stdout == "Settled 1 requests.\n"
        assert [hit.id for hit in store.recall("tea").hits] == [memory.id]


def test_mangled_credentials_are_not_quoted(monkeypatch):
    fields = {"tenant": "a", "principal": "app", "embedded": False, "root_key": "0" * 64}
    whole = json.dumps(fields | {"keys": [], "dsn": f"password=two {SECRET}"})
    encoded = base64.b64encode(whole.encode()).decode()
    url = f"postgresql://kim:{SECRET}@/a.json"
    for given in (whole, whole[:-1], whole[1:], f"'{whole}'", f"[{whole}]" * 50, encoded, url):
        monkeypatch.setenv("MEMFW_CREDENTIALS", given)
        message = told(memfw.connect)
        assert SECRET not in message and encoded[:40] not in message


@pytest.mark.parametrize(
    "dsn",
    [
        f"password=two {SECRET}",
        f"postgresql+psycopg://kim:{SECRET}@localhost/a",
        f"postgresql://kim:%{SECRET}@localhost/a",
        f"postgresql://kim:{SECRET}@[::1/a",
        f"postgresql://kim:a@{SECRET}@localhost/a",
        f"postgresql://kim:{SECRET}/a@localhost/a",
        f"postgresql://localhost:1/{SECRET}@localhost/a",
        f"host=localhost;password={SECRET}",
        f"user= password={SECRET}",
        f"password={SECRET}\udcff",
    ],
)
def test_a_bad_dsn_is_not_quoted(dsn):
    message = told(memfw.connect, dsn)
    assert "InvalidInput: the DSN " in message
    assert SECRET not in message


def test_a_bad_url_is_not_quoted():
    for key in ("notifications.webhook", "judge.url", "embedder.url"):
        assert SECRET not in told(settings.put, settings.defaults(), key, f"localhost/{SECRET}")
    assert SECRET not in told(http.check_url, f"https://kim:{SECRET}/a@localhost/v1")


def test_a_tenant_keeps_the_dsn_as_given(new_tenant, admin_dsn):
    admin = conninfo_to_dict(admin_dsn)
    kept = {name: f"{admin[name]},{admin[name]}" for name in ("host", "port") if name in admin}
    kept |= {"connect_timeout": "7", "target_session_attrs": "read-write"}
    tenant = new_tenant(make_conninfo(admin_dsn, **kept, sslpassword=SECRET, passfile="/none"))
    for file in tenant.profile.files.values():
        saved = conninfo_to_dict(file.dsn)
        assert kept.items() <= saved.items()
        assert not saved.keys() & {"hostaddr", "sslpassword", "passfile"}
        assert saved["password"] != admin.get("password")
