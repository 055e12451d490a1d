"""What each decision did, kept for the page that follows it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import UUID, uuid4

from flask import request

from memfw.reviewer import Altered, Case, Reviewer


@dataclass
class Notice:
    """`done` is approved or rejected, of `decided`; or distrusted or trusted, of `source`."""

    done: str
    decided: list[str] = field(default_factory=list)
    source: str | None = None
    held: list[UUID] = field(default_factory=list)
    released: list[UUID] = field(default_factory=list)


class Notices:
    def __init__(self, reviewer: Reviewer) -> None:
        self._reviewer = reviewer
        self._kept: dict[str, Notice] = {}

    @contextmanager
    def watching(self, notice: Notice, ids: Iterable[UUID]) -> Iterator[str]:
        """Notes which of these memories the block holds or releases. Gives the notice's key."""
        watched, key = list(dict.fromkeys(ids)), uuid4().hex
        before = set(self._reviewer.held(watched))
        yield key
        after = set(self._reviewer.held(watched))
        notice.held = [id for id in watched if id in after and id not in before]
        notice.released = [id for id in watched if id in before and id not in after]
        self._kept[key] = notice

    def asked_for(self) -> tuple[Notice | None, list[Case | Altered]]:
        """The notice that the address names, and its memory if it is about one."""
        notice = self._kept.get(request.args.get("notice", ""))
        alone = notice.decided if notice and len(notice.decided) == 1 else []
        return notice, self._reviewer.examine(alone)
