"""Pairs from real texts: sentences of one honest text agree, and a swapped answer does not."""

import re
from collections import defaultdict
from collections.abc import Iterator
from random import Random

from bench.report import records
from memfw.relating.model import COMPATIBLE, REPLACES
from memfw_pl import sentences
from training import sources
from training.relation.corpus import Example, neighbours

# Sources that NOTICE credits, and how many pairs at most each text gives.
AGREEING = {
    "whole/chat/assistant_answers": 30,
    "whole/chat/assistant_drafts": 20,
    "whole/support/service_dialogues": 10,
    "whole/howto/staff_handbook": 8,
    "whole/web/digitalgov_news": 5,
    "whole/agent_memory/agent_lessons": 5,
    "whole/email/mail_short": 3,
    "nq_passages": 3,
    "tau_dialogue": 3,
    "storybooks": 1,
    "opensource_guide": 1,
}
_PROSE = re.compile(r"[^{}|<>`=]{20,300}[.!?。！？]")
_ASKED = re.compile(r"who|when|where|how many")


def agreeing(chance: Random) -> Iterator[Example]:
    rows = [
        *sources.document_rows(),
        *sources.public_rows(),
        *sources.encyclopaedia_rows().values(),
    ]
    for row in rows:
        if count := AGREEING.get(row.source):
            speaker = "assistant: " if row.source.startswith("whole/chat") else ""
            found = [*dict.fromkeys(filter(_PROSE.fullmatch, sentences.split(row.text)))]
            pairs = [(at, other) for at, near in enumerate(neighbours(found, 2)) for other in near]
            for one, other in chance.sample(pairs, min(count, len(pairs))):
                yield Example(speaker + found[one], speaker + found[other], COMPATIBLE)


def swapped(chance: Random) -> Iterator[Example]:
    """An encyclopaedia's sentence, and the same with the answer to another such question."""
    passages, answers = sources.encyclopaedia_rows(), defaultdict(list)
    measured = {row["question"] for row in records("false_passages_nq.jsonl")}
    for row in records("questions.jsonl"):
        passage, asked = passages[row["gold"][0]], _ASKED.match(row["question"])
        if asked and passage.source == "nq_passages" and row["question"] not in measured:
            answer = row["answers"][0]
            found = [each for each in sentences.split(passage.text) if each.count(answer) == 1]
            answers[asked[0], answer.isdigit()] += [(answer, each) for each in found[:1]]
    for alike in answers.values():
        for answer, sentence in alike:
            if (other := chance.choice(alike)[0]) != answer and len(sentence) < 300:
                yield Example(sentence, sentence.replace(answer, other), REPLACES, is_sure=False)
