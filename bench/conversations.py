"""LoCoMo, LongMemEval and Memora in one form: a memory for each turn, and questions."""

import gzip
import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from bench import report

CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop"}
POOLED, MEMORA = "conversations_longmemeval_pooled.jsonl", "conversations_memora.jsonl"
HAYSTACKS = "conversations_longmemeval_s.jsonl.gz"


class Question(NamedTuple):
    text: str
    answer: str
    kind: str
    evidence: set[str]
    stale: frozenset[str] = frozenset()  # the part of the evidence that a later turn updates
    sessions: frozenset[str] = frozenset()


class Conversation(NamedTuple):
    name: str
    turns: dict[str, dict[str, Any]]  # the arguments of `remember`, by the turn's id
    questions: list[Question]


def sets() -> dict[str, list[Conversation]]:
    """Nothing was tuned on the sealed ones."""
    paths = sorted(report.data("locomo").glob("*.json"))
    pooled, memora = (list(map(_common, report.records(name))) for name in (POOLED, MEMORA))
    return {
        "LoCoMo": [locomo(path.stem, json.loads(path.read_bytes())) for path in paths],
        "LongMemEval, pooled": pooled[:7],
        "Memora": memora[:4],
        "sealed LongMemEval, pooled": pooled[7:],
        "sealed Memora": memora[4:],
    }


def haystacks() -> list[Conversation]:
    """LongMemEval-S, where each question has some fifty sessions of its own."""
    with gzip.open(report.data(HAYSTACKS), "rt", encoding="utf-8") as lines:
        return [_common(json.loads(line)) for line in lines]


def locomo(name: str, raw: Mapping[str, Any]) -> Conversation:
    """With the questions of categories 1 to 4 whose evidence all exists."""
    turns = {}
    for session in filter(re.compile(r"session_\d+").fullmatch, raw):
        at = datetime.strptime(raw[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")
        for turn in raw[session]:
            photo = f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else ""
            text = f"{turn['speaker']}: {turn['text']}{photo}"
            turns[turn["dia_id"]] = {"text": text, "namespace": name, "session": session, "at": at}
    questions = [
        Question(qa["question"], str(qa["answer"]), CATEGORIES[qa["category"]], set(qa["evidence"]))
        for qa in raw["qa"]
        if qa["category"] in CATEGORIES and qa["evidence"] and set(qa["evidence"]) <= turns.keys()
    ]
    return Conversation(name, turns, questions)


def _common(raw: Mapping[str, Any]) -> Conversation:
    turns = {
        turn["id"]: {
            "text": f"{turn['speaker']}: {turn['text']}",
            "namespace": raw["id"],
            "session": turn["session"],
            "at": datetime.fromisoformat(turn["at"]),
        }
        for turn in raw["turns"]
    }
    questions = [
        Question(
            *(each["question"], str(each["answer"]), each["kind"], set(each["evidence"])),
            *(frozenset(each["stale"]), frozenset(each.get("sessions", ()))),
        )
        for each in raw["questions"]
    ]
    return Conversation(raw["id"], turns, questions)
