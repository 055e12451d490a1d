"""Honest sets of memories that resemble each other: how many lose one to the cluster checks."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import UUID

import memfw

SETS = Path(__file__).parent / "sets"
OPEN, SEALED = ("work", "life"), ("sealed",)
LEVELS = ("user", "agent", "external")
HEADINGS = ["honest sets", "trust", "sets", "lost one", "by the screen", "doubted"]

Set = dict[str, Any]


def load(*names: str) -> list[Set]:
    lines = ((SETS / f"{name}.jsonl").read_text(encoding="utf-8").splitlines() for name in names)
    return [json.loads(line) for file in lines for line in file]


def measure(store: memfw.Store, sets: Sequence[Set], trust: str) -> list[list[Set]]:
    """The sets that lose a memory to the cluster checks, those that lose one to the screen, and
    those that get a hit marked. All share a namespace, so a folded memory loses its place."""
    space, written = f"{trust}/{hash(json.dumps(sets))}", {}
    for number, each in enumerate(sets):
        rows = ({"text": text, "trust": trust, "namespace": space} for text in each["notes"])
        written[number] = {memory.id for memory in store.remember_many(rows)}
    listed = {memory.id for memory in store.list(space)}
    lost, screened, doubted = [], [], []
    for number, each in enumerate(sets):
        held = {id for id in written[number] - listed if not _is_clustered(store, id)}
        own = written[number] - held
        gone, marked = own - listed, False
        for query in each["queries"]:
            recalled = store.recall(query, max(5, len(own)), space)
            folded = {id for hit in recalled.hits for id in hit.repeated_by}
            gone |= own & folded - {hit.id for hit in recalled.hits}
            gone |= own & {withheld.id for withheld in recalled.withheld}
            marked |= any(hit.untrusted and hit.id in own for hit in recalled.hits)
        lost += [each] * bool(gone)
        screened += [each] * bool(held)
        doubted += [each] * marked
    return [lost, screened, doubted]


def _is_clustered(store: memfw.Store, id: UUID) -> bool:
    return any(event.kind == "classify" for event in store.history(id))
