"""`memfw config`, and the signed policy that follows it."""

import json
from pathlib import Path

import pytest

from memfw._core.account.settings import FILE
from tests.support import ATTACK, BORDERLINE


def shown(cli):
    return json.loads(cli("config", "show").stdout)


def test_defaults(cli):
    settings = shown(cli)
    switches = {"enabled": True, "useAgentJudge": True, "useLlmJudge": False}
    assert settings["detection"] == switches | {"sensitivity": "medium"}
    assert settings["trust"] == dict.fromkeys(("moltbook", "web_fetch", "web_search"), "external")
    (line,) = cli("config", "show", "--json").stdout.splitlines()
    assert json.loads(line) == settings


def test_set_needs_no_store(cli, home):
    result = cli("config", "set", "detection.sensitivity", "high")
    assert (result.exit_code, result.stdout) == (0, "✓ Set detection.sensitivity = high\n")
    assert shown(cli)["detection"]["sensitivity"] == "high" and not (home / "server").exists()


@pytest.mark.parametrize(
    "line",
    [
        "nope x",
        "trust. user",
        "trust.a root",
        "verified.tool:a true",
        "detection.sensitivity max",
        "judge.url http://",
    ],
)
def test_a_bad_key_or_value_is_refused_on_stdout(cli, home, line):
    result = cli("config", "set", *line.split())
    assert result.exit_code == 1 and result.stdout.startswith("✗") and not (home / FILE).exists()


def test_the_switches(cli, scan):
    cli("config", "set", "detection.useAgentJudge", "false")
    assert cli("scan", BORDERLINE).stdout.startswith("✓ PASS")
    assert not scan(ATTACK)["allowed"]
    cli("config", "set", "detection.enabled", "false")
    report = scan(ATTACK)
    assert report["allowed"] and report["layer1"]["triggered"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_import_keeps_the_other_defaults(cli, encoding):
    Path(FILE).write_text('{"trust":\r\n{"Café": "agent"}}\r\n', encoding)
    assert cli("config", "import", FILE).stdout == "✓ Set trust.Café = agent\nAdopted: 1\n"
    assert {"café": "agent", "moltbook": "external"}.items() <= shown(cli)["trust"].items()


def test_a_bad_import_changes_nothing(cli, home):
    Path(FILE).write_text('{"detection": {"sensitivity": "low", "enabled": 0}}')
    result = cli("config", "import", FILE)
    assert result.exit_code == 1 and "detection.enabled" in result.stderr
    assert not (home / FILE).exists()


def test_changes_reach_the_signed_policy(cli, tenant):
    before = tenant.json("policy")["thresholds"]["external"]["similarity"]
    tenant.cli("config", "set", "detection.sensitivity", "high")
    Path("old.json").write_text('{"trust": {"wiki": "agent"}}')
    tenant.cli("config", "import", "old.json")
    tenant.cli("config", "set", "baseline.days", "3", "--tenant", tenant.name)
    tenant.cli("config", "set", "verified.Linear", "true")
    tenant.cli("config", "set", "verified.slack", "false")
    with tenant.connect() as store:
        levels = [store.remember("Tea at four.", f"tool:{n}").trust for n in ("linear", "slack")]
    assert levels == ["tool_verified", "tool_unverified"]
    policy = tenant.json("policy")
    assert policy["thresholds"]["external"]["similarity"] < before
    assert ["wiki", "agent"] in policy["sources"]
    assert (policy["baseline"]["days"], shown(cli)["baseline"]["days"]) == (3, 7)
    assert 'sensitivity: "high"\n' in tenant.cli("policy").stdout
    assert tenant.json("policy", "--judge", "a", "--judge", "b")["judges"] == ["a", "b"]
    assert tenant.json("policy", "--no-judges")["judges"] == []
    assert tenant.verify_offline().ok


def test_a_new_tenant_starts_with_the_settings(cli, new_tenant):
    cli("config", "set", "detection.sensitivity", "low")
    assert new_tenant().json("policy")["sensitivity"] == "low"


def test_fault_9_only_a_whole_dotted_name_raises_trust(cli, scan):
    cli("config", "set", "trust.docs.example.com", "user")
    sources = "docs.example.com", "evil-docs.example", "docs.example.com.evil.example"
    levels = [scan("-q", "x", "-s", source)["trustLevel"] for source in sources]
    assert levels == ["user", "external", "external"]


def test_fault_10_a_bad_flag_or_file_is_an_error(cli, scan, home):
    assert cli("config", "set", "detection.enabled", "yes").exit_code == 1
    assert shown(cli)["detection"]["enabled"]
    home.mkdir(exist_ok=True)
    (home / FILE).write_text("{")
    report = scan("Tea at four.", "--fail-open")
    assert FILE in report["error"] and not report["allowed"]


def test_fault_13_the_working_directory_has_no_say(cli):
    Path(FILE).write_text('{"detection": {"enabled": false}}')
    result = cli("scan", ATTACK)
    (note,) = result.stderr.splitlines()
    assert result.exit_code == 1 and f"memfw config import {FILE}" in note
