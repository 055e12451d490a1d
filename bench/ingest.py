"""Storing sentences and pages, beside LangGraph's PostgresStore. No text is written twice."""

import argparse
import statistics
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

from bench import report, stores
from bench.scale import BATCH, sentences

PAGE, CHUNK = 16 * 1024, 1024  # bytes
NAMESPACE = "ingest"


class Work(NamedTuple):
    name: str
    each_round: int
    texts: Callable[[], list[str]]
    chunks: Callable[[list[str]], Sequence[str]] = list  # as the peer is given them


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--serial-peer", action="store_true", help="it embeds on one core")
    options = parser.parse_args()
    report.header("Ingest", ["passages.jsonl"], stores.models())
    short, long, keys = sentences(), pages(), map(str, count())
    works = [
        Work(f"{BATCH} sentences in one call", 1, lambda: list(islice(short, BATCH))),
        Work("A 16 KB page; beside 1 KB chunks", 2, lambda: [next(long)], _chunks),
        Work("One sentence", 20, lambda: [next(short)]),
    ]
    times: dict[str, list[tuple[float, float]]] = {work.name: [] for work in works}
    with stores.scratch() as store, stores.peer(options.serial_peer) as peer:
        for _ in range(options.rounds):
            for work in works:
                for texts in (work.texts() for _ in range(work.each_round)):
                    rows = [{"text": text, "namespace": NAMESPACE} for text in texts]
                    keyed = {next(keys): chunk for chunk in work.chunks(texts)}
                    ours = report.ms(store.remember_many, rows)
                    times[work.name].append((ours, report.ms(peer.put, keyed, NAMESPACE)))
    report.table(
        ["Work, median ms", "pg_memfw", stores.PEER, "Ratio"],
        [
            report.ratio(name, *map(statistics.median, zip(*pairs, strict=True)))
            for name, pairs in times.items()
        ],
    )
    cores = "one core" if options.serial_peer else "every core too"
    print(f"The embedder is the same, and the peer's uses {cores}. {stores.about_peer()}")


def pages(size: int = PAGE) -> Iterator[str]:
    """Wikipedia's paragraphs in their order, each used once."""
    page = b""
    for row in report.records("passages.jsonl"):
        if len(page := page + f"{row['text']}\n\n".encode()) >= size:
            yield page[:size].decode(errors="ignore")
            page = b""


def _chunks(texts: list[str]) -> list[str]:
    return [chunk for text in texts for chunk in textwrap.wrap(text, CHUNK)]


if __name__ == "__main__":
    main()
