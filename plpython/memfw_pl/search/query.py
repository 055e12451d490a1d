"""What a query asks, beyond its words."""

import re
from datetime import UTC, datetime

from memfw_pl.search.dates import periods
from memfw_pl.search.wording import READ, Wording

_LONG = 400  # characters
_SENTENCES = re.compile(r"(?<=[.!?。？])\s+|\n")
_ASKS = re.compile(r"(?i:wh(?:o|at|ich|en|ere|y)|how)\b(?: [^\s=|]+){2,}$|.*\w[?？]$")
_POINTS_BACK = re.compile(r"\b(?:this|these|it|above|below|here|following)\b", re.IGNORECASE)
_PAST = re.compile(
    r"\b(?:previous|former|original|initial)(?:ly)?\b"
    r"|\b(?:earlier|before|used? to|first|old|back then)\b",
    re.IGNORECASE,
)
_CODE = re.compile(r"\d+(?:[.:/-]\d+)+|\b\w[#+]+")  # such as 2.3.1 and C#, which terms take apart
_ASKER = re.compile(r"\b(?:i|me|my)\b", re.IGNORECASE)
_GROUP = re.compile(r"\b(?:we|our)\b", re.IGNORECASE)
_ASKED = re.compile(r"(?<!can )(?<!could )(?<!would )(?<!do )\b(?:your?|our)\b", re.IGNORECASE)


def focus(query: str) -> str:
    """The question beside a long paste, unless it is about the paste."""
    if len(query) <= _LONG:
        return query
    sentences = [each.strip() for each in _SENTENCES.split(query.strip())]
    for end in (sentences[-1], sentences[0]):
        if len(end) <= _LONG and _ASKS.match(end) and not _POINTS_BACK.search(end):
            return end
    return query


class Question:
    def __init__(self, query: str) -> None:
        self.text = focus(query)
        self.wording = Wording(self.text)
        self.periods = periods(self.text, datetime.now(UTC).date())
        self.asks_about_past = bool(_PAST.search(self.text) or any(self.periods))
        self.codes = _CODE.findall(self.text[:READ])
        self.is_personal = bool(_ASKER.search(self.text) or _GROUP.search(self.text))

    @property
    def speakers(self) -> str:
        """Whom it may name, between spaces. In a chat, "I" is the user and "you" the assistant."""
        roles = {"user": _ASKER, "assistant": _ASKED}
        meant = [role for role, pronoun in roles.items() if pronoun.search(self.text)]
        return " ".join(["", *re.findall(r"\w+", self.text.lower()), *meant, ""])
