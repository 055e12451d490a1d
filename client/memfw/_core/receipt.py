"""The signed statement of what a recall returned. See "Receipts" in docs/formats.md."""

from memfw._core.credentials import Keyring
from memfw.results import Withheld
from memfw_pl.ledger import merkle
from memfw_pl.ledger.encoding import VERSION, Json, canonical, tagged
from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.tenant import Tenant


def leaf(memory: str, heads: Heads) -> Json:
    assert heads.provenance and heads.epistemic
    return {
        "id": memory,
        "commitment": heads.provenance.state["content"],
        "weight": heads.provenance.state["weight"],
        "label": heads.epistemic.state["label"],
        "provenance": heads.provenance.hash,
        "epistemic": heads.epistemic.hash,
    }


def sign(
    keyring: Keyring,
    tenant: Tenant,
    query: Json,
    answer: Json,
    hits: list[Json],
    withheld: list[Withheld],
    time: int,
) -> Json:
    """`time` is from before the hits were checked, so that none had expired by then."""
    log = answer["log"]
    usable = (key for key in tenant.current("receipt") if key.granted < log["size"])
    key, signer = keyring.pick(usable, "receipt")
    receipt = {
        "v": VERSION,
        "tenant": tenant.name,
        "time": time,
        "epoch": key.epoch,
        "query": query,
        "calibration": answer["calibration"],
        "log": {"size": log["size"], "root": log["root"]},
        "hits": hits,
        "root": merkle.root_of(map(canonical, hits)).hex(),
        "withheld": [{"id": str(each.id), "reason": each.reason} for each in withheld],
    }
    return receipt | {"signature": signer.sign(tagged("receipt", canonical(receipt))).hex()}
