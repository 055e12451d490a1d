"""Orders, which the owner signs with the root key."""

import time

from memfw._core.account.credentials import Signer
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.tenant import Tenant, order_message


def signed_order(signer: Signer, order: Json) -> Json:
    return {"order": order, "signature": signer.sign(order_message(order)).hex()}


def next_order(tenant: Tenant, kind: str, **fields: object) -> Json:
    """The clock keeps serials rising across a restore, so that no lost order can be replayed."""
    serial = max(time.time_ns() // 1000, tenant.serial + 1)
    return {"tenant": tenant.name, "kind": kind, "serial": serial, **fields}
