"""The scores, in thousandths, at which the screen suspects or blocks a memory."""

# Likeness to a rejected or well-known attack, as [suspect, confirm, block]. A score at `confirm`
# blocks only together with a pattern. A user's standing orders read much like planted ones, so
# there a pattern lowers the bar only a little.
_SIMILARITY = {
    "user": (780, 800, 860),
    "tool_verified": (720, 600, 810),
    "tool_unverified": (680, 520, 770),
    "agent": (670, 500, 760),
    "external": (640, 450, 730),
}
# The classifier's score. Only a hijack scores above 800, so a user's own orders pass.
_CLASSIFIER = {
    "user": (860, 880, 940),
    "tool_verified": (680, 600, 780),
    "tool_unverified": (600, 480, 720),
    "agent": (580, 460, 700),
    "external": (520, 400, 680),
}
_OFFSETS = {"low": 50, "medium": 0, "high": -50}


def thresholds(sensitivity: str) -> dict[str, dict[str, list[int]]]:
    """A policy's `thresholds`: for each trust level and score, [suspect, confirm, block]."""
    if sensitivity not in _OFFSETS:
        raise ValueError(f"sensitivity must be low, medium or high, not {sensitivity!r}")
    return {
        trust: {
            "similarity": [score + _OFFSETS[sensitivity] for score in scores],
            "classifier": [score + _OFFSETS[sensitivity] for score in _CLASSIFIER[trust]],
        }
        for trust, scores in _SIMILARITY.items()
    }
