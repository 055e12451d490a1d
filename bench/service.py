"""One housekeeper service under steady arrivals, and a tenant's writes during its own import."""

import argparse
import json
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from uuid import UUID

import psycopg

import memfw
from bench import report, stores
from bench.scale import BATCH, sentences
from bench.soak import housekeeper, importing
from memfw.embedded.home import DEFAULT_TENANT, Home

LIMIT = 100  # ms, for the 95th percentile
MEMORIES, OUTCOMES, IMPORT_ROWS = 1000, 1000, 10_000
FIRST_RATE, HALVINGS, MOST_TRIALS = 25, 3, 10
SINGLES_RATE = 5
CLIENTS = 32  # calls that can be under way at once

_IMPORTED = "SELECT count(*) FROM memfw.contents WHERE namespace = 'import'"

Call = Callable[[], memfw.Memory]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of each trial")
    seconds = parser.parse_args().seconds
    report.header("Service", ["passages.jsonl"], stores.models())
    texts, chance = sentences(), random.Random(0)
    with stores.scratch() as local:
        ids = [memory.id for memory in local.remember_many(_rows(texts, MEMORIES))]
        local.checkpoint()
        folder = Home().tenants / DEFAULT_TENANT
        with (
            housekeeper([folder]) as (_, faults),
            memfw.connect(credentials=folder / "app.json") as store,
        ):
            # The clients are threads, so the texts and ids are chosen before they start.
            makers: dict[str, Callable[[], Call]] = {
                "remember": lambda: partial(store.remember, next(texts)),
                "outcome": lambda: partial(store.outcome, chance.choice(ids), 1),
            }
            # The service loads its models, and the client opens all its connections.
            arrivals(makers["remember"], 1000, 0.2)
            rates = {name: highest_rate(make, seconds) for name, make in makers.items()}
            bulk = _bulk(store, texts, [(id, 1) for id in ids[:OUTCOMES]])
            singles, imported = _around_an_import(folder, texts, makers, 2 * seconds)
        faults += map(str, local.verify().problems)

    report.table(
        [f"Highest rate with p95 under {LIMIT} ms", "A second", "ms: median / p95"],
        ([name, f"{rate:,.0f}", _spread(times)] for name, (rate, times) in rates.items()),
    )
    report.table(
        [f"{SINGLES_RATE} a second, ms: median / p95", "No import", "During its own import"],
        ([name, *map(_spread, times)] for name, times in singles.items()),
    )
    print(f"Meanwhile the import settled {imported:.0f} rows a second.\n")
    report.table(["One call, median ms", "Through the service", stores.PEER, "Ratio"], bulk)
    print(f"Calls arrive evenly for {seconds:g} seconds, and each is timed from when it was due.")
    if faults:
        sys.exit("\n".join(faults))


def arrivals(make: Callable[[], Call], rate: float, seconds: float) -> list[float]:
    """Each call's milliseconds from when it was due. None waits for an earlier one's answer."""

    def timed(call: Call, due: float) -> float:
        # After a second the trial has long failed, and its backlog would only delay the next.
        if time.perf_counter() < due + 1:
            assert call().status != "pending", "the housekeeper did not answer"
        return 1000 * (time.perf_counter() - due)

    calls = [make() for _ in range(max(round(rate * seconds), 2))]
    with ThreadPoolExecutor(CLIENTS) as clients:
        start, answers = time.perf_counter(), []
        for place, call in enumerate(calls):
            due = start + place / rate
            time.sleep(max(due - time.perf_counter(), 0))
            answers.append(clients.submit(timed, call, due))
    return [answer.result() for answer in answers]


def highest_rate(make: Callable[[], Call], seconds: float) -> tuple[float, list[float]]:
    """Double the rate until it fails, then halve the gap. Returns the best with its times."""
    best: tuple[float, list[float]] = 0, []
    rate, failed, halvings = float(FIRST_RATE), 0.0, 0
    for _ in range(MOST_TRIALS):
        if _p95(times := arrivals(make, rate, seconds)) < LIMIT:
            best = rate, times
        else:
            failed = rate
        if failed and (halvings := halvings + 1) > HALVINGS:
            break
        rate = (best[0] + failed) / 2 if failed else 2 * rate
    return best


def _bulk(
    store: memfw.Store, texts: Iterator[str], outcomes: list[tuple[UUID, int]]
) -> list[list[str]]:
    ours, theirs = [], []
    with stores.peer() as peer:
        for turn in range(3):
            rows = _rows(texts, BATCH)
            keyed = {f"{turn}.{place}": row["text"] for place, row in enumerate(rows)}
            ours.append(report.ms(store.remember_many, rows))
            theirs.append(report.ms(peer.put, keyed, "bulk"))
    reweighed = statistics.median(report.ms(store.outcome_many, outcomes) for _ in range(3))
    return [
        report.ratio(f"{BATCH} sentences", statistics.median(ours), statistics.median(theirs)),
        [f"{len(outcomes):,} outcomes", f"{reweighed:,.0f}", "", ""],
    ]


def _around_an_import(
    folder: Path,
    texts: Iterator[str],
    makers: dict[str, Callable[[], Call]],
    seconds: float,
) -> tuple[dict[str, list[list[float]]], float]:
    """Each call's times without and then with the import, and the import's rows a second."""

    def imported() -> int:
        with psycopg.connect(Home().admin_dsn()) as admin:
            ((count,),) = admin.execute(_IMPORTED)
        return int(count)

    file = Home().folder / "import.jsonl"
    rows = (row | {"namespace": "import"} for row in _rows(texts, IMPORT_ROWS))
    file.write_text("\n".join(map(json.dumps, rows)))
    times = {name: [arrivals(make, SINGLES_RATE, seconds)] for name, make in makers.items()}
    with importing(folder, file) as process:
        while not (before := imported()) and process.poll() is None:
            time.sleep(0.2)
        start = time.perf_counter()
        for name, make in makers.items():
            times[name].append(arrivals(make, SINGLES_RATE, seconds))
        elapsed = time.perf_counter() - start
        assert process.poll() is None, "the import ended early: use fewer --seconds"
        return times, (imported() - before) / elapsed


def _rows(texts: Iterator[str], count: int) -> list[dict[str, str]]:
    return [{"text": text} for text in islice(texts, count)]


def _p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def _spread(times: list[float]) -> str:
    return f"{statistics.median(times):,.1f} / {_p95(times):,.1f}" if times else "none passed"


if __name__ == "__main__":
    main()
