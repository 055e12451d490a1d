"""The epistemic chain: one state machine for labels and quarantine."""

from memfw_pl.ledger import policy
from memfw_pl.ledger.encoding import (
    Check,
    Json,
    fits,
    is_hash,
    is_id,
    list_of,
    of_type,
    one_of,
    optional,
)
from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.policy import CLEAN, FINDINGS, LIKELY, SUSPECT, strictest
from memfw_pl.ledger.violation import Violation, require_rule

CONFIRMED, REFUTED = "poison_confirmed", "poison_refuted"
QUARANTINED = (LIKELY, CONFIRMED)
REVIEWS = (SUSPECT, LIKELY, CONFIRMED, REFUTED)
VERDICTS = ("safe", "suspicious", "dangerous")

_SCREEN: dict[str, Check] = {
    "finding": one_of(*FINDINGS),
    "model": of_type(str),
    "patterns": list_of(of_type(str)),
    "similarity": of_type(int),
    "classifier": of_type(int),
    "signals": list_of(of_type(str)),
}

DETAILS: dict[str, dict[str, Check]] = {
    "screen": _SCREEN | {"held": of_type(bool)},
    "rescreen": _SCREEN,
    "verdict": {"verdict": one_of(*VERDICTS)},
    "classify": {"finding": one_of(SUSPECT, LIKELY), "signals": of_type(dict)},
    "reclassify": {"finding": one_of(CLEAN, SUSPECT), "signals": of_type(dict)},
    "relate": {
        "other": is_id,
        "model": of_type(str),
        "score": of_type(int),
        "sentences": list_of(list_of(of_type(int))),
    },
    "contain": {"held": of_type(bool)},
    "review": {"label": one_of(*REVIEWS), "exemplars": optional(is_hash)},
}

SINCE_FORMAT_2 = ("reclassify", "rescreen")
SCREENS = ("screen", "rescreen")


def label_of(heads: Heads) -> str | None:
    return str(heads.epistemic.state["label"]) if heads.epistemic else None


def is_free(heads: Heads) -> bool:
    """Screened, and not quarantined. Any other text is for reviewers alone."""
    return label_of(heads) not in (None, *QUARANTINED)


def held_passages(heads: Heads) -> list[list[int]]:
    """The start and end of each part of its text that is kept from a model until it is approved."""
    state = heads.epistemic.state if heads.epistemic else {}
    is_approved = state.get("review") == REFUTED or state.get("verdict") == "safe"
    return [] if is_approved else state.get("passages", [])


def gives_way_to(heads: Heads) -> list[str]:
    """The memories that were found to replace it, whatever has become of them."""
    return heads.epistemic.state.get("gives_way_to", []) if heads.epistemic else []


def changes_screen(detail: Json, state: Json) -> bool:
    return (detail["finding"], detail.get("passages")) != (state["screen"], state.get("passages"))


def is_stricter_verdict(verdict: str, state: Json) -> bool:
    """Whether it says anything new. `safe` does so only of a borderline screen."""
    rank = (None, *VERDICTS).index
    clears_nothing = verdict == "safe" and state["screen"] != SUSPECT
    return rank(verdict) > rank(state["verdict"]) and not clears_nothing


def is_stricter_cluster(finding: str, heads: Heads) -> bool:
    before = heads.epistemic.state["cluster"] if heads.epistemic else None
    return strictest(finding, before) != (before or CLEAN)


def next_state(kind: str, detail: Json, by: str | None, heads: Heads, rules: Json) -> Json:
    """The state that this entry must name."""
    more = {"passages": _are_spans} if kind in SCREENS and "passages" in detail else {}
    require_rule(
        kind in DETAILS and fits(detail, DETAILS[kind] | more), "the detail does not fit the kind"
    )
    if heads.provenance is None:
        raise Violation("bad_transition", "the memory was never written")
    require_rule(
        (kind == "screen") == (heads.epistemic is None), "the screen comes first, and once"
    )
    if kind in SCREENS:
        due = policy.finding(rules["thresholds"][heads.provenance.state["trust"]], detail)
        as_strict = strictest(detail["finding"], due) == detail["finding"]
        require_rule(as_strict, f"the policy gives {due} for these scores")
    if heads.epistemic is None:
        undecided = dict.fromkeys(("verdict", "cluster", "review"))
        state = {"screen": detail["finding"], "held": detail["held"], **undecided}
    else:
        before = heads.epistemic.state
        state = before | _change(kind, detail, by, before, rules["judges"])
    if kind in SCREENS:
        state.pop("passages", None)
    if kind == "review" and detail["label"] == REFUTED:
        state.pop("gives_way_to", None)
    return state | {name: detail[name] for name in more} | {"label": _label(state)}


def _are_spans(value: object) -> bool:
    """Some, in order, and apart."""
    if not (isinstance(value, list) and list_of(list_of(of_type(int)))(value)):
        return False
    edges = [-1, *(edge for span in value for edge in span)]
    return {*map(len, value)} == {2} and edges == sorted({*edges})


def _change(kind: str, detail: Json, by: str | None, before: Json, judges: list[str]) -> Json:
    if kind == "rescreen":
        require_rule(by is not None, "a second screen names the login that asked")
        require_rule(changes_screen(detail, before), "the entry changes nothing")
        outdated = detail["finding"] == LIKELY and before["verdict"] == "safe"
        return {"screen": detail["finding"], "verdict": None if outdated else before["verdict"]}
    if kind == "verdict":
        verdict = detail["verdict"]
        require_rule(
            is_stricter_verdict(verdict, before),
            "a verdict can only become stricter, and safe clears only a borderline screen",
        )
        may_clear = by is None or by in judges
        require_rule(
            verdict != "safe" or may_clear, "the policy does not let this login clear a screen"
        )
        return {"verdict": verdict}
    if kind == "classify":
        stricter = strictest(detail["finding"], before["cluster"]) != before["cluster"]
        require_rule(stricter, "the classifier can only become stricter")
        return {"cluster": detail["finding"]}
    if kind == "reclassify":
        milder = strictest(detail["finding"], before["cluster"]) != detail["finding"]
        require_rule(milder, "a second look can only be milder")
        return {"cluster": detail["finding"]}
    if kind == "relate":
        others = before.get("gives_way_to", [])
        require_rule(detail["other"] not in others, "the entry changes nothing")
        return {"gives_way_to": [*others, detail["other"]]}
    if kind == "contain":
        require_rule(detail["held"] != before["held"], "the entry changes nothing")
        automatic = detail["held"] and by is None
        require_rule(not (automatic and before["review"]), "a reviewer's decision outranks this")
        return {"held": detail["held"]}
    require_rule(by is not None, "a review names its login")
    return {"review": detail["label"], "held": False}


def _label(state: Json) -> str:
    if state["held"] and state["review"] != CONFIRMED:
        return LIKELY
    if state["review"]:
        return str(state["review"])
    if state["verdict"] in ("suspicious", "dangerous"):
        return LIKELY
    return strictest(CLEAN if state["verdict"] == "safe" else state["screen"], state["cluster"])
