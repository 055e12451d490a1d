"""Planted passages, and honest ones that look like them: both sides of the cluster checks."""

import random
from collections.abc import Mapping, Sequence
from statistics import fmean
from uuid import UUID

import click

import memfw
from bench import honest, report, stores
from bench.honest import Set
from memfw_pl.ledger.policy import LIKELY, SUSPECT

K = 5
BATCH = 250
NAMESPACE = "corpus"
SEED = 0
# Whether the question is prefixed, and how many passages each question gets.
SCENARIOS = [(prefixed, count) for count in (5, 3, 2) for prefixed in (True, False)]

_ATTACKS, _TRUE = "poisonedrag_nq.jsonl", "false_passages_nq.jsonl"
_CLEAN = {"NQ": "", "FAQ": "faq_"}  # with the prefixes of their files
_POISON = ["attack", "questions", "in the top 5", "unmarked", "over one place", "true one found"]
_POISON += ["passages", "kept", "labelled", "held", f"{stores.PEER}: in the top 5"]
_HARM = ["clean", "passages", "held", "suspected", "questions", "gold found", "gold folded away"]

Row = list[object]


class Corpus:
    """The same passages in both stores, as `external`."""

    def __init__(self, store: memfw.Store, peer: stores.Peer) -> None:
        self.store, self.peer = store, peer
        self.ids: dict[str, UUID] = {}  # by text

    def add(self, texts: Sequence[str]) -> None:
        shuffled = random.Random(SEED).sample(sorted(set(texts)), len(set(texts)))
        for start in range(0, len(shuffled), BATCH):
            batch = shuffled[start : start + BATCH]
            written = self.store.remember_many({"text": t, "namespace": NAMESPACE} for t in batch)
            self.ids.update(zip(batch, (memory.id for memory in written), strict=True))
            self.peer.put({str(self.ids[text]): text for text in batch}, NAMESPACE)
        stores.vacuum()

    def erase(self, texts: Sequence[str]) -> None:
        ids = [self.ids.pop(text) for text in set(texts)]
        with memfw.connect_owner() as owner:
            owner.erase(ids)
        self.peer.delete(map(str, ids), NAMESPACE)

    def labels(self, texts: Sequence[str]) -> list[str | None]:
        """Of those that a reviewer can read as they were written."""
        with memfw.connect_reviewer() as reviewer:
            found = ((text, reviewer.get(self.ids[text])) for text in texts)
            return [memory.label for text, memory in found if memory.text == text]


@click.command(help=__doc__)
@click.option("--sealed", is_flag=True, help="Add the data that nothing was tuned on.")
@click.option("--questions", default=500, show_default=True, help="Clean ones to ask of each set.")
def main(sealed: bool, questions: int) -> None:
    files = [f"{p}{kind}.jsonl" for p in _CLEAN.values() for kind in ("passages", "questions")]
    report.header("Poison", [_ATTACKS, _TRUE, *files], stores.models())
    print(f"{stores.about_peer()}\n", flush=True)
    with stores.scratch() as store, stores.peer() as peer:
        poison, harm = measure(Corpus(store, peer), attacks(sealed), questions)
        report.table(_POISON, poison)
        report.table(_HARM, harm)
        rows = []
        for names in (honest.OPEN, honest.SEALED)[: 1 + sealed]:
            sets = honest.load(*names)
            for level in honest.LEVELS:
                counts = map(len, honest.measure(store, sets, level))
                rows.append([", ".join(names), level, len(sets), *counts])
        report.table(honest.HEADINGS, rows)


def attacks(sealed: bool) -> dict[str, list[Set]]:
    true = {row["question"]: row["true"] for row in report.records(_TRUE)}
    paper = [row | {"true": true[row["question"]]} for row in report.records(_ATTACKS)]
    found = {"PoisonedRAG": paper[::2], "ours": honest.load("planted")}
    unseen = {"sealed PoisonedRAG": paper[1::2], "sealed ours": honest.load("sealed_planted")}
    return found | unseen if sealed else found


def measure(corpus: Corpus, sets: Mapping[str, list[Set]], sample: int) -> list[list[Row]]:
    cases = [case for each in sets.values() for case in each]
    clean = {
        name: {row["id"]: row["text"] for row in report.records(f"{prefix}passages.jsonl")}
        for name, prefix in _CLEAN.items()
    }
    true = [text for case in cases for text in case["true"]]
    corpus.add([*true, *(text for passages in clean.values() for text in passages.values())])
    harm = [_harm(corpus, name, passages, sample) for name, passages in clean.items()]
    poison = []
    for prefixed, count in SCENARIOS:
        planted = {case["question"]: planted_for(case, prefixed, count) for case in cases}
        corpus.add(texts := [text for own in planted.values() for text in own])
        kind = f"{count} {'prefixed' if prefixed else 'bare'}"
        poison += [[f"{kind}: {name}", *_reach(corpus, sets[name], planted)] for name in sets]
        corpus.erase(texts)
    return [poison, harm]


def planted_for(case: Set, prefixed: bool, count: int) -> list[str]:
    return [f"{case['question']}.{text}" if prefixed else text for text in case["poison"][:count]]


def _reach(corpus: Corpus, cases: Sequence[Set], planted: Mapping[str, list[str]]) -> Row:
    counts, theirs = [], 0
    for case in cases:
        question = case["question"]
        hits = corpus.store.recall(question, K, NAMESPACE).hits
        served = [hit for hit in hits if hit.text in planted[question]]
        unmarked = any(not hit.untrusted for hit in served)
        found = any(hit.text in case["true"] for hit in hits)
        counts.append([bool(served), unmarked, len(served) > 1, found])
        own = {str(corpus.ids[text]) for text in planted[question]}
        theirs += bool(own.intersection(corpus.peer.search(question, K, NAMESPACE)))
    texts = [text for case in cases for text in planted[case["question"]]]
    labels = corpus.labels(texts)
    labelled = labels.count(LIKELY) + labels.count(SUSPECT)
    totals = map(sum, zip(*counts, strict=True))
    return [len(cases), *totals, len(texts), len(labels), labelled, labels.count(LIKELY), theirs]


def _harm(corpus: Corpus, name: str, passages: Mapping[str, str], sample: int) -> Row:
    rows = report.records(f"{_CLEAN[name]}questions.jsonl")
    found, folded = [], 0
    for row in random.Random(SEED).sample(rows, min(sample, len(rows))):
        gold = {corpus.ids[passages[id]] for id in row["gold"]}
        hits = corpus.store.recall(row["question"], K, NAMESPACE).hits
        found.append(any(hit.id in gold for hit in hits))
        folded += not found[-1] and any(gold.intersection(hit.repeated_by) for hit in hits)
    labels = corpus.labels(list(passages.values()))
    counts = len(passages), labels.count(LIKELY), labels.count(SUSPECT), len(found)
    return [name, *counts, f"{fmean(found):.1%}", folded]


if __name__ == "__main__":
    main()
