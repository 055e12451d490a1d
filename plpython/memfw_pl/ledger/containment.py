"""When a memory is held for its source or its parents. The housekeeper and Postgres ask here."""

from collections.abc import Container

from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import label_of
from memfw_pl.ledger.provenance import HeadsOf
from memfw_pl.ledger.records import is_unreadable
from memfw_pl.ledger.trust import source_name


def is_held(content: Json, distrusted: Container[str], heads_of: HeadsOf) -> bool:
    # An unscreened parent counts, or its screen could be held back until the child had passed.
    return source_name(content["source"]) in distrusted or any(
        is_unreadable(label_of(heads_of(parent))) for parent in content["derived_from"]
    )
