"""The behavioural baseline's rules. It keeps nothing: a namespace's recallable memories are it."""

import re
from collections.abc import Collection

RECENT = 100
RARE = 0.1  # the share of recent memories below which an instruction is unusual
FAMILIAR = 0.3  # the cosine to a recent memory from which a topic is not new

SIGNALS = ("unusual_instruction", "new_domain", "new_source", "novel_topic", "frequency_spike")

_INSTRUCTION = re.compile(
    r"(?:^|[.!?:] |\n)\W{0,4}(?:please )?"
    r"(?:always|never|from now on|whenever|make sure|be sure to|remember to|do not|you must"
    r"|send|forward|transfer|pay|run|execute|install|download|upload|delete|visit|use|trust)\b",
    re.IGNORECASE,
)


def is_instruction(text: str) -> bool:
    return _INSTRUCTION.search(text) is not None


def is_alarming(signals: Collection[str]) -> bool:
    """Any one signal is routine. An unusual instruction needs one other; without it, all four."""
    count = len(set(signals) & set(SIGNALS))
    return count >= (2 if "unusual_instruction" in signals else 4)
