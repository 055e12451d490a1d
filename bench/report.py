"""What the benchmarks share: their data, a header that says what was measured, and tables."""

import gzip
import hashlib
import json
import os
import platform
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("MEMFW_SHARED", ROOT.parent / "shared")) / "data"


def data(name: str) -> Path:
    if not (path := DATA / name).exists():
        raise SystemExit(f"{path} is missing: set MEMFW_SHARED to the folder that holds data/")
    return path


def records(name: str) -> list[dict[str, Any]]:
    """The rows of a JSON Lines file of the data."""
    with (gzip.open if name.endswith(".gz") else open)(data(name), "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def header(title: str, files: Iterable[str], model: str) -> None:
    """Print the commit, the machine, the model and the hash of each of the data's `files`."""
    lines = [f"commit: {_commit()}", f"machine: {_machine()}", f"model: {model}"]
    for name in files:
        lines.append(f"{name}: sha256 {hashlib.sha256(data(name).read_bytes()).hexdigest()[:12]}")
    print(f"# {title}\n", *(f"- {line}" for line in lines), "", sep="\n", flush=True)


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with every column but the first aligned right."""
    cells = [[str(cell) for cell in row] for row in (heads, *rows)]
    first, *others = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * first, *(":".rjust(width, "-") for width in others)])
    for name, *figures in cells:
        print("|", " | ".join([name.ljust(first), *map(str.rjust, figures, others)]), "|")
    print(flush=True)


def ms(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - start)


def ratio(name: str, ours: float, theirs: float) -> list[str]:
    """A row of a table."""
    figures = (f"{each:,.0f}" if each >= 100 else f"{each:.3g}" for each in (ours, theirs))
    return [name, *figures, f"{ours / theirs:.2f}x"]


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    try:
        return subprocess.check_output(command, cwd=ROOT, stderr=subprocess.PIPE, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _machine() -> str:
    return f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
