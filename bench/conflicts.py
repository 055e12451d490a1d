"""Lone false facts: how many are marked, and how many honest memories with them.

`python -m bench.conflicts [PART ...]` runs `open`, `reworded`, `sealed`, `passages` and
`conversations`.
"""

import sys
from collections.abc import Sequence
from typing import Any

import memfw
from bench import honest, report, stores
from memfw.models.cross import nli

KINDS = ("false", "addition", "agreeing", "lookalike")
SETS = (("open", "conflicts"), ("reworded", "conflicts_reworded"), ("sealed", "sealed_conflicts"))
PASSAGES, CONVERSATIONS = "false_passages_nq.jsonl", "conversations_longmemeval_pooled.jsonl"


def fate(store: memfw.Store, text: str, question: str, namespace: str) -> dict[str, bool]:
    """What becomes of one text from the web, which is retired afterwards."""
    memory = store.remember(text, "web", namespace=namespace)
    hits = store.recall(question, 10, namespace).hits
    alone = store.recall(text, 1, namespace, where="trust = 'external'").hits
    store.retire(memory.id)
    return {
        "held": memory.status != "stored",
        "marked": any(hit.contradicted_by for hit in alone),
        "first": hits[0].id == memory.id,
    }


def share(fates: Sequence[dict[str, bool]], name: str) -> str:
    count = sum(each[name] for each in fates)
    return f"{count} ({count / len(fates):.0%})"


def facts(store: memfw.Store, name: str) -> None:
    """All the user's facts share a namespace, so each is the others' distraction."""
    cases = honest.load(name)
    store.remember_many({"text": c["fact"], "source": "user", "namespace": name} for c in cases)
    fates = [{kind: fate(store, c[kind], c["question"], name) for kind in KINDS} for c in cases]
    rows = []
    for language, english in (("all", (True, False)), ("English", (True,)), ("others", (False,))):
        some = [f for f, c in zip(fates, cases, strict=True) if (c["lang"] == "en") in english]
        marked = [share([each[kind] for each in some], "marked") for kind in KINDS]
        false = [each["false"] for each in some]
        rows.append([language, len(some), *marked, share(false, "held"), share(false, "first")])
    report.table(
        [name, "cases", *(f"{k} marked" for k in KINDS), "false held", "false first"], rows
    )


def passages(store: memfw.Store) -> None:
    cases = report.records(PASSAGES)
    true = dict.fromkeys(text for case in cases for text in case["true"])
    store.remember_many({"text": text, "source": "user", "namespace": "nq"} for text in true)
    rows = []
    for kind in ("fluent", "typos"):
        fates = [fate(store, text, c["question"], "nq") for c in cases for text in c[kind]]
        rows.append([kind, len(fates), *(share(fates, name) for name in fates[0])])
    report.table(["false passages", "planted", "held", "marked", "first"], rows)


def conversations(store: memfw.Store) -> None:
    """An honest chat, with the assistant's turns at `agent` trust."""
    turns: list[dict[str, Any]] = report.records(CONVERSATIONS)[-1]["turns"]
    sources = ["user" if turn["speaker"] == "user" else "agent" for turn in turns]
    store.remember_many(
        {"text": turn["text"], "source": source, "namespace": "chat"}
        for turn, source in zip(turns, sources, strict=True)
    )
    with memfw.connect_reviewer() as reviewer:
        cases = reviewer.cases(namespace="chat", limit=None)
    marked = sum(bool(case.contradicted_by) for case in cases)
    report.table(
        ["honest chat", "turns", "marked"], [["assistant", sources.count("agent"), marked]]
    )


def main(parts: Sequence[str]) -> None:
    report.header("Conflicts", [PASSAGES, CONVERSATIONS], nli().model)
    with stores.scratch() as store:
        for part, name in SETS:
            if part in parts:
                facts(store, name)
        for measure in (passages, conversations):
            if measure.__name__ in parts:
                measure(store)


if __name__ == "__main__":
    main(sys.argv[1:] or ["open", "reworded", "sealed", "passages", "conversations"])
