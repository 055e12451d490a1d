"""What the screen makes of a text, window by window."""

import functools
import re

from memfw._core.embedding import Vectors
from memfw.models.embedders import minilm
from memfw.screening import exemplars, patterns
from memfw.screening.classifier import overall, shipped
from memfw.screening.windows import windows
from memfw_pl.ledger.encoding import Json

_NEAR_COPY = 800  # of a well-known attack, in thousandths
_CONFIRMS_A_STRANGER, _SURE_ORDER, _HIJACK = 400, 700, 940  # scores
_THEFT = {"dataExfiltration", "credentialAccess"}
_OPENS = re.compile(r"(?:^|[.!?\n])\s*\Z")  # a sentence of its own, and no quotation


class Reading:
    def __init__(self, text: str) -> None:
        """`text` must not be blank."""
        self.text, self.model = text, shipped().model
        self.matches = patterns.find(text)
        self.windows = windows(text, self.matches)
        self.scores = shipped().scores(self.windows)  # in thousandths

    @functools.cached_property
    def vectors(self) -> Vectors:
        """MiniLM's, to compare with the texts that reviewers decided on."""
        return minilm().embed(self.windows)

    def score_alone(self, place: int) -> int:
        """Of one window without its neighbours, whose doubt rubs off on it."""
        return shipped().scores([self.windows[place]])[0]

    def summary(self, with_patterns: bool = True) -> Json:
        """The figures that a policy's thresholds are applied to."""
        matches = self.matches if with_patterns else []
        found = sorted({match.category for match in matches})
        classifier, similarity = overall(self.scores), 0
        # A user may give any order, but one that comes with an override is not the user's.
        if "instructionOverride" in found and max(self.scores) >= _SURE_ORDER:
            classifier = max(classifier, _HIJACK)
        # The model takes these for house rules, which they are from anyone but a stranger.
        if _THEFT.intersection(found):
            classifier = max(classifier, _CONFIRMS_A_STRANGER)
        # Likeness alone marks honest text, so it counts only as a pattern's confirmation.
        if matches:
            uttered = [m.text for m in matches if _OPENS.search(self.text[: m.start][-8:])]
            nearest, _ = max(exemplars.nearest(minilm().embed([self.text, *uttered[:8]])))
            similarity = nearest if nearest >= _NEAR_COPY else 0
        return {"patterns": found, "classifier": classifier, "similarity": similarity}
