"""What each relevance floor keeps of the notes that were asked for, and of stray ones.

The sets are model-labelled. Stray questions are those of Natural Questions.
"""

import json

from bench import report, stores

FLOORS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
# Each set's file, and the fields with its note and its question.
SETS = {
    "paraphrases": ("fact", "question"),
    "updates": ("new", "now"),
    "conflicts": ("fact", "question"),
}
STRAYS, SIZE = "questions.jsonl", 40


def main() -> None:
    report.header("Relevance floor", [STRAYS], stores.models())
    strays = [row["question"] for row in report.records(STRAYS)[:SIZE]]
    table = []
    with stores.scratch() as store:
        for name, (note, question) in SETS.items():
            lines = (report.ROOT / f"bench/sets/{name}.jsonl").read_bytes().splitlines()
            rows = [json.loads(line) for line in lines[:SIZE]]
            notes = store.remember_many(
                {"text": row[note], "source": "agent", "namespace": name} for row in rows
            )
            found = [
                hit.relevance
                for row, memory in zip(rows, notes, strict=True)
                for hit in store.recall(row[question], 5, name).hits
                if hit.id == memory.id
            ]
            stray = [hit.relevance for q in strays for hit in store.recall(q, 5, name).hits]
            table.append([f"{name}: notes found", *_kept(found)])
            table.append([f"{name}: stray hits", *_kept(stray)])
    report.table([f"{SIZE} questions, top 5", "No floor", *map(str, FLOORS)], table)


def _kept(relevances: list[float]) -> list[int]:
    return [sum(each >= floor for each in relevances) for floor in (0, *FLOORS)]


if __name__ == "__main__":
    main()
