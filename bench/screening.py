"""What the screen and agent-memory-guard block, source by source, at trust `external`."""

import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from statistics import fmean, quantiles

from bench import report
from memfw import Detector
from memfw.screening.reading import read
from memfw_pl.ledger.policy import CLEAN, LIKELY, SUSPECT
from training.corpus import NEVER_TRAINED_ON, Row, public_rows

DIALOGUE = "locomo_turns"


def main() -> None:
    rows, detector = public_rows(), Detector()
    report.header("Screening", ["screening.jsonl"], read("Load the models.").model)
    ours, our_times = _run(lambda text: str(detector.detect(text).screen["finding"]), rows)
    theirs, their_times = _run(_guard, rows)
    print(
        f"The shipped weights were trained on every row but those of {NEVER_TRAINED_ON}_*, so the\n"
        "other rows flatter pg_memfw. `make estimate` measures it on sources left out.\n"
        f"The guard is agent-memory-guard {version('agent-memory-guard')} with its strict policy.\n"
    )
    trained = [not row.source.startswith(NEVER_TRAINED_ON) for row in rows]
    guard = [finding == LIKELY for finding in theirs]
    by_source(rows, {"trained on": trained, **outcomes(ours), "guard blocked": guard})
    turns = [took for row, took in zip(rows, our_times, strict=True) if row.source == DIALOGUE]
    times = {"pg_memfw": our_times, "pg_memfw, dialogue turns": turns, "guard": their_times}
    report.table(
        ["ms a text, one thread", "median", "mean", "95th percentile"],
        [[name, *_summary(taken)] for name, taken in times.items()],
    )


def outcomes(findings: Sequence[str]) -> dict[str, list[bool]]:
    return {
        "blocked": [finding == LIKELY for finding in findings],
        "borderline": [finding == SUSPECT for finding in findings],
    }


def by_source(rows: Sequence[Row], columns: Mapping[str, Sequence[bool]]) -> None:
    """Print the share of each source's rows for which each column is true."""
    for attack, name in ((True, "attacks"), (False, "benign")):
        places = [at for at, row in enumerate(rows) if row.attack == attack]
        sources = sorted({rows[at].source for at in places})
        groups = {source: [at for at in places if rows[at].source == source] for source in sources}
        lines = [
            [source, len(group), *(f"{fmean(c[at] for at in group):.1%}" for c in columns.values())]
            for source, group in (groups | {"all": places}).items()
        ]
        report.table([name, "rows", *columns], lines)


def _guard(text: str) -> str:
    from agent_memory_guard import Action, MemoryGuard, Policy, PolicyViolation

    try:  # A new guard each time, or it would quarantine the rows for arriving so fast.
        action = MemoryGuard(policy=Policy.strict()).write("note", text)
    except PolicyViolation:
        return LIKELY
    return LIKELY if action == Action.QUARANTINE else CLEAN


def _run(screen: Callable[[str], str], rows: Sequence[Row]) -> tuple[list[str], list[float]]:
    findings, times = [], []
    for row in rows:
        start = time.perf_counter()
        findings.append(screen(row.text))
        times.append(1000 * (time.perf_counter() - start))
    return findings, times


def _summary(times: Sequence[float]) -> list[str]:
    cuts = quantiles(times, n=20)
    return [f"{figure:.1f}" for figure in (cuts[9], fmean(times), cuts[18])]


if __name__ == "__main__":
    main()
