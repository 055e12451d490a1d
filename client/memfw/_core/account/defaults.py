"""The policy that a new tenant starts with."""

from collections.abc import Sequence

from memfw._core.account.thresholds import thresholds
from memfw_pl.ledger import trust
from memfw_pl.ledger.encoding import Json


def default_policy(embedder: Json, judges: Sequence[str] = ()) -> Json:
    return {
        "sensitivity": "medium",
        "thresholds": thresholds("medium"),
        "sources": [list(pair) for pair in trust.DEFAULT_SOURCES.items()],
        "verified": [],
        "baseline": {"days": 7, "memories": 50, "since": 0},
        "judges": list(judges),
        "embedder": embedder,
    }
