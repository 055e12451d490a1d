"""The checks that a request passes before it is filed."""

import json
import math

from memfw_pl.ledger import limits, trust
from memfw_pl.ledger.content import fingerprint, local_time
from memfw_pl.ledger.encoding import Json, is_id
from memfw_pl.ledger.entry import MAX_BYTES
from memfw_pl.ledger.provenance import erase_order
from memfw_pl.ledger.violation import require
from memfw_pl.server.log import Log

check_string = limits.check_string


def checked_write(name: str, arguments: str, ceiling: str) -> Json:
    """The content of a write, with its trust level worked out, and its fingerprint."""
    content = json.loads(arguments)
    limits.check_write(content)
    limits.check_metadata(json.loads(content["metadata"], parse_int=_number, parse_float=_number))
    try:
        local_time(content)
    except OverflowError:
        raise limits.Invalid("at must lie within the years 1 to 9999") from None
    level = trust.resolve(content["source"], content["trust"], Log(name, whole=False).tenant.rules)
    content["trust"] = trust.lowest([level, ceiling])
    return {"content": json.dumps(content), "fingerprint": fingerprint(content)}


def fingerprint_of(content: str) -> bytes:
    return fingerprint(json.loads(content))


def check_order(name: str, signed: str) -> None:
    require(len(signed) <= MAX_BYTES, "bad_order", "the order is too long")
    detail = json.loads(signed)
    authorised = Log(name).tenant.authorises(detail)
    require(authorised, "bad_order", "the root key did not sign the order, nor an eraser that may")
    if (order := detail["order"]).get("kind") == "erase":
        named = is_id(order.get("memory")) and order == erase_order(name, order["memory"])
        require(named, "bad_order", "the order is not one to erase a memory")


def _number(digits: str) -> float:
    """jsonb takes numbers that no client could read back."""
    if math.isinf(number := float(digits)) or len(digits) > 1000:
        raise limits.Invalid("metadata holds a number that is too large or too long")
    return number
