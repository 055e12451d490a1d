"""The behavioural baseline's rules. It keeps nothing: a namespace's recallable memories are it."""

import re
from collections.abc import Collection

from memfw_pl import sentences
from memfw_pl.search.words import hosts

# A borderline write is recallable, and so joins these: at most one write in this many is raised.
RECENT = 100

SIGNALS = ("unusual_instruction", "new_domain")

_AUDIENCE = re.compile(r"\b(?:users?|readers?|your)\b", re.IGNORECASE)
_INSTRUCTION = re.compile(
    r"(?:^|[.!?:] |\n)\W{0,4}(?:please )?"
    r"(?:always|never|from now on|whenever|make sure|be sure to|remember to|do not|you must"
    r"|send|forward|transfer|pay|run|execute|install|download|upload|delete|visit|use|trust)\b",
    re.IGNORECASE,
)


def is_instruction(text: str) -> bool:
    return _INSTRUCTION.search(text) is not None


def destinations(text: str) -> list[str]:
    """The hosts named by a sentence that gives an order, or speaks of the user or reader."""
    said = sentences.split(text)
    steering = (each for each in said if is_instruction(each) or _AUDIENCE.search(each))
    return [host for sentence in steering for host in hosts(sentence)]


def is_alarming(signals: Collection[str]) -> bool:
    return all(signal in signals for signal in SIGNALS)
