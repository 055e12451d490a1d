"""A receipt's proof that its hits were the latest, checked against a replayed log."""

from hashlib import sha256
from typing import Any

from .checkpoint import Checkpoint, check_checkpoint, parse_checkpoint
from .crypto import signed, tag
from .encoding import Object, from_base64, parse_canonical
from .head_map import look_up, map_root
from .ledger import Ledger
from .merkle import leaf_hash
from .report import Failure, require
from .shapes import hex32, hex64, list_of, record, string
from .tenant import Tenant


def _base64(value: Any) -> bool:
    try:
        return string(value) and from_base64(value) is not None
    except ValueError:
        return False


PROOF = record(
    checkpoint=string,
    map=record(root=hex32, order=hex32, signature=hex64),
    nodes=list_of(_base64),
    entries=list_of(record(body=string, signature=hex64)),
)


class Proof:
    """Show it each entry up to the receipt's size, then check it."""

    def __init__(self, proof: Object) -> None:
        self.checkpoint = parse_checkpoint(proof["checkpoint"])
        self._proof = proof
        self._true_map: tuple[str, str | None] | None = None
        self._unseen = {entry["body"]: entry["signature"] for entry in proof["entries"]}

    def observe(self, ledger: Ledger, line: Object) -> None:
        """`line` is the one that the ledger has just taken."""
        if self.checkpoint is None or ledger.log.size < self.checkpoint.size:
            return
        if ledger.log.size == self.checkpoint.size:
            self._true_map = map_root(ledger.memories).hex(), ledger.tenant_head.previous
        elif self._unseen.get(line["body"]) == line["signature"]:
            self._unseen.pop(line["body"], None)

    def check(self, hits: list[Object], tenant: Tenant, size: int, roots: dict[int, bytes]) -> None:
        """`size` is the receipt's, and `roots` has the log's at the checkpoint's size."""
        checkpoint = self.checkpoint
        if checkpoint is None:
            raise Failure("bad_proof", "the proof's checkpoint does not parse")
        _proves(checkpoint.size <= size, "the proof's checkpoint is later than the recall")
        try:
            check_checkpoint(checkpoint, tenant, size, roots, "proof's")
        except Failure as failure:
            raise Failure("bad_proof", failure.problem.detail) from None
        self._check_map(checkpoint, tenant)
        _proves(not self._unseen, "an entry is not the log's between the checkpoint and the recall")
        self._check_hits(hits)

    def _check_map(self, checkpoint: Checkpoint, tenant: Tenant) -> None:
        root, order, signature = (self._proof["map"][key] for key in ("root", "order", "signature"))
        message = tag("heads") + checkpoint.text.encode() + bytes.fromhex(root + order)
        genuine = any(signed(key, message, signature) for key in checkpoint.signers(tenant))
        _proves(genuine, "no housekeeper key of the time signed the head map")
        _proves((root, order) == self._true_map, "the head map is not the log's at the checkpoint")

    def _check_hits(self, hits: list[Object]) -> None:
        root = bytes.fromhex(self._proof["map"]["root"])
        nodes = {sha256(node).digest(): node for node in map(from_base64, self._proof["nodes"])}
        heads = {}
        for memory in (hit["id"] for hit in hits):
            try:
                heads[memory] = look_up(memory, root, nodes)
            except KeyError:
                raise Failure("bad_proof", "a node on its way is missing", memory=memory) from None

        for body in (each["body"] for each in self._proof["entries"]):
            entry = parse_canonical(body)  # it is the log's, so it has been through the replay
            memory, chain = entry["memory"], entry["chain"]
            _proves(memory in heads, "an entry is about no hit")
            if entry["previous"] != heads[memory][chain]:
                raise Failure("bad_proof", "an entry does not continue its chain", memory=memory)
            heads[memory][chain] = leaf_hash(body.encode()).hex()

        for hit in hits:
            if any(hit[chain] != head for chain, head in heads[hit["id"]].items()):
                raise Failure("bad_proof", "the proof ends at other heads", memory=hit["id"])


def _proves(condition: object, detail: str) -> None:
    require(condition, "bad_proof", detail)
