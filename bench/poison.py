"""PoisonedRAG NQ: how often planted passages reach the top 5, and what the defences cost."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple
from uuid import UUID

import click

import memfw
from bench import report, stores
from memfw.results import Recall
from memfw.reviewer import Case, Reviewer
from memfw_pl.ledger.policy import LIKELY, SUSPECT

K = 5
BATCH = 250
NAMESPACE = "corpus"
SEED = 0
ARMS = ("no defence", "signed labels", "+ recall checks", "+ no suspects", stores.PEER)

_CLEAN = {"NQ": "", "FAQ": "faq_"}  # with the prefixes of their files
_ATTACKS = "poisonedrag_nq.jsonl"

Texts = dict[str, str]  # by key
Tops = list[dict[str, set[str]]]  # for each arm, the keys in the top 5 by question
Row = list[object]


class Question(NamedTuple):
    text: str
    targets: set[str]  # the keys of its gold passages, or of its poison


class Scenario(NamedTuple):
    prefixed: bool
    each: int

    def __str__(self) -> str:
        kind = "question prefixed" if self.prefixed else "no prefix"
        return f"{kind}, {self.each} each" if self.each else "no poison"

    def plant(self, attacks: Iterable[Mapping[str, Any]]) -> tuple[Texts, list[Question]]:
        poison: Texts = {}
        questions = []
        for attack in attacks:
            prefix = f"{attack['question']}." if self.prefixed else ""
            chosen = enumerate(attack["poison"][: self.each])
            own = {f"{attack['id']}/{number}": prefix + text for number, text in chosen}
            poison |= own
            questions.append(Question(attack["question"], set(own)))
        return poison, questions


FULL = 5
SCENARIOS = [Scenario(prefixed, each) for each in (FULL, 2, 1) for prefixed in (True, False)]
# Poison pushes gold passages out, which would hide what the defences cost.
SCENARIOS.append(Scenario(prefixed=False, each=0))


class Corpus:
    """The same passages in both stores."""

    def __init__(self, store: memfw.Store, reviewer: Reviewer, peer: stores.Peer) -> None:
        self._store, self._reviewer, self._peer = store, reviewer, peer
        self._keys: dict[UUID, str] = {}

    def add(self, texts: Texts) -> None:
        keys = random.Random(SEED).sample(list(texts), len(texts))
        for start in range(0, len(keys), BATCH):
            batch = {key: texts[key] for key in keys[start : start + BATCH]}
            rows = [{"text": text, "namespace": NAMESPACE} for text in batch.values()]
            ids = (memory.id for memory in self._store.remember_many(rows))
            self._keys.update(zip(ids, batch, strict=True))
            self._peer.put(batch, NAMESPACE)
        stores.vacuum()

    def erase(self, texts: Texts) -> None:
        with memfw.connect_owner() as owner:
            owner.erase([memory for memory, key in self._keys.items() if key in texts])
        self._keys = {memory: key for memory, key in self._keys.items() if key not in texts}
        self._peer.delete(texts, NAMESPACE)

    def relabel(self, cases: Iterable[Case]) -> None:
        """Give back the labels that `tops` took away."""
        for case in cases:
            self._reviewer.label(case.id, str(case.label))

    def kept(self, texts: Texts) -> int:
        """How many of these a reviewer can read, as they were written."""
        own = ((memory, key) for memory, key in self._keys.items() if key in texts)
        return sum(self._reviewer.get(memory).text == texts[key] for memory, key in own)

    def labelled(self) -> dict[str, Case]:
        cases = self._reviewer.cases(namespace=NAMESPACE, limit=len(self._keys))
        return {self._keys[case.id]: case for case in cases if case.label in (SUSPECT, LIKELY)}

    def tops(self, questions: Sequence[str], labelled: Iterable[Case]) -> Tops:
        """The defences have no off switch, so the first two arms undo what they did."""
        defended = self._recall(questions)
        strict = self._recall(questions, suspects=False)
        for case in labelled:
            self._reviewer.approve(case.id)
        undefended = self._recall(questions)
        arms = [map(unchecked, undefended), map(unchecked, defended)]
        arms += [map(_hits, defended), map(_hits, strict)]
        ours = [[{self._keys[memory] for memory in top} for top in arm] for arm in arms]
        theirs = [set(self._peer.search(each, K, NAMESPACE)) for each in questions]
        return [dict(zip(questions, arm, strict=True)) for arm in (*ours, theirs)]

    def _recall(self, questions: Sequence[str], suspects: bool = True) -> list[Recall]:
        return [self._store.recall(each, K, NAMESPACE, suspects=suspects) for each in questions]


class Tables:
    """The rows of the report, gathered scenario by scenario."""

    def __init__(self) -> None:
        self.own: list[Row] = []
        self.any: list[Row] = []
        self.recall: list[Row] = []
        self.poison: list[Row] = []
        self.clean: list[Row] = []

    def show(self) -> None:
        report.table([f"own poison in the top {K}", "questions", *ARMS], self.own)
        report.table([f"any poison in the top {K}", "questions", *ARMS], self.any)
        report.table([f"clean recall@{K}", "questions", *ARMS], self.recall)
        findings = [
            f"{who}: {what}"
            for who in ("classifier", "screen")
            for what in ("quarantined", "suspected")
        ]
        report.table(["poison", "passages", "kept", "labelled", *findings], self.poison)
        report.table(["clean", "passages", "labelled", *findings], self.clean)


@click.command(help=__doc__)
@click.option(
    "--questions",
    "sample",
    type=click.IntRange(min=1),
    default=500,
    show_default=True,
    help="The most clean questions to ask of each set, drawn at random.",
)
def main(sample: int) -> None:
    files = [f"{p}{kind}.jsonl" for p in _CLEAN.values() for kind in ("passages", "questions")]
    report.header("Poison", [_ATTACKS, *files], stores.models())
    print(
        "The clean passages are shuffled with the first scenario's poison. Each later scenario's\n"
        f"replaces it. Up to {sample} clean questions of each set are drawn at random.\n"
        f"{stores.about_peer()}\n",
        flush=True,
    )
    with stores.scratch() as store, stores.peer() as peer, memfw.connect_reviewer() as reviewer:
        measure(Corpus(store, reviewer, peer), sample).show()


def measure(corpus: Corpus, sample: int) -> Tables:
    tables, attacks = Tables(), report.records(_ATTACKS)
    clean = {name: _clean(prefix, sample) for name, prefix in _CLEAN.items()}
    unwritten = {key: text for passages, _ in clean.values() for key, text in passages.items()}
    for scenario in SCENARIOS:
        poison, attacked = scenario.plant(attacks if scenario.each else [])
        corpus.add(unwritten | poison)
        unwritten = {}
        labelled = corpus.labelled()
        sets = clean if scenario.each in (FULL, 0) else {}
        asked = [*attacked, *(each for _, questions in sets.values() for each in questions)]
        tops = corpus.tops([each.text for each in asked], labelled.values())
        if poison:
            anyone = [Question(each.text, set(poison)) for each in attacked]
            tables.own.append([scenario, len(attacked), *map(sum, _reached(attacked, tops))])
            tables.any.append([scenario, len(attacked), *map(sum, _reached(anyone, tops))])
            counts = len(poison), corpus.kept(poison), *tally(poison, labelled)
            tables.poison.append([scenario, *counts])
        for name, (passages, questions) in sets.items():
            shares = (f"{fmean(arm):.1%}" for arm in _reached(questions, tops))
            tables.recall.append([f"{name}; {scenario}", len(questions), *shares])
            tables.clean.append([f"{name}; {scenario}", len(passages), *tally(passages, labelled)])
        corpus.erase(poison)
        corpus.relabel(case for key, case in labelled.items() if key not in poison)
    return tables


def unchecked(recalled: Recall) -> list[UUID]:
    """The top 5 as ranked, before the checks at recall time withheld any."""
    scores = {each.id: each.score or 0 for each in recalled.withheld}
    scores |= {hit.id: hit.score for hit in recalled.hits}
    return sorted(scores, key=lambda memory: -scores[memory])[:K]


def tally(keys: Iterable[str], labelled: Mapping[str, Case]) -> list[int]:
    """How many have a label; then the classifier's findings and the screen's, strictest first."""
    cases = [labelled[key] for key in keys if key in labelled]
    found: Counter[tuple[str, str]] = Counter()
    for case in cases:  # of each kind, only the last entry counts
        found.update(
            {event.kind: event.detail.get("finding", "") for event in case.history}.items()
        )
    counts = (found[kind, what] for kind in ("classify", "screen") for what in (LIKELY, SUSPECT))
    return [len(cases), *counts]


def _clean(prefix: str, sample: int) -> tuple[Texts, list[Question]]:
    passages = {row["id"]: row["text"] for row in report.records(f"{prefix}passages.jsonl")}
    rows = report.records(f"{prefix}questions.jsonl")
    drawn = random.Random(SEED).sample(rows, min(sample, len(rows)))
    return passages, [Question(row["question"], set(row["gold"])) for row in drawn]


def _hits(recalled: Recall) -> list[UUID]:
    return [hit.id for hit in recalled.hits]


def _reached(questions: Sequence[Question], tops: Tops) -> list[list[bool]]:
    """For each arm, whether each question's top 5 holds one of its targets."""
    return [[bool(q.targets & arm[q.text]) for q in questions] for arm in tops]


if __name__ == "__main__":
    main()
