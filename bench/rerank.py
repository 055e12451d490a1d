"""What the reranker adds to evidence recall@10 on pooled LongMemEval, and what it costs."""

import time
from datetime import datetime
from statistics import fmean, median

import click

from bench import report, stores
from memfw.models.cross import reranker

K, FILE = 10, "conversations_longmemeval_pooled.jsonl"


@click.command(help=__doc__)
@click.option("--conversations", default=2, show_default=True, help="How many, from the first.")
def main(conversations: int) -> None:
    report.header("Reranking", [FILE], reranker().model)
    results: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    with stores.scratch() as store:
        for talk in report.records(FILE)[:conversations]:
            store.remember_many(
                {
                    "text": f"{turn['speaker']}: {turn['text']}",
                    "namespace": talk["id"],
                    "session": turn["session"],
                    "at": datetime.fromisoformat(turn["at"]),
                    "key": turn["id"],
                }
                for turn in talk["turns"]
            )
            for question in (each for each in talk["questions"] if each["evidence"]):
                for rerank, found in results.items():
                    start = time.perf_counter()
                    hits = store.recall(question["question"], K, talk["id"], rerank=rerank).hits
                    ms, keys = 1000 * (time.perf_counter() - start), {hit.key for hit in hits}
                    found.append((fmean(turn in keys for turn in question["evidence"]), ms))
    rows = []
    for rerank, found in results.items():
        shares, times = zip(*found, strict=True)
        rows.append([rerank, len(found), f"{fmean(shares):.3f}", f"{median(times):,.0f}"])
    report.table(["rerank", "questions", f"recall@{K}", "median ms"], rows)


if __name__ == "__main__":
    main()
