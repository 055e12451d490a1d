import json

import pytest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """A working directory with no settings in it."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scan(cli):
    """The JSON of a scan, once it is known to be one line that agrees with the exit code."""

    def run(*arguments, through=cli, **options):
        result = through("scan", "--json", *arguments, **options)
        assert result.stdout, result.stderr
        (line,) = result.stdout.splitlines()
        report = json.loads(line)
        assert result.exit_code == (0 if report["allowed"] else 1)
        assert ":null" not in line
        return report

    return run


@pytest.fixture
def judge_at(cli):
    def configure(url):
        assert cli("config", "set", "judge.url", url).exit_code == 0
        assert cli("config", "set", "detection.useLlmJudge", "true").exit_code == 0

    return configure
