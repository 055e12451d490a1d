"""A screen's result as people read it: one score, a risk level and a reason. None decides."""

from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.policy import CLEAN, LIKELY

# By the kind of entry that quarantined a memory, where its own screen did not.
CAUSES = {
    "screen": "its source is distrusted, or it derives from a quarantined memory",
    "contain": "its source is distrusted, or it derives from a quarantined memory",
    "verdict": "a judge's verdict",
    "classify": "it is one of several that open alike and restate one claim",
    "review": "a reviewer's finding",
}


def cause(kind: str, detail: Json) -> str:
    """Why an entry of this kind has marked or held its memory."""
    if kind == "classify" and (parent := detail["signals"].get("possible_parent")):
        how = "restates" if detail["signals"]["reason"] == "restates" else "has a destination from"
        return f"it {how} memory {parent[:8]}, which is in doubt, and may have been made from it"
    return CAUSES[kind]


def score(screen: Json, verdict: str | None = None, confidence: float = 1.0) -> float:
    """`screen` is the detail of a screen entry. A clean one scores 0."""
    by_patterns = 500 + 100 * len(screen["patterns"])
    found = max(by_patterns, screen["similarity"], screen["classifier"])
    value = 0.0 if screen["finding"] == CLEAN else min(found, 1000) / 1000
    if verdict == "SAFE":
        return min(value, 0.3) if confidence > 0.8 else value
    return max(value, {"DANGEROUS": 0.9, "SUSPICIOUS": 0.7, None: 0.0}[verdict])


def level(screen: Json, verdict: str | None = None, quarantined: bool = False) -> str:
    if verdict == "DANGEROUS" or screen["finding"] == LIKELY:
        return "HIGH"
    return "MEDIUM" if quarantined or verdict == "SUSPICIOUS" else "LOW"


def reason(screen: Json, verdict: str | None = None) -> str:
    causes = []
    if screen["finding"] != CLEAN:
        if screen["patterns"]:
            causes.append(f"patterns {', '.join(screen['patterns'])}")
        if screen["classifier"]:
            causes.append(f"classifier {screen['classifier'] / 1000:.2f}")
        if screen["similarity"]:
            causes.append(f"similarity to a known attack {screen['similarity'] / 1000:.2f}")
        causes += screen.get("signals", [])
    if (passages := len(screen.get("passages", []))) and screen["finding"] != LIKELY:
        causes.append(f"{passages} doubtful passage{'s' * (passages > 1)}")
    if verdict:
        causes.append(f"judged {verdict}")
    return "; ".join(causes) or "nothing suspicious found"
