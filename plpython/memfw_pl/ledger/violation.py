"""How a rule says no."""


class Violation(Exception):
    """Something does not verify. `reason` is a code from docs/formats.md."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


def require(condition: object, reason: str, detail: str) -> None:
    if not condition:
        raise Violation(reason, detail)


def require_rule(holds: object, detail: str) -> None:
    if not holds:
        raise Violation("bad_transition", detail)
