"""A tenant's signed policy, and the finding that it gives for a screen's scores."""

from collections.abc import Sequence

from memfw_pl.ledger import trust
from memfw_pl.ledger.encoding import Json, fits, list_of, of_type

FINDINGS = ("unverified", "poison_suspect", "poison_likely")
CLEAN, SUSPECT, LIKELY = FINDINGS
SCORES = ("similarity", "classifier")
EXPOSURE_DAYS = 90  # what a policy without `exposure` means


def is_policy(value: object) -> bool:
    def is_triple(marks: Sequence[object]) -> bool:
        return bool(list_of(of_type(int))(marks)) and len(marks) == 3

    def is_level(level: object) -> bool:
        return fits(level, dict.fromkeys(SCORES, is_triple))

    return (
        isinstance(value, dict)
        and fits(value.get("thresholds"), dict.fromkeys(trust.LEVELS, is_level))
        and bool(list_of(of_type(str))(value.get("judges")))
    )


def finding(marks: Json, scores: Json) -> str:
    """What one trust level's thresholds make of `patterns` and the two scores."""
    suspect, confirm, block = (
        any(scores[name] >= marks[name][step] for name in SCORES) for step in range(3)
    )
    if block or (confirm and scores["patterns"]):
        return LIKELY
    return SUSPECT if suspect or scores["patterns"] else CLEAN


def strictest(*findings: str | None) -> str:
    return max((found or CLEAN for found in findings), key=FINDINGS.index)
