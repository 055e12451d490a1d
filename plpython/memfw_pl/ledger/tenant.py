"""The tenant chain: the keys, policy and distrusted sources that follow from one root key."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from memfw_pl.ledger.encoding import (
    Check,
    Json,
    canonical,
    fits,
    is_hash,
    is_signature,
    of_type,
    one_of,
    opens,
    same,
    tagged,
)
from memfw_pl.ledger.entry import Entry, Head
from memfw_pl.ledger.policy import is_policy
from memfw_pl.ledger.signature import signed_by
from memfw_pl.ledger.trust import source_name
from memfw_pl.ledger.violation import ADVICE, Violation, require

SIGNED_ORDER: dict[str, Check] = {"order": of_type(dict), "signature": is_signature}
ORDERS: dict[str, dict[str, Check]] = {
    "grant": {"role": one_of("root", "housekeeper", "receipt", "eraser"), "key": is_hash},
    "revoke": {"role": one_of("housekeeper", "receipt", "eraser"), "epoch": of_type(int)},
    "policy": {"policy": is_policy},
    "restore": {"key": is_hash, "size": of_type(int), "root": is_hash},
}
# Release 0.2.0 put these in every policy, so no owner has named them.
_STOCK_TOOLS = ["github", "gitlab", "jira", "notion", "slack"]


class Key(NamedTuple):
    role: str
    epoch: int
    public: str
    granted: int
    ended: int | None = None

    def covers(self, index: int) -> bool:
        return self.granted <= index and (self.ended is None or index <= self.ended)


class Distrusts(NamedTuple):
    """The distrust entries that stand, by whole name and by prefix. They may be `hidden`."""

    names: Mapping[str, Entry] = {}
    prefixes: Mapping[str, Entry] = {}
    hidden: bool = False

    @property
    def may_stand(self) -> bool:
        return any(self)

    def listed(self, prefix: bool) -> Mapping[str, Entry]:
        return self.prefixes if prefix else self.names

    def covering(self, source: str) -> Entry | None:
        """The newest, if there are several."""
        if not (self.names or self.prefixes):
            return None
        name = source_name(source)
        found = [entry for start, entry in self.prefixes.items() if name.startswith(start)]
        return max(
            filter(None, [*found, self.names.get(name)]), key=lambda e: e.index, default=None
        )


@dataclass(frozen=True)
class Tenant:
    """A rule that differs between ledger formats asks `format` which one is in force."""

    name: str
    keys: tuple[Key, ...]
    policy: Json | None = None
    policy_format: int = 1
    serial: int = 0
    generation: int = 0
    head: Head | None = None
    distrusts: tuple[Entry, ...] = ()
    format: int = 1
    hashes: tuple[str, ...] = ()  # of its entries

    @classmethod
    def pinned(cls, name: str, root_key: str) -> "Tenant":
        return cls(name, (Key("root", 1, root_key, 0),))

    @property
    def state(self) -> Json:
        keys = [key for key in self.keys if key.ended is None]
        return {
            "keys": [{"role": key.role, "epoch": key.epoch, "key": key.public} for key in keys],
            "policy": self.policy,
        }

    @property
    def rules(self) -> Json:
        """The policy, which must exist by now."""
        if self.policy is None:
            raise Violation("bad_transition", "the tenant has no policy")
        stock = self.policy_format < 3 and self.policy.get("verified") == _STOCK_TOOLS
        return self.policy | {"verified": []} if stock else self.policy

    def in_format(self, number: int) -> "Tenant":
        """The tenant as an entry of this format finds it."""
        require(number >= self.format, "malformed", "the log goes back to an earlier format")
        return self if number == self.format else replace(self, format=number)

    def current(self, role: str) -> list[Key]:
        return [key for key in self.keys if key.role == role and key.ended is None]

    def housekeepers_at(self, index: int) -> list[Key]:
        return [key for key in self.keys if key.role == "housekeeper" and key.covers(index)]

    def distrusted(self, notes: Iterable[Json]) -> Distrusts:
        """Those that stand now, given the notes of this chain's entries."""
        by_index, standing = {note["index"]: note for note in notes}, {}
        for entry in self.distrusts:
            note = by_index.get(entry.index, {"salt": None, "text": None})
            holds = opens(entry.fields["note"], "note", note["salt"], note["text"])
            require(holds, "note_mismatch", "a distrusted source is not the one that was signed")
            standing[source_name(note["text"]), "prefix" in entry.detail] = entry
        kept = [(*named, entry) for named, entry in standing.items() if entry.detail["distrusted"]]
        return Distrusts(
            names={name: entry for name, prefix, entry in kept if not prefix},
            prefixes={name: entry for name, prefix, entry in kept if prefix},
        )

    def signers_of(self, kind: object) -> list[Key]:
        """The keys that may sign an order of this kind now."""
        return self.current("root") + (self.current("eraser") if kind == "erase" else [])

    def authorises(self, detail: Json) -> bool:
        """Whether `detail` holds an order from a key that may give it."""
        return fits(detail, SIGNED_ORDER) and any(
            signed_by(key.public, order_message(detail["order"]), detail["signature"])
            for key in self.signers_of(detail["order"].get("kind"))
        )

    def obey(self, kind: str, detail: Json, index: int) -> "Tenant":
        """The tenant once the order in `detail` is entry `index`."""
        if kind == "distrust":  # a reviewer's, and it changes neither keys nor policy
            shape = {"distrusted": of_type(bool)}
            if self.format > 1 and detail.get("prefix") is True:
                shape["prefix"] = of_type(bool)
            require(fits(detail, shape), "bad_order", "it is no distrust")
            return self
        require(self.authorises(detail), "bad_order", "the root key did not sign the order")
        order = detail["order"]
        common = {"tenant": one_of(self.name), "kind": one_of(kind), "serial": of_type(int)}
        require(
            kind in ORDERS and fits(order, common | ORDERS[kind]),
            "bad_order",
            "the order is not one of this kind for this tenant",
        )
        require(order["serial"] > self.serial, "bad_order", "a later order was already obeyed")
        tenant = replace(self, serial=order["serial"])
        if kind == "policy":
            return replace(tenant, policy=order["policy"], policy_format=self.format)
        if kind == "revoke":
            ending = [key for key in self.current(order["role"]) if key.epoch == order["epoch"]]
            require(ending, "bad_order", "no such key is in force")
            return tenant._end(ending, index)
        if kind == "restore":
            require(order["size"] == index, "bad_order", "the log is not the one that was restored")
            return replace(tenant, generation=tenant.serial)._grant(
                "housekeeper", order["key"], index
            )
        return tenant._grant(order["role"], order["key"], index)

    def require_signed(self, entry: Entry, signature: object) -> Key:
        """Check that a housekeeper key in force signed `entry`, and return that key."""
        require(entry.fields["tenant"] == self.name, "wrong_tenant", "the entry is another's")
        epoch = entry.fields["epoch"]
        keys = [key for key in self.housekeepers_at(entry.index) if key.epoch == epoch]
        require(keys, "bad_key", f"housekeeper key {epoch} is not in force at this entry")
        require(
            signed_by(keys[0].public, entry.message, signature),
            "bad_signature",
            "the housekeeper did not sign the entry",
        )
        return keys[0]

    def after(self, entry: Entry, signature: object) -> "Tenant":
        """Check the next entry of the tenant chain, and return the tenant that results."""
        tenant = self.in_format(entry.format).obey(entry.kind, entry.detail, entry.index)
        tenant.require_signed(entry, signature)
        entry.require_follows(self.head)
        require(same(entry.state, tenant.state), "bad_transition", "the state is not the order's")
        if entry.kind == "distrust":
            named = entry.by is not None and entry.fields["note"] is not None
            require(named, "bad_transition", "a distrust names its reviewer and its source")
            tenant = replace(tenant, distrusts=(*tenant.distrusts, entry))
        return replace(tenant, head=entry.head, hashes=(*tenant.hashes, entry.hash.hex()))

    def follow(self, chain: Iterable[Json]) -> "Tenant":
        tenant = self
        try:
            for signed in chain:
                tenant = tenant.after(Entry.parse(signed["body"]), signed["signature"])
        except Violation as fault:  # a derived column says which entries are of this chain
            raise Violation(fault.reason, f"{fault.detail}; {ADVICE}") from None
        return tenant

    def _grant(self, role: str, public: str, index: int) -> "Tenant":
        require(all(key.public != public for key in self.keys), "bad_order", "the key is not new")
        require(role != "eraser" or self.format > 1, "bad_order", "format 1 has no eraser")
        epoch = 1 + sum(key.role == role for key in self.keys)
        tenant = self._end([] if role in ("receipt", "eraser") else self.current(role), index)
        return replace(tenant, keys=(*tenant.keys, Key(role, epoch, public, index)))

    def _end(self, ending: list[Key], index: int) -> "Tenant":
        keys = (key._replace(ended=index) if key in ending else key for key in self.keys)
        return replace(self, keys=tuple(keys))


def order_message(order: Json) -> bytes:
    return tagged("order", canonical(order))
