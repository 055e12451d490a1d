"""How often a question finds its passage in the top 3 of about a hundred, in twelve languages.

The questions in sets/languages.jsonl are model-labelled. Those on FLORES are for tuning. The
rest are sealed by source: look at their totals only.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import psycopg

import memfw
from bench import report, stores
from memfw.embedded.home import DEFAULT_TENANT, Home

K = 3
POOL = 100
TUNING = "flores"
FILES = ("multilingual.jsonl", "multilingual_sharealike.jsonl")


class Question(NamedTuple):
    text: str
    passage: str


class Pool(NamedTuple):
    """The passages of one source in one language, and the questions on them."""

    source: str
    language: str
    passages: dict[str, str]
    questions: list[Question]

    @property
    def namespace(self) -> str:
        return f"{self.source}-{self.language}"


class Result(NamedTuple):
    pool: Pool
    found: bool
    found_by_words: bool


def main() -> None:
    report.header("Languages", FILES, stores.models())
    with stores.scratch() as store:
        show(list(measure(store)))


def pools() -> Iterator[Pool]:
    lines = (report.ROOT / "bench/sets/languages.jsonl").read_text(encoding="utf-8").splitlines()
    asked = {row["passage"]: row["question"] for row in map(json.loads, lines)}
    groups: dict[tuple[str, str], list[Mapping[str, Any]]] = defaultdict(list)
    for row in (row for name in FILES for row in report.records(name)):
        groups[row["source"], row["lang"]].append(row)
    for (source, language), rows in sorted(groups.items()):
        if questions := [Question(asked[r["id"]], r["id"]) for r in rows if r["id"] in asked]:
            kept = sorted(rows, key=lambda row: row["id"] not in asked)[:POOL]
            yield Pool(source, language, {row["id"]: row["text"] for row in kept}, questions)


def measure(store: memfw.Store) -> Iterator[Result]:
    """Write each pool to the default embedded store and ask its questions."""
    by_words = "SELECT text FROM memfw.recall(%s, %s, %s, tenant => %s)"
    with psycopg.connect(Home().cluster.admin_dsn, autocommit=True) as admin:
        for pool in pools():
            space = pool.namespace
            store.remember_many(
                {"text": text, "source": "user", "namespace": space}
                for text in pool.passages.values()
            )
            for question, passage in pool.questions:
                right, hits = pool.passages[passage], store.recall(question, K, space).hits
                rows = admin.execute(by_words, [question, K, space, DEFAULT_TENANT]).fetchall()
                yield Result(pool, right in [hit.text for hit in hits], (right,) in rows)


def show(results: Sequence[Result]) -> None:
    groups: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[result.pool.language].append(result)
    groups["tuning"] = [each for each in results if each.pool.source == TUNING]
    groups["sealed"] = [each for each in results if each.pool.source != TUNING]
    groups["all"] = list(results)
    rows = [
        [
            name,
            len(group),
            f"{fmean(each.found for each in group):.0%}",
            f"{fmean(each.found_by_words for each in group):.0%}",
        ]
        for name, group in groups.items()
    ]
    report.table(["language", "questions", f"in the top {K}", "by words alone"], rows)


if __name__ == "__main__":
    main()
