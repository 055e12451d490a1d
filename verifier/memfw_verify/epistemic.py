"""The rules of a memory's epistemic chain: who may say what, and the label that follows."""

from itertools import chain, pairwise
from typing import Any

from .chains import Chains
from .encoding import Object
from .report import rule
from .shapes import (
    TRUST_LEVELS,
    any_object,
    boolean,
    hex32,
    integer,
    list_of,
    nullable,
    one_of,
    record,
    string,
    uuid,
)

UNVERIFIED = "unverified"
SUSPECT = "poison_suspect"
LIKELY = "poison_likely"
CONFIRMED = "poison_confirmed"
REFUTED = "poison_refuted"
QUARANTINED = (LIKELY, CONFIRMED)

# Mildest first. None is what a field holds before its authority has spoken.
FINDINGS = (None, UNVERIFIED, SUSPECT, LIKELY)
VERDICTS = (None, "safe", "suspicious", "dangerous")

SCREENED = {
    "finding": one_of(*FINDINGS[1:]),
    "model": string,
    "patterns": list_of(string),
    "similarity": integer,
    "classifier": integer,
    "signals": list_of(string),
}

DETAILS = {
    "screen": record(held=boolean, **SCREENED),
    "rescreen": record(**SCREENED),
    "verdict": record(verdict=one_of(*VERDICTS[1:])),
    "classify": record(finding=one_of(SUSPECT, LIKELY), signals=any_object),
    "reclassify": record(finding=one_of(UNVERIFIED, SUSPECT), signals=any_object),
    "relate": record(other=uuid, model=string, score=integer, sentences=list_of(list_of(integer))),
    "contain": record(held=boolean),
    "review": record(label=one_of(SUSPECT, LIKELY, CONFIRMED, REFUTED), exemplars=nullable(hex32)),
}


def next_state(entry: Object, state: Object, written: Chains, policy: Object) -> Object:
    """The state that an entry must record. `state` is the chain's so far, empty at its start."""
    kind, detail, by = entry["kind"], entry["detail"], entry["by"]
    provenance = written[entry["memory"]].state
    rule(kind in DETAILS, "unknown kind of epistemic entry")
    passages = None
    if kind in ("screen", "rescreen") and entry["v"] >= 3 and "passages" in detail:
        detail = dict(detail)
        passages = detail.pop("passages")
        rule(_in_order(passages), "the held passages are not spans in order")
    rule(DETAILS[kind](detail), "the detail does not fit the kind")
    rule(provenance, "the memory was never written")
    rule(provenance["life"] != "erased", "the memory was erased")
    rule((kind == "screen") == (not state), "a screen comes first, and only once")

    if kind in ("screen", "rescreen"):
        mildest = _policy_finding(detail, policy["thresholds"][provenance["trust"]])
        rule(not _stricter(mildest, detail["finding"]), "the finding is milder than the policy")

    match kind:
        case "screen":
            change = dict.fromkeys(("verdict", "cluster", "review"))
            change |= {"screen": detail["finding"], "held": detail["held"]}
        case "rescreen":
            rule(entry["v"] > 1, "format 1 has no such kind")
            rule(by is not None, "a second screen names no reviewer")
            differs = detail["finding"] != state["screen"] or passages != state.get("passages")
            rule(differs, "the finding does not change, nor do the held passages")
            state = {name: value for name, value in state.items() if name != "passages"}
            change = {"screen": detail["finding"]}
            if detail["finding"] == LIKELY and state["verdict"] == "safe":
                change["verdict"] = None
        case "verdict":
            verdict = detail["verdict"]
            rightwards = VERDICTS.index(verdict) > VERDICTS.index(state["verdict"])
            rule(rightwards, "the verdict is no stricter than before")
            if verdict == "safe":
                rule(state["screen"] == SUSPECT, "only a borderline screen can be judged safe")
                rule(by is None or by in policy["judges"], "the login is not a judge")
            change = {"verdict": verdict}
        case "classify":
            rule(_stricter(detail["finding"], state["cluster"]), "the finding is no stricter")
            change = {"cluster": detail["finding"]}
        case "reclassify":
            rule(entry["v"] > 1, "format 1 has no such kind")
            rule(_stricter(state["cluster"], detail["finding"]), "the finding is no milder")
            change = {"cluster": detail["finding"]}
        case "relate":
            rule(entry["v"] > 2, "only format 3 has this kind")
            marks = state.get("gives_way_to", [])
            rule(detail["other"] not in [*marks, entry["memory"]], "the other memory is no new one")
            other = written[detail["other"]].state
            rule(other, "the other memory was never written")
            rank = TRUST_LEVELS.index
            rule(rank(other["trust"]) >= rank(provenance["trust"]), "the other is less trusted")
            change = {"gives_way_to": [*marks, detail["other"]]}
        case "contain":
            rule(detail["held"] != state["held"], "the hold does not change")
            automatic_hold = detail["held"] and by is None
            rule(not (automatic_hold and state["review"]), "a review outranks an automatic hold")
            change = {"held": detail["held"]}
        case _:
            rule(by is not None, "a review names no reviewer")
            change = {"review": detail["label"], "held": False}
            if detail["label"] == REFUTED:
                state = {name: value for name, value in state.items() if name != "gives_way_to"}

    state = state | change | ({"passages": passages} if passages else {})
    return state | {"label": _label(state)}


def _in_order(spans: Any) -> bool:
    if not (list_of(list_of(integer))(spans) and spans and all(len(span) == 2 for span in spans)):
        return False
    return all(low < high for low, high in pairwise([-1, *chain(*spans)]))


def _stricter(finding: str | None, other: str | None) -> bool:
    return FINDINGS.index(finding) > FINDINGS.index(other)


def _policy_finding(screen: Object, thresholds: Object) -> str:
    suspect, confirm, block = (
        screen["similarity"] >= similarity or screen["classifier"] >= classifier
        for similarity, classifier in zip(
            thresholds["similarity"], thresholds["classifier"], strict=True
        )
    )
    if block or (screen["patterns"] and confirm):
        return LIKELY
    return SUSPECT if screen["patterns"] or suspect else UNVERIFIED


def _label(state: Object) -> str:
    if state["review"] == CONFIRMED:
        return CONFIRMED
    if state["held"]:
        return LIKELY
    if state["review"]:
        return str(state["review"])
    if state["verdict"] in ("suspicious", "dangerous"):
        return LIKELY
    screen = UNVERIFIED if state["verdict"] == "safe" else state["screen"]
    return str(max(state["cluster"], screen, key=FINDINGS.index))
