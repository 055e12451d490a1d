"""Screening stored memories again."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from uuid import UUID

from memfw._core.postgres import queries
from memfw.errors import InvalidInput
from memfw.reviewer.preview import EFFECTS, EXCERPT, Change, effect_of, heads_after
from memfw.reviewer.reader import Reader, pages
from memfw_pl.ledger.consequences import Scope
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import QUARANTINED, label_of


@dataclass(frozen=True)
class Rescreening:
    """How many memories were screened again, those that change, and how many of each effect."""

    screened: int
    changes: list[Change]
    counts: dict[str, int]
    applied: bool


class Rescreens(Reader):
    def rescreen(
        self,
        source: str | None = None,
        namespace: str | None = None,
        apply: bool = False,
        progress: Callable[[int], object] | None = None,
    ) -> Rescreening:
        """What today's screen would hold, mark or release. With `apply`, it does so.

        `progress` is told how many memories have been screened so far.
        """
        if not isinstance(apply, bool):
            raise InvalidInput(f"apply must be True or False, not {apply!r:.40}")
        screens: dict[str, Json] = {}
        screened = 0
        for page in self._written(source, namespace):
            asked = self._file_rescreens(list(self._contents(page)), preview=True)
            rows = self._database.rows(queries.TAKE_PREVIEWS, list(asked), self.tenant)
            found = {asked[row["request"]]: row["screen"] for row in rows}
            screens |= {memory: found[memory] for memory in page if memory in found}
            screened += len(asked)
            if progress:
                progress(screened)
        changes = self._apply(self._foresee(screens)) if apply else self._foresee(screens)
        counts = {effect: sum(each.effect == effect for each in changes) for effect in EFFECTS}
        return Rescreening(screened, changes, counts, apply)

    def _foresee(self, screens: dict[str, Json]) -> list[Change]:
        scope = json.dumps(vars(Scope(relabelled=list(screens))))
        now = self._standings(self._database.value(queries.AFFECTED, scope, self.tenant))
        after = heads_after(screens, now, self.policy(), self._distrusted())
        contents, changes = self._contents(list(after)), []
        for memory, heads in after.items():
            content, before = contents.get(memory, {}), now[memory].heads
            shown = (
                content.get("source"),
                content.get("namespace"),
                content.get("text", "")[:EXCERPT],
            )
            moved = str(label_of(before)), str(label_of(heads)), effect_of(before, heads)
            changes.append(Change(UUID(memory), *shown, *moved, screens.get(memory)))
        return changes

    def _file_rescreens(self, memories: list[str], preview: bool) -> dict[str, str]:
        """The memory of each request, once all have settled."""
        rows = self._database.rows(queries.RESCREEN, preview, self.tenant, memories)
        asked = {row["rescreen"]: row["id"] for row in rows}
        self._require_settled(list(asked))
        return asked

    def _apply(self, foreseen: list[Change]) -> list[Change]:
        """The changes as they came about."""
        # Blocks go first, so that no descendant is released on its way to another hold.
        due = sorted(
            (each for each in foreseen if each.screen),
            key=lambda each: each.after not in QUARANTINED,
        )
        ids = [str(each.id) for each in foreseen]
        before = self._standings(ids)
        for page in pages([str(each.id) for each in due]):
            self._file_rescreens(page, preview=False)
        now = {memory: own.heads for memory, own in self._standings(ids).items()}
        return [
            replace(each, after=str(label_of(now[id])), effect=effect_of(before[id].heads, now[id]))
            for id, each in zip(ids, foreseen, strict=True)
            if id in now
        ]
