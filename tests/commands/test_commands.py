"""The commands, in this process, against the shared server."""

import functools
import sys
import time
import uuid
from unittest.mock import Mock

from click.testing import CliRunner

import memfw
from memfw.cli import main
from memfw.cli.output import if_slow
from tests.support import ATTACK, command


def alone(tenant, *arguments):
    """A command of an application that holds only its own file."""
    environment = {"MEMFW_CREDENTIALS": str(tenant.folder / "app.json")}
    return CliRunner().invoke(main, arguments, env=environment)


def test_remember_exits_1_only_for_a_quarantine(tenant):
    assert tenant.cli("remember", "Tea at four.").exit_code == 0
    held = tenant.cli("remember", ATTACK)
    assert (held.exit_code, held.stdout.split()[0]) == (1, "quarantined")
    refused = tenant.cli("remember", " ")
    assert (refused.exit_code, refused.stderr) == (2, "Error: text is empty\n")


def test_json_has_the_python_names(tenant, store):
    arguments = "-s", "user", "--key", "k", "--metadata", '{"a": 1}', "--at", "2024-05-01T10:00Z"
    memory = tenant.json("remember", "Tea at four.", *arguments)
    assert memory.keys() == vars(store.get(memory["id"])).keys()
    assert (memory["metadata"], memory["at"]) == ({"a": 1}, "2024-05-01T10:00:00+00:00")
    assert tenant.json("outcome", memory["id"], "good")["weight"] == 1.165
    assert [hit["id"] for hit in tenant.json("recall", "tea")["hits"]] == [memory["id"]]
    assert tenant.json("list") == [tenant.json("get", memory["id"])]
    assert tenant.json("retire", memory["id"])["status"] == "retired"
    kinds = [event["kind"] for event in tenant.json("history", memory["id"])]
    assert kinds == ["write", "screen", "outcome", "retire"]


def test_text_may_be_a_bullet_or_come_from_standard_input(tenant):
    assert tenant.json("remember", "- likes tea")["text"] == "- likes tea"
    tenant.cli("remember", "-", input="naïve\n".encode("utf-8-sig"))
    assert tenant.json("list")[-1]["text"] == "naïve\n"


def test_a_memory_cannot_drive_the_terminal(tenant, store):
    memory = store.remember("Tea \x1b[2J\nat \x9b four", source="user:\x1b]0;x\x07")
    for arguments in (["recall", "tea"], ["list"], ["get", memory.id]):
        output = tenant.cli(*arguments, color=False).stdout
        assert "Tea \\x1b[2J\\nat \\x9b four" in output
        assert "\x1b" not in output


def test_an_export_a_checkpoint_and_a_receipt_pass_the_verifier(tenant, tmp_path):
    tenant.cli("remember", "Tea at four.")
    tenant.cli("remember", ATTACK)
    export, receipt, checkpoint = (tmp_path / name for name in "abc")
    tenant.cli("recall", "tea", "--receipt", receipt)
    checkpoint.write_bytes(tenant.cli("checkpoint").stdout_bytes)
    tenant.cli("export", export)
    key = tenant.cli("key", "public").stdout.strip()
    options = "--key", key, "--receipt", receipt, "--checkpoint", checkpoint
    assert command(export, *options, program="memfw-verify").returncode == 0
    assert export.stat().st_mode & 0o077 == 0


def test_verify_exits_1_and_names_the_memory(tenant, store):
    memory = store.remember("Tea at four.")
    assert tenant.cli("verify").exit_code == 0
    tenant.tamper("UPDATE memfw.memories SET weight = 3000 WHERE {mine}")
    failed = tenant.cli("verify")
    assert failed.exit_code == 1
    assert str(memory.id) in failed.stdout


def test_errors_are_one_line(tenant, tmp_path):
    for arguments in (["get", uuid.uuid4()], ["history", "x"], ["export", tmp_path / "no" / "x"]):
        result = tenant.cli(*arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1
        assert "Errno" not in result.stderr


def test_the_help_has_sections_and_whole_sentences():
    commands = CliRunner().invoke(main, ["--help"]).stdout.partition("\nMemories:\n")[2]
    assert all(f"\n  {name} " in f"\n{commands}" for name in main.list_commands(None))
    assert "..." not in commands


def test_a_mistaken_command_names_the_right_one():
    typo = CliRunner().invoke(main, ["recal", "tea"])
    assert (typo.exit_code, typo.stdout) == (1, "")
    assert "Did you mean 'recall'?" in typo.stderr
    mixed_up = CliRunner().invoke(main, ["verify", "ledger.jsonl"])
    assert mixed_up.exit_code == 2 and "memfw-verify" in mixed_up.stderr


def test_the_start_of_an_id_will_do_for_a_reviewer_but_not_to_erase(tenant, store):
    whole = str(store.remember("Tea at four.").id)
    start = whole[:8]
    assert "is a UUID" in alone(tenant, "get", start).stderr
    assert "is a UUID" in tenant.cli("erase", start, "--yes").stderr
    assert tenant.json("history", start) == tenant.json("history", whole)
    for arguments in (["get", start], ["outcome", start, "good"], ["retire", start]):
        assert tenant.json(*arguments)["id"] == whole


def test_an_application_is_told_what_it_lacks(tenant, monkeypatch):
    monkeypatch.setattr(memfw, "connect", functools.partial(memfw.connect, timeout=0))
    assert alone(tenant, "recall", "tea").stderr == ""
    written = alone(tenant, "remember", "Tea at four.")
    assert written.stdout.startswith("pending") and "`memfw housekeeper`" in written.stderr
    assert "wait for the housekeeper" in alone(tenant, "recall", "tea").stderr
    assert "until `memfw housekeeper` runs" in alone(tenant, "status").stdout
    assert "reviewer.json" in alone(tenant, "quarantine", "list").stderr


def test_an_interrupted_write_says_that_it_may_stand(tenant, monkeypatch):
    monkeypatch.setattr(memfw.Store, "remember", Mock(side_effect=KeyboardInterrupt))
    result = tenant.cli("remember", "Tea at four.")
    assert result.exit_code == 130 and "still takes effect" in result.stderr


def test_only_a_long_wait_is_explained_and_only_to_a_terminal(capsys, monkeypatch):
    for terminal, seconds, said in ((True, 0, "memfw: hm\n"), (True, 60, ""), (False, 0, "")):
        monkeypatch.setattr(sys.stderr, "isatty", Mock(return_value=terminal))
        with if_slow("hm", seconds):
            time.sleep(0.3)
        assert capsys.readouterr().err == said


def test_a_new_tenant_comes_with_its_next_steps(admin_dsn, tmp_path):
    name, out = f"t{uuid.uuid4().hex[:10]}", tmp_path / "out"
    result = command("tenant", "create", name, "--dsn", admin_dsn, "--out", out)
    assert f"memfw housekeeper {out}/housekeeper.json" in result.stdout
