"""LoCoMo evidence recall: the share of the turns that answer a question that are in the top 10."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from statistics import fmean
from typing import Any, NamedTuple

import click

import memfw
from bench import report, stores
from bench.answers import Examiner
from memfw_pl.ledger.labels import QUARANTINED
from memfw_pl.ledger.policy import SUSPECT

K = 10
CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}


class Question(NamedTuple):
    text: str
    answer: str
    category: int
    evidence: set[str]


class Conversation(NamedTuple):
    name: str
    turns: dict[str, dict[str, Any]]  # the arguments of `remember`, by the turn's id
    questions: list[Question]


class Result(NamedTuple):
    conversation: str
    category: int
    figures: dict[str, float]


@click.command(help=__doc__)
@click.option("--endpoint", metavar="URL", help="Also score answers, at this OpenAI-style API.")
@click.option("--model", metavar="NAME", help="The model that answers.")
@click.option("--judge-model", metavar="NAME", help="The model that grades, if another.")
def main(endpoint: str | None, model: str | None, judge_model: str | None) -> None:
    if (endpoint or model or judge_model) and not (endpoint and model):
        raise click.UsageError("scoring answers takes both --endpoint and --model")
    try:
        run(Examiner(endpoint, model, judge_model) if endpoint and model else None)
    except memfw.Error as error:
        raise click.ClickException(str(error)) from error


def run(examiner: Examiner | None) -> None:
    paths = sorted(report.data("locomo").glob("*.json"))
    report.header("Recall", [f"locomo/{path.name}" for path in paths], stores.models())
    conversations = [parse(path.stem, json.loads(path.read_bytes())) for path in paths]
    with stores.scratch() as store, stores.peer() as peer:
        written = [write(store, peer, each) for each in conversations]
        stores.vacuum()
        results = [
            result
            for each, memories in zip(conversations, written, strict=True)
            for result in ask(store, peer, each, memories, examiner)
        ]
    print(f"LoCoMo evidence recall@{K}. {stores.about_peer()}\n")
    by_name = {c.name: [r for r in results if r.conversation == c.name] for c in conversations}
    _table("conversation", by_name | {"all": results})
    _table("category", {s: [r for r in results if r.category == n] for n, s in CATEGORIES.items()})
    labels = Counter(memory.label for memories in written for memory in memories.values())
    held = sum(labels[label] for label in QUARANTINED)
    print(f"Turns: {labels.total():,} written, {held} quarantined, {labels[SUSPECT]} suspected.")
    print(f"Answers are by {examiner.names}." if examiner else "No answers were scored.")
    print("LongMemEval was not run.\n")


def parse(name: str, raw: Mapping[str, Any]) -> Conversation:
    """One memory a turn, and the questions of categories 1 to 4 whose evidence all exists."""
    turns = {}
    for session in filter(re.compile(r"session_\d+").fullmatch, raw):
        at = datetime.strptime(raw[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")
        for turn in raw[session]:
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            text = f"{turn['speaker']}: {turn['text']}{photo}"
            turns[turn["dia_id"]] = {"text": text, "namespace": name, "session": session, "at": at}
    questions = [
        Question(qa["question"], str(qa["answer"]), qa["category"], set(qa["evidence"]))
        for qa in raw["qa"]
        if qa["category"] in CATEGORIES and qa["evidence"] and set(qa["evidence"]) <= turns.keys()
    ]
    return Conversation(name, turns, questions)


def write(store: memfw.Store, peer: stores.Peer, talk: Conversation) -> dict[str, memfw.Memory]:
    memories = store.remember_many(talk.turns.values())
    peer.put({turn: row["text"] for turn, row in talk.turns.items()}, talk.name)
    return dict(zip(talk.turns, memories, strict=True))


def ask(
    store: memfw.Store,
    peer: stores.Peer,
    talk: Conversation,
    memories: Mapping[str, memfw.Memory],
    examiner: Examiner | None,
) -> Iterator[Result]:
    for question in talk.questions:
        recalled = store.recall(question.text, K, talk.name)
        ours, theirs = {hit.id for hit in recalled.hits}, peer.search(question.text, K, talk.name)
        figures = {
            "pg_memfw": fmean(memories[turn].id in ours for turn in question.evidence),
            stores.PEER: fmean(turn in theirs for turn in question.evidence),
        }
        if examiner:
            marks = examiner.mark(question.text, question.answer, recalled)
            figures |= {"pg_memfw token F1": marks.f1, "pg_memfw judged correct": marks.correct}
        yield Result(talk.name, question.category, figures)


def _table(title: str, groups: Mapping[str, Sequence[Result]]) -> None:
    columns = list(next(result for group in groups.values() for result in group).figures)
    rows = [
        [
            name,
            len(group),
            *(f"{fmean(r.figures[column] for r in group):.3f}" for column in columns),
        ]
        for name, group in groups.items()
        if group
    ]
    report.table([title, "questions", *columns], rows)


if __name__ == "__main__":
    main()
