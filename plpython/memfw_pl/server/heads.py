"""A memory's chain heads, as the tables hold them."""

import json

from memfw_pl.ledger import records
from memfw_pl.ledger.encoding import same
from memfw_pl.ledger.entry import Heads, parse_head
from memfw_pl.ledger.violation import require
from memfw_pl.server.spi import Query

_STANDING = Query("SELECT * FROM memfw._standing($1, $2)", "text", "uuid")


def heads_of(name: str, memory: str) -> Heads:
    standing = _STANDING.rows(name, memory)[0]
    heads = Heads()
    for signed in json.loads(standing["heads"]):
        heads = heads.after(parse_head(signed["body"]))
    require(
        same(json.loads(standing["state"] or "null"), records.live_state(heads)),
        "state_mismatch",
        f"the live state of {memory} is not the signed one",
    )
    return heads
