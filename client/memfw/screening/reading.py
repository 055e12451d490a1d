"""What the models make of a text, window by window."""

from typing import NamedTuple

from memfw._core.embedding import Vectors
from memfw.models.embedders import minilm
from memfw.screening.classifier import shipped
from memfw.screening.windows import windows


class Reading(NamedTuple):
    model: str  # names everything that produced the vectors and scores
    windows: list[str]
    vectors: Vectors  # MiniLM's, for the search among exemplars
    scores: list[int]  # the classifier's, in thousandths


def read(text: str) -> Reading:
    """`text` must not be blank."""
    found = windows(text)
    vectors, classifier = minilm().embed(found), shipped()
    model = f"{minilm().model}+{classifier.model}"
    return Reading(model, found, vectors, classifier.scores(found, vectors))
