"""Runs the code of a released commit, to make the store that its users have."""

import io
import os
import subprocess
import sys
import tarfile

import pytest

from tests.support import ROOT

COMMITS = {"0.1.0": "b5dc1f6", "0.2.0": "f93b144"}
_RECORD = """
import pathlib, sys, tests.upgrade.record
tests.upgrade.record.record(pathlib.Path(sys.argv[1]))
"""


class Released:
    def __init__(self, version, folder):
        self.version, self.tree = version, folder
        archive = subprocess.run(
            ["git", "archive", COMMITS[version]], cwd=ROOT, capture_output=True
        )
        if archive.returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("this takes the git history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        (folder / "memfw_sql").symlink_to("sql")

    def python(self, *arguments, **environment):
        """The released packages come before the installed ones."""
        path = os.pathsep.join(str(self.tree / p) for p in ("client", "plpython", "verifier", "."))
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.tree,
            env=os.environ | {"PYTHONPATH": path} | {k: str(v) for k, v in environment.items()},
            capture_output=True,
            text=True,
            timeout=300,
        )

    def memfw(self, *arguments, **environment):
        return self.python("-m", "memfw", *arguments, **environment)

    def record(self, home, kept):
        """Fills an embedded store with an entry of every kind and a waiting request."""
        made = self.python("-c", _RECORD, kept, MEMFW_HOME=home)
        assert self.memfw("db", "stop", MEMFW_HOME=home).returncode == 0
        assert made.returncode == 0, made.stderr
