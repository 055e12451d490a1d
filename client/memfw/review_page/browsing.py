"""The pages over every memory and source, flagged or not, and distrust."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from flask import redirect, render_template, request, url_for
from werkzeug import Response

from memfw._core.arguments import validation
from memfw.errors import InvalidInput
from memfw.review_page import query_string
from memfw.review_page.notices import Notice, Notices
from memfw.reviewer import Reviewer
from memfw_pl.ledger.trust import source_name

PAGE = 50


@dataclass
class Browsing:
    reviewer: Reviewer
    notices: Notices

    def memories(self) -> str:
        filters = query_string.filters("words", "source", "namespace", "as_of", "page")
        page, as_of = query_string.page(), query_string.time("as_of")
        source, namespace = query_string.string("source"), query_string.string("namespace")
        ids = self.reviewer.search(filters.get("words"), source, namespace, limit=None)
        if as_of:
            then = self.reviewer.recallable(ids, as_of)  # which reads no further than it is asked
            ids = [memory.id for memory in islice(then, page * PAGE + 1)]
        return render_template(
            "memories.html",
            cases=self.reviewer.examine(ids[(page - 1) * PAGE : page * PAGE]),
            total=len(ids),
            as_of=as_of,
            filters=filters,
            page=page,
            more=len(ids) > page * PAGE,
        )

    def sources(self) -> str:
        filters, page = query_string.filters("source", "page"), query_string.page()
        rows = self.reviewer.sources(filters.get("source"), PAGE + 1, (page - 1) * PAGE)
        standing = distrusts(self.reviewer)
        return render_template(
            "sources.html",
            rows=[row | {"distrusted": covering(standing, row["name"])} for row in rows[:PAGE]],
            standing=standing,
            filters=filters,
            page=page,
            more=len(rows) > PAGE,
        )

    def source(self) -> str:
        """What a distrust, or its undoing, would reach."""
        filters, page = _subject(), query_string.page()
        source, prefix = filters["source"], "prefix" in filters
        reach, standing = self.reviewer.reach(source, prefix), distrusts(self.reviewer)
        own, ids = (source_name(source), prefix), [*reach.written[::-1], *reach.derived]
        return render_template(
            "source.html",
            reach=reach,
            held=len(self.reviewer.held(ids)),
            cases=self.reviewer.examine(ids[(page - 1) * PAGE : page * PAGE]),
            distrusted=own in standing,
            others=[each for each in covering(standing, source) if each != own],
            filters=filters,
            page=page,
            more=len(ids) > page * PAGE,
        )

    def distrust(self) -> Response:
        filters, done = _subject(), request.form.get("decision")
        if done not in ("distrusted", "trusted"):
            raise InvalidInput("choose Distrust or Undo")
        source, prefix = filters["source"], "prefix" in filters
        reach, notice = self.reviewer.reach(source, prefix), Notice(done, source=source)
        with self.notices.watching(notice, reach.written + reach.derived) as key:
            self.reviewer.distrust(source, undo=done == "trusted", prefix=prefix)
        return redirect(url_for("source", notice=key, **filters), 303)


def distrusts(reviewer: Reviewer) -> list[tuple[str, bool]]:
    """Each name that is distrusted, and whether as a prefix."""
    return [(name, prefix) for prefix in (False, True) for name in reviewer.distrusted(prefix)]


def covering(standing: list[tuple[str, bool]], source: str) -> list[tuple[str, bool]]:
    own = source_name(source)
    return [
        (name, prefix) for name, prefix in standing if name == own[: len(name) if prefix else None]
    ]


def _subject() -> dict[str, Any]:
    validation.string("source", request.args.get("source", ""))
    return query_string.filters("source", "prefix")
