"""`store.verify()` beside that of version 0.1.0, on the same rows.

The release fills a store, and this version upgrades a copy of it. Then they take turns, each time
in a new process and on its own server.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path

from bench import report
from bench.scale import sentences
from tests.upgrade.released import Released

RELEASE, ROUNDS = "0.1.0", 5

_FILL = """
import json, memfw, pathlib, random, sys
texts, outcomes = json.loads(pathlib.Path(sys.argv[1]).read_text()), int(sys.argv[2])
chance = random.Random(0)
with memfw.connect() as store:
    ids = [memory.id for memory in store.remember_many({"text": text} for text in texts)]
    for done in range(0, outcomes, 1000):
        drawn = chance.choices(ids, k=min(1000, outcomes - done))
        store.outcome_many([(id, chance.choice((1, 1, -1))) for id in drawn])
"""
_VACUUM = """
import psycopg
from memfw.embedded.home import Home
with psycopg.connect(Home().admin_dsn(), autocommit=True) as admin:
    admin.execute("VACUUM ANALYZE")
"""
_TIME = """
import memfw, time
with memfw.connect() as store:
    start = time.perf_counter()
    report = store.verify()
    print(1000 * (time.perf_counter() - start), report.entries)
assert report.ok, report
"""

Python = Callable[..., subprocess.CompletedProcess[str]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=3000, help="each has two entries")
    parser.add_argument("--outcomes", type=int, default=4000)
    sizes = parser.parse_args()
    if sizes.memories < 1 or sizes.outcomes < 0:
        parser.error("--memories must be at least 1, and --outcomes at least 0")
    report.header("Verifying a store", ["passages.jsonl"], "none")
    for name in ("MEMFW_DSN", "MEMFW_TENANT", "MEMFW_CREDENTIALS"):
        os.environ.pop(name, None)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = partial(_python, MEMFW_HOME=str(folder / "new"))
        theirs = partial(Released(RELEASE, folder / "tree").python, MEMFW_HOME=folder / "old")
        for python in (ours, theirs):
            stack.callback(python, "-m", "memfw", "db", "stop")

        (texts := folder / "texts").write_text(json.dumps([*islice(sentences(), sizes.memories)]))
        _run(theirs, "-c", _FILL, texts, sizes.outcomes)
        _run(theirs, "-m", "memfw", "db", "stop")
        shutil.copytree(folder / "old", folder / "new", symlinks=True)
        # An upgraded store indexes its words again. Until then, `verify` has less to check.
        for command in ("status", "housekeeper --once"):
            _run(ours, "-m", "memfw", *command.split())
        for python in (ours, theirs):
            _run(python, "-c", _VACUUM)
        rounds = [
            [_run(each, "-c", _TIME).split() for each in (ours, theirs)] for _ in range(ROUNDS)
        ]

    times = ([float(ms) for ms, _ in runs] for runs in zip(*rounds, strict=True))
    work = f"Verifying {int(rounds[0][1][1]):,} entries, median ms"
    report.table(
        ["Work", "pg_memfw", RELEASE, "Ratio"], [report.ratio(work, *map(statistics.median, times))]
    )


def _python(*arguments: str, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def _run(python: Python, *arguments: object) -> str:
    if (done := python(*map(str, arguments))).returncode:
        raise SystemExit(done.stderr)
    return done.stdout


if __name__ == "__main__":
    main()
