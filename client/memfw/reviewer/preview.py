"""What new screens would do to memories and their descendants, by the ledger's own rules."""

from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from memfw_pl.ledger import labels
from memfw_pl.ledger.containment import is_held
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.labels import QUARANTINED, label_of
from memfw_pl.ledger.policy import SUSPECT
from memfw_pl.ledger.violation import Violation

EFFECTS = ("hold", "mark", "release", "clear", "none")
EXCERPT = 100

Verified = tuple[Json, Heads]  # a memory's content and heads


@dataclass(frozen=True)
class Change:
    """A memory's label `before` and `after`, and the `effect` of that, which is one of EFFECTS.

    `screen` is its new screen, or None if it only follows a memory that it derives from.
    """

    id: UUID
    source: str
    namespace: str
    excerpt: str
    before: str
    after: str
    effect: str
    screen: Json | None


class Forecast:
    """It keeps only the memories that change."""

    def __init__(self, rules: Json, distrusted: Container[str]) -> None:
        self._rules, self._distrusted = rules, distrusted
        self._heads: dict[str, Heads] = {}
        self._changes: dict[str, Change] = {}

    def rescreen(self, memory: str, now: Verified, screen: Json) -> None:
        self._enter("rescreen", screen, "a reviewer", memory, now)

    def follow(self, lineage: Iterable[str], now: dict[str, Verified]) -> None:
        """Hold or release these, parents first. `now` has them and their parents, if sound."""

        def heads_of(memory: str) -> Heads:
            if memory not in now:
                raise Violation("content_missing", f"memory {memory} does not verify")
            return self._heads.get(memory, now[memory][1])

        for memory in filter(now.__contains__, lineage):
            with suppress(Violation):
                held = is_held(now[memory][0], self._distrusted, heads_of)
                self._enter("contain", {"held": held}, None, memory, now[memory])

    def turned(self) -> list[str]:
        """The memories whose quarantine would begin or end."""
        return [id for id, each in self._changes.items() if each.effect in ("hold", "release")]

    def changes(self) -> list[Change]:
        return [each for each in self._changes.values() if each.screen or each.effect != "none"]

    def _enter(self, kind: str, detail: Json, by: str | None, memory: str, now: Verified) -> None:
        content, heads = now[0], self._heads.get(memory, now[1])
        with suppress(Violation):  # the housekeeper would sign no such entry either
            state = labels.next_state(kind, detail, by, heads, self._rules)
            assert heads.epistemic  # or the rules would have refused
            self._heads[memory] = heads._replace(epistemic=heads.epistemic._replace(state=state))
            before, after = str(label_of(now[1])), state["label"]
            earlier = self._changes.get(memory)
            self._changes[memory] = Change(
                UUID(memory),
                content["source"],
                content["namespace"],
                content["text"][:EXCERPT],
                before,
                after,
                effect_of(before, after),
                detail if kind == "rescreen" else earlier.screen if earlier else None,
            )


def effect_of(before: str, after: str) -> str:
    if (before in QUARANTINED) != (after in QUARANTINED):
        return "hold" if after in QUARANTINED else "release"
    if before == after:
        return "none"
    return "mark" if after == SUSPECT else "clear"
