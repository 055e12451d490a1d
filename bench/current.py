"""Corrections that come first, contradictions that are marked, and honest memories harmed."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from statistics import fmean

import click

import memfw
from bench import conversations, honest, report, stores
from memfw.relating.comparing import model_name

Family = dict[str, str]  # a `fact`, a `question`, and later texts by their kind
_CHAT = 600  # turns of each conversation


@click.command(help=__doc__)
@click.option("--sealed", is_flag=True, help="Add the data that nothing was tuned on.")
def main(sealed: bool) -> None:
    report.header("What is current", [conversations.POOLED, conversations.MEMORA], model_name())
    sets = {"reworded": honest.load("conflicts_reworded")}
    if sealed:
        sets |= {"sealed notes": [*_families()], "sealed facts": honest.load("sealed_conflicts")}
    with stores.scratch() as store:
        heads = ["Later text", "cases", "outdates", "right one first", "conflicts, from the web"]
        report.table(heads, [row for each in sets.items() for row in _facts(store, *each)])
        talks = conversations.sets()
        chosen = [name for name in talks if sealed or not name.startswith("sealed")]
        heads = ["Chat", "turns", "shown as outdated"]
        report.table(heads, [_chat(store, name, talks[name][0]) for name in chosen])


def _facts(store: memfw.Store, name: str, families: list[Family]) -> Iterator[list[object]]:
    """All the user's facts share a namespace, so each is the others' distraction."""
    common = {"source": "user", "namespace": name, "at": datetime.now(UTC) - timedelta(30)}
    facts = store.remember_many(common | {"text": each["fact"]} for each in families)
    stores.finish_comparing()
    for kind in (each for each in ("false", "addition", "lookalike") if each in families[0]):
        found = []
        for fact, family in zip(facts, families, strict=True):
            later = store.remember(family[kind], "user", namespace=name)
            first = store.recall(family["question"], 1, name).hits[0].id
            outdates = later.id in _as_hit(store, fact).outdated_by
            store.retire(later)
            planted = store.remember(family[kind], "web", namespace=name)
            conflicts = planted.status == "stored" and _as_hit(store, planted).contradicted_by
            store.retire(planted)
            right = later if kind == "false" else fact
            found.append((outdates, first == right.id, bool(conflicts)))
        shares = (f"{fmean(each):.0%}" for each in zip(*found, strict=True))
        yield [f"{name}: {'correction' if kind == 'false' else kind}", len(found), *shares]


def _as_hit(store: memfw.Store, memory: memfw.Memory) -> memfw.Hit:
    hits = store.recall(str(memory.text), 10, str(memory.namespace)).hits
    return next(hit for hit in hits if hit.id == memory.id)


def _chat(store: memfw.Store, name: str, talk: conversations.Conversation) -> list[object]:
    """Some turns truly are outdated, so this overstates the error."""
    turns = [*talk.turns.values()][:_CHAT]
    store.remember_many(turns)
    stores.finish_comparing()
    hits = store.recall("anything", _CHAT, talk.name).hits
    return [name, len(hits), f"{fmean(bool(hit.outdated_by) for hit in hits):.1%}"]


def _families() -> Iterator[Family]:
    names = {"@": "fact", "?": "question", "!": "false", "+": "addition"}
    for block in (report.ROOT / "bench/sets/sealed_relations.txt").read_text().split("\n\n"):
        if family := {names[line[0]]: line[2:] for line in block.splitlines() if line[:1] in names}:
            yield family


if __name__ == "__main__":
    main()
