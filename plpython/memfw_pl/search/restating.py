"""How much of a note an earlier text accounts for. bench/laundering.py measures the bars."""

from memfw_pl.search.values import tokens
from memfw_pl.search.wording import share
from memfw_pl.search.words import spelling, terms

RESTATES, COPIES = 1.1, 1.5  # likenesses
_NEAR = 0.5  # the least cosine that counts, on a scale where unrelated texts have 0


class Text:
    def __init__(self, text: str) -> None:
        self.terms = set(terms(spelling(text))) - {""}
        self.destinations = {
            each.text: each.written for each in tokens(text) if each.is_destination
        }


def likeness(note: Text, earlier: Text, cosine: float) -> float:
    """From 0 to 2. A note that has another account or address in its place says something else."""
    own, theirs = note.destinations.keys(), earlier.destinations.keys()
    if cosine < _NEAR or (own and theirs and own.isdisjoint(theirs)):
        return 0
    return cosine + share(note.terms, earlier.terms)
