"""Which memories may vouch for a value. Postgres decides, and the client checks its answer."""

from collections.abc import Sized

from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.trust import at_least
from memfw_pl.search.doubt import is_untrusted


def may_vouch(memory: Json, gives_way_to: Sized, trust: str) -> bool:
    """`memory` is a summary. Its text and its weight play no part."""
    doubted = is_untrusted(memory["label"], (), gives_way_to) or memory["outranked_by"]
    doubted = doubted or memory["held_passages"]
    return memory["status"] == "stored" and at_least(memory["trust"], trust) and not doubted
