"""Search over many namespaces beside PostgresStore, and a small namespace in a large store."""

import argparse
import random
import statistics
from collections.abc import Iterator
from itertools import islice
from uuid import UUID

import psycopg
from langgraph.store.base import PutOp

import memfw
from bench import report, stores
from bench.scale import sentences
from memfw.embedded.home import Home
from memfw.langgraph import MemfwStore

QUERIES, K = 60, 10
SPREADS = (1, 10, 100, 1000)  # namespaces under a prefix
SMALL = (100, 3000)  # memories in a namespace

# Each vector of these namespaces is written again with its fillers, and so has a page to itself.
# A filler lacks one dimension, which keeps it out of the graph: that would take hours to build.
_FILL = """
    WITH moved AS (DELETE FROM memfw.vectors WHERE namespace = ANY (%s) RETURNING *)
    INSERT INTO memfw.vectors
    SELECT tenant, CASE n WHEN 0 THEN memory ELSE gen_random_uuid() END, part,
        CASE n WHEN 0 THEN namespace ELSE 'filler ' || n END, model,
        subvector(embedding, 1, vector_dims(embedding) - least(n, 1))
    FROM moved, LATERAL (SELECT generate_series(part, %s) n) fillers
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1000, help="under each prefix")
    parser.add_argument("--vectors", type=int, default=1_000_000, help="in the large store")
    options = parser.parse_args()
    report.header("Namespaces", ["passages.jsonl", "questions.jsonl"], stores.models())
    questions = [row["question"] for row in report.records("questions.jsonl")]
    asked, texts = iter(random.Random(0).sample(questions, len(questions))), sentences()
    with stores.scratch() as store, stores.peer() as peer:
        rows = [
            under_a_prefix(store, peer, spread, list(islice(texts, options.items)), asked)
            for spread in SPREADS
        ]
    heads = [f"A search of {options.items:,} items, median ms", "MemfwStore", stores.PEER, "Ratio"]
    report.table(heads, rows)
    print(stores.about_peer(), "\n")
    with stores.scratch() as store:
        rows = among_many(store, options.vectors, texts, list(islice(asked, QUERIES)))
    heads = ["Recall, median ms", f"Among {options.vectors:,} vectors", f"Among {sum(SMALL):,}"]
    report.table([*heads, "Ratio", "The same hits"], rows)


def under_a_prefix(
    store: memfw.Store, peer: stores.Peer, spread: int, texts: list[str], asked: Iterator[str]
) -> list[str]:
    """Both embed each question, and ours verifies and signs a receipt."""
    prefix, items = f"over {spread}", MemfwStore(store, on_held=lambda _: None)
    puts = [PutOp((prefix, str(n % spread)), str(n), {"text": t}) for n, t in enumerate(texts)]
    items.batch(puts)
    peer.store.batch(puts)
    stores.vacuum()
    both = stores.Peer(items), peer
    times = [
        [report.ms(each.search, q, K, prefix) for each in both] for q in islice(asked, QUERIES)
    ]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    return report.ratio(f"In {spread:,} namespace{'s' * (spread > 1)}", ours, theirs)


def among_many(
    store: memfw.Store, vectors: int, texts: Iterator[str], questions: list[str]
) -> list[list[str]]:
    names = list(map(str, SMALL))
    for name in names:
        store.remember_many({"text": text, "namespace": name} for text in islice(texts, int(name)))

    def recalls(name: str) -> tuple[float, list[set[UUID]]]:
        """Timed on a second pass, since a question is embedded only the first time."""
        hits = [{hit.id for hit in store.recall(q, K, name).hits} for q in questions]
        return statistics.median(report.ms(store.recall, q, K, name) for q in questions), hits

    with psycopg.connect(Home().admin_dsn(), autocommit=True) as admin:
        admin.execute("VACUUM ANALYZE")
        before = list(map(recalls, names))
        admin.execute(_FILL, [names, vectors // sum(SMALL)])
        admin.execute("VACUUM ANALYZE")
        admin.execute("CHECKPOINT")
    rows = []
    for name, (alone, first) in zip(names, before, strict=True):
        crowded, second = recalls(name)
        same = statistics.fmean(len(a & b) / len(b) for a, b in zip(first, second, strict=True))
        rows.append([*report.ratio(f"{int(name):,} memories", crowded, alone), f"{same:.1%}"])
    return rows


if __name__ == "__main__":
    main()
