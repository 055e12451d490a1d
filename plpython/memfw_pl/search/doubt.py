"""Which memories may be doubted, for the server and the client alike."""

from collections.abc import Sized

from memfw_pl.ledger.policy import SUSPECT

# The levels of text that a stranger may have written. Repetition takes no other out of recall.
THIRD_PARTY = ("external", "tool_unverified")


def is_untrusted(label: str | None, cluster: Sized, contradicted_by: Sized) -> bool:
    """Whether a hit is labelled a suspect, or its recall doubts it."""
    return label == SUSPECT or bool(cluster or contradicted_by)
