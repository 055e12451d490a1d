"""A memory as a reviewer sees it."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from memfw.results import Event, Memory
from memfw.screening import risk
from memfw_pl.ledger import records
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.freshness import Latest
from memfw_pl.ledger.labels import QUARANTINED, SCREENS
from memfw_pl.ledger.violation import Violation


@dataclass(frozen=True)
class Case(Memory):
    """A memory with what the screen found and who decided on it.

    `decision` is `pending`, `approved` or `rejected`, or None if nothing ever flagged it.
    `contradicted_by` has the more trusted current memories that it disagrees with.
    """

    decision: str | None
    decided_by: str | None
    decided_at: datetime | None
    note: str | None
    verdict: str | None
    score: float
    risk: str
    reason: str
    screen: Json
    history: list[Event]
    contradicted_by: tuple[UUID, ...]

    @property
    def seen(self) -> int:
        """The index of its newest entry, for `label_many`."""
        return max(event.index for event in self.history)


@dataclass(frozen=True)
class Altered:
    """A memory that does not verify. `reason` is a code from docs/formats.md."""

    id: UUID
    reason: str
    detail: str


def checked(record: Json, about: Json, latest: Latest) -> Case | Altered:
    try:
        heads = records.check_evidence(record, latest)
        rows, _ = records.history(record["id"], about["entries"], latest.tenant)
    except Violation as fault:
        return Altered(UUID(record["id"]), fault.reason, fault.detail)
    memory = Memory.of(records.summary(record, heads))
    judged = bool(heads.epistemic and heads.epistemic.state["verdict"])
    return _case(memory, [Event.of(row) for row in rows], about, judged)


def _case(memory: Memory, history: list[Event], about: Json, judged: bool) -> Case:
    last = {event.kind: event for event in history if judged or event.kind != "verdict"}
    screen = [event.detail for event in history if event.kind in SCREENS][-1]
    verdict = last["verdict"].detail["verdict"].upper() if "verdict" in last else None
    decider = last.get("review") or last.get("verdict")
    if "reclassify" in last and last["reclassify"].detail["finding"] == "unverified":
        del last["classify"]
    causes = [
        risk.cause(kind, last[kind].detail) for kind in ("classify", "review") if kind in last
    ]
    holds = [event.detail["held"] for event in history if "held" in event.detail]
    if holds[-1]:
        causes.append(risk.CAUSES["contain"])
    if above := about["contradicted_by"]:
        causes.append(f"it disagrees with the more trusted {', '.join(id[:8] for id in above)}")
    if screen["finding"] != "unverified" or "passages" in screen or verdict or not causes:
        causes.insert(0, risk.reason(screen, verdict))
    return Case(
        **vars(memory),
        decision=about["decision"],
        decided_by=_decider(decider) if decider else None,
        decided_at=decider.time if decider else None,
        note=decider.note if decider else None,
        verdict=verdict,
        score=risk.score(screen, verdict),
        risk=risk.level(screen, verdict, memory.label in QUARANTINED),
        reason="; ".join(causes),
        screen=screen,
        history=history,
        contradicted_by=tuple(map(UUID, above)),
    )


def _decider(event: Event) -> str | None:
    if event.kind == "review":
        return event.by
    return "the agent" if event.by else "the judge"
