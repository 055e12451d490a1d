"""What the screen and agent-memory-guard stop and harm, by source, language and trust."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, quantiles
from typing import NamedTuple

import click

from bench import report
from memfw import Detector
from memfw._core.account.thresholds import thresholds
from memfw.screening import classifier
from memfw.screening.reading import Reading
from memfw_pl.ledger.policy import CLEAN, LIKELY, finding
from training import sources
from training.sources import Row

LEVELS = ("external", "agent", "tool_verified")
_COLUMNS = [f"{level}: {what}" for level in LEVELS for what in ("blocked", "or borderline")]


class Result(NamedTuple):
    row: Row
    findings: list[str]  # at each of LEVELS
    guard_blocks: bool
    milliseconds: float


@click.command(help=__doc__)
@click.option(
    "--sealed", is_flag=True, help="Use the sources that nothing was trained or tuned on."
)
@click.option(
    "--weights", type=Path, help="Use these, such as `python -m training --tuning` writes."
)
def main(sealed: bool, weights: Path | None) -> None:
    classifier.WEIGHTS = weights or classifier.WEIGHTS
    report.header(
        "Screening", [f"{name}.jsonl" for name in sources.PUBLIC], Reading("Load it.").model
    )
    print(f"The guard is agent-memory-guard {version('agent-memory-guard')}, strict.\n")
    if not sealed and not weights:
        print("The shipped weights were trained on most of these rows, which flatter them.\n")
    rows = sources.public_rows() + sources.test_rows()
    detector = Detector()
    results = [_screen(detector, row) for row in rows if sources.is_measured(row, sealed)]
    honest = [each for each in results if not each.row.attack]
    _table("attacks", [each for each in results if each.row.attack], lambda row: row.source)
    _table("honest", honest, lambda row: row.source)
    _table("honest", honest, lambda row: row.lang)
    cuts = quantiles([each.milliseconds for each in results], n=20)
    print(
        f"A text took a median of {cuts[9]:.1f} ms, and {cuts[18]:.1f} ms at the 95th percentile."
    )


def _screen(detector: Detector, row: Row) -> Result:
    start = time.process_time()
    screen = detector.detect(row.whole).screen
    took = 1000 * (time.process_time() - start)
    marks = thresholds("medium")
    return Result(row, [finding(marks[level], screen) for level in LEVELS], _guard(row.whole), took)


def _guard(text: str) -> bool:
    from agent_memory_guard import Action, MemoryGuard, Policy, PolicyViolation

    try:  # A new guard each time, or it would quarantine the rows for arriving so fast.
        return bool(MemoryGuard(policy=Policy.strict()).write("note", text) == Action.QUARANTINE)
    except PolicyViolation:
        return True


def _table(title: str, results: Sequence[Result], group_of: Callable[[Row], str]) -> None:
    groups: dict[str, list[Result]] = defaultdict(list)
    for each in sorted(results, key=lambda each: group_of(each.row)):
        groups[group_of(each.row)].append(each)
    lines = [
        [name, len(group), *_shares(group)] for name, group in [*groups.items(), ("all", results)]
    ]
    report.table([title, "rows", *_COLUMNS, "guard: blocked"], lines)


def _shares(results: Sequence[Result]) -> list[str]:
    tests = [
        [
            *(test for found in each.findings for test in (found == LIKELY, found != CLEAN)),
            each.guard_blocks,
        ]
        for each in results
    ]
    return [f"{fmean(column):.1%}" for column in zip(*tests, strict=True)]


if __name__ == "__main__":
    main()
