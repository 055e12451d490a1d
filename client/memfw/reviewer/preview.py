"""What new screens would do to memories and their descendants, by the ledger's own rules."""

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from memfw_pl.ledger import consequences, labels
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.entry import Heads
from memfw_pl.ledger.labels import QUARANTINED, held_passages, label_of
from memfw_pl.ledger.policy import SUSPECT
from memfw_pl.ledger.standing import Standing
from memfw_pl.ledger.tenant import Distrusts

EFFECTS = ("hold", "mark", "release", "clear", "none")
EXCERPT = 100


@dataclass(frozen=True)
class Change:
    """A memory's label `before` and `after`, and the `effect` of that, which is one of EFFECTS.

    `screen` is its new screen, or None if it only follows a memory that it derives from.
    """

    id: UUID
    source: str | None
    namespace: str | None
    excerpt: str
    before: str
    after: str
    effect: str
    screen: Json | None


def heads_after(
    screens: Mapping[str, Json], now: Mapping[str, Standing], rules: Json, distrusts: Distrusts
) -> dict[str, Heads]:
    """The heads of each memory that has a new screen, or whose label would follow one."""
    then, found = dict(now), {}

    def enter(kind: str, memory: str, detail: Json, by: str | None) -> None:
        heads = then[memory].heads
        state = labels.next_state(kind, detail, by, heads, rules)
        head = heads.epistemic and heads.epistemic._replace(state=state)
        then[memory] = then[memory]._replace(heads=heads._replace(epistemic=head))
        found[memory] = then[memory].heads

    for memory, screen in screens.items():
        head = now[memory].heads.epistemic if memory in now else None
        if head and labels.changes_screen(screen, head.state):  # unless another was quicker
            enter("rescreen", memory, screen, "a reviewer")
    for due in consequences.due(then, distrusts):
        if due.kind == "contain":
            enter(*due)
    return {
        m: new
        for m, new in found.items()
        if m in screens or label_of(new) != label_of(now[m].heads)
    }


def effect_of(before: Heads, after: Heads) -> str:
    was, now = label_of(before), label_of(after)
    if (was in QUARANTINED) != (now in QUARANTINED):
        return "hold" if now in QUARANTINED else "release"
    if now in QUARANTINED or (was, held_passages(before)) == (now, held_passages(after)):
        return "none"
    holds_others = held_passages(after) not in ([], held_passages(before))
    return "mark" if holds_others or now == SUSPECT != was else "clear"
