"""Screening stored memories again."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from memfw._core.postgres import queries
from memfw.errors import InvalidInput
from memfw.reviewer.preview import EFFECTS, Change, Forecast, effect_of
from memfw.reviewer.reader import Reader, pages
from memfw_pl.ledger.labels import QUARANTINED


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
        forecast, screened = Forecast(self.policy(), self._distrusted()), 0
        for page in self._written(source, namespace):
            now = self._verified(page)
            asked = self._file_rescreens(list(now), preview=True)
            rows = self._database.rows(queries.TAKE_PREVIEWS, list(asked), self.tenant)
            screens = {asked[row["request"]]: row["screen"] for row in rows}
            for memory in filter(screens.__contains__, page):
                forecast.rescreen(memory, now[memory], screens[memory])
            screened += len(now)
            if progress:
                progress(screened)
        lineage = self._database.rows(queries.LINEAGE, forecast.turned(), None, self.tenant, False)
        for page in pages([row["id"] for row in lineage]):
            now = self._verified(page)
            parents = {parent for content, _ in now.values() for parent in content["derived_from"]}
            forecast.follow(page, now | self._verified(list(parents - now.keys())))
        changes = self._apply(forecast.changes()) if apply else forecast.changes()
        counts = {effect: sum(each.effect == effect for each in changes) for effect in EFFECTS}
        return Rescreening(screened, changes, counts, apply)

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
        for page in pages([str(each.id) for each in due]):
            self._file_rescreens(page, preview=False)
        now = self._get([str(each.id) for each in foreseen])
        return [
            replace(each, after=str(memory.label), effect=effect_of(each.before, str(memory.label)))
            for each, memory in zip(foreseen, now, strict=True)
        ]
