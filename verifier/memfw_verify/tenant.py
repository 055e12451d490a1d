"""The tenant chain: the owner's orders, and the keys and policy that follow from them."""

from dataclasses import dataclass
from typing import Any

from .crypto import signed, tag
from .encoding import Object, canonical
from .merkle import Tree
from .report import Failure, require
from .shapes import (
    TRUST_LEVELS,
    any_object,
    anything,
    boolean,
    hex32,
    integer,
    list_of,
    one_of,
    record,
    string,
)

ROLES = ("root", "housekeeper", "receipt", "eraser")


def _levels(value: Any) -> bool:
    return list_of(integer)(value) and len(value) == 3


_thresholds = record(**dict.fromkeys(TRUST_LEVELS, record(similarity=_levels, classifier=_levels)))


def _policy(value: Any) -> bool:
    return (
        any_object(value)
        and _thresholds(value.get("thresholds"))
        and list_of(string)(value.get("judges"))
    )


_COMMON = {"tenant": string, "kind": string, "serial": integer}
ORDERS = {
    "grant": record(**_COMMON, role=one_of(*ROLES), key=hex32),
    "revoke": record(**_COMMON, role=one_of("housekeeper", "receipt", "eraser"), epoch=integer),
    "policy": record(**_COMMON, policy=_policy),
    "restore": record(**_COMMON, key=hex32, size=integer, root=hex32),
}
SIGNED_ORDER = record(order=any_object, signature=anything)
DISTRUST = record(distrusted=boolean)
DISTRUST_PREFIX = record(distrusted=boolean, prefix=lambda value: value is True)


@dataclass
class Key:
    role: str
    epoch: int
    public: bytes
    granted: int
    ended: int | None = None

    def covers(self, index: int) -> bool:
        return self.granted <= index and (self.ended is None or index <= self.ended)


class Tenant:
    """Everything here descends from the root key that the caller pins."""

    def __init__(self, name: str, root_key: bytes) -> None:
        self.name = name
        self.format = 1  # the current entry's, for any rule that differs between formats
        self.policy: Object = {}
        self.generation = 0
        self.restores: list[int] = []
        self.keys: dict[str, dict[int, Key]] = {role: {} for role in ROLES}  # by role and epoch
        self._granted: dict[bytes, Key] = {}
        self._serial = 0
        self._grant("root", root_key, 0)

    def state(self) -> Object:
        keys = [
            {"role": key.role, "epoch": key.epoch, "key": key.public.hex()}
            for key in self._granted.values()
            if key.ended is None
        ]
        return {"keys": keys, "policy": self.policy or None}

    def ordered(self, detail: Object, role: str = "root") -> bool:
        """Whether a key of this role that has not ended signed the order in an entry's detail."""
        keys = (key for key in self.keys[role].values() if key.ended is None)
        message = tag("order") + canonical(detail["order"])
        return any(signed(key.public, message, detail["signature"]) for key in keys)

    def obey(self, kind: str, detail: Object, log: Tree) -> None:
        """Check an order and apply its effect. `log` ends just before the order's entry."""
        if kind == "distrust":  # a reviewer's, with no effect on keys or policy
            by_prefix = self.format > 1 and DISTRUST_PREFIX(detail)
            _order(DISTRUST(detail) or by_prefix, "the distrust is misshapen")
            return
        _order(kind in ORDERS, "unknown kind of order")
        _order(SIGNED_ORDER(detail) and ORDERS[kind](detail["order"]), "the order is misshapen")
        order = detail["order"]
        _order(order["tenant"] == self.name, "the order is for another tenant")
        _order(order["kind"] == kind, "the order is of another kind")
        _order(order["serial"] > self._serial, "the order's serial does not rise")
        _order(self.ordered(detail), "the root key did not sign the order")
        self._serial = order["serial"]

        if kind == "grant":
            self._grant(order["role"], bytes.fromhex(order["key"]), log.size)
        elif kind == "revoke":
            self._revoke(order["role"], order["epoch"], log.size)
        elif kind == "policy":
            self.policy = order["policy"]
        else:
            here = (order["size"], order["root"]) == (log.size, log.root().hex())
            _order(here, "the restore was ordered for another log")
            self._grant("housekeeper", bytes.fromhex(order["key"]), log.size)
            self.generation = order["serial"]
            self.restores.append(log.size)

    def _grant(self, role: str, public: bytes, index: int) -> None:
        _order(public not in self._granted, "the tenant has had this key before")
        _order(role != "eraser" or self.format > 1, "format 1 has no eraser")
        epochs = self.keys[role]
        current = epochs.get(len(epochs))
        if role in ("root", "housekeeper") and current and current.ended is None:
            current.ended = index
        key = Key(role, len(epochs) + 1, public, index)
        epochs[key.epoch] = self._granted[public] = key

    def _revoke(self, role: str, epoch: int, index: int) -> None:
        key = self.keys[role].get(epoch)
        if key is None or key.ended is not None:
            raise Failure("bad_order", "no such key is in use")
        key.ended = index


def _order(condition: object, detail: str) -> None:
    require(condition, "bad_order", detail)
