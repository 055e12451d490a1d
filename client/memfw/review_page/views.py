"""The queue, a memory's own page, and decisions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

from flask import redirect, render_template, request, url_for
from werkzeug import Response

from memfw._core.arguments import validation
from memfw.errors import InvalidInput, NotFound
from memfw.review_page import query_string, spans
from memfw.review_page.browsing import covering, distrusts
from memfw.review_page.notices import Notice, Notices
from memfw.review_page.plot import plot
from memfw.reviewer import Altered, Case, Reviewer
from memfw_pl.ledger.encoding import Json
from memfw_pl.ledger.labels import CONFIRMED, QUARANTINED, REFUTED

PAGE = 20
_RIVALS = 3  # more trusted memories shown beside one that they contradict
_SAMPLE = 5  # of a source's memories that the queue does not list
_LABELS = {"approved": REFUTED, "rejected": CONFIRMED}
_FILTERS = ("decision", "source", "namespace", "cluster", "page")


class Holders(NamedTuple):
    """What keeps a memory in quarantine, besides any finding of its own."""

    parents: list[UUID]
    distrusts: list[tuple[str, bool]]


@dataclass
class Views:
    reviewer: Reviewer
    notices: Notices

    def queue(self) -> str | Response:
        filters = _filters()
        decision, page = filters.get("decision", "pending"), query_string.page()
        source, namespace = query_string.string("source"), query_string.string("namespace")
        whole = "cluster" in filters  # on one page, since it is decided as one
        ids = self.reviewer.flagged(
            None if decision == "all" else decision,
            source,
            namespace,
            limit=None if whole else PAGE + 1,
            offset=0 if whole else (page - 1) * PAGE,
            cluster=filters.get("cluster"),
        )
        counts = self._counts(source, namespace, filters.get("cluster"))
        total = sum(counts.values())
        if not ids and page > 1:  # its last cases were just decided
            last = max(1, min(page - 1, math.ceil(counts.get(decision, total) / PAGE)))
            earlier: dict[str, Any] = filters | query_string.filters("notice") | {"page": last}
            return redirect(url_for("queue", _anchor=f"case-{PAGE}", **earlier))
        cases = self.reviewer.examine(ids if whole else ids[:PAGE])
        verified = [case for case in cases if isinstance(case, Case)]
        return render_template(
            "queue.html",
            cases=cases,
            spans={case.id: spans.find(case) for case in verified},
            rivals={case.id: self._rivals(case) for case in verified},
            clusters={} if whole else self._clusters(cases),
            holders=self._holders(verified),
            total=total,
            verified=verified,
            seen=max((case.seen for case in verified), default=0),
            counts=counts,
            filters=filters,
            decision=decision,
            page=page,
            more=len(ids) > len(cases) and not whole,
            **(self._unlisted(source) if source else {}),
        )

    def open(self) -> Response:
        found = self.reviewer.resolve(request.args.get("id", "").strip())
        return redirect(url_for("memory", id=found))

    def memory(self, id: UUID) -> str:
        case = next(iter(self.reviewer.examine([id])), None)
        if case is None:
            raise NotFound(f"there is no memory {id}, or its write has yet to settle")
        if isinstance(case, Altered):
            return render_template("altered.html", case=case)
        members, lineage = self.reviewer.cluster(id), self.reviewer.lineage(id)
        return render_template(
            "memory.html",
            case=case,
            spans=spans.find(case, patient="read" in request.args),
            cluster=self.reviewer.examine(member for member in members if member != id),
            rivals=self._rivals(case),
            plot=plot(case.history),
            holders=self._holders([case])[id],
            lineage=lineage,
            exposure=self.reviewer.exposure(id)[::-1],
            parents=self.reviewer.examine(lineage.parents[:PAGE]),
            descendants=self.reviewer.examine(lineage.descendants[:PAGE]),
            possible=self.reviewer.examine(lineage.possible_descendants[:PAGE]),
        )

    def decide(self) -> Response | tuple[str, int]:
        ids, done = list(dict.fromkeys(request.form.getlist("id"))), request.form.get("decision")
        if done not in _LABELS:
            raise InvalidInput("choose Approve or Reject")
        if not ids:
            raise InvalidInput("select at least one memory")
        note = validation.string("note", request.form.get("reason", "").strip()) or None
        seen = request.form.get("seen", type=int)
        ids = list(dict.fromkeys(map(self.reviewer.resolve, ids)))
        others = self.reviewer.descendants(ids)
        try:
            with self.notices.watching(Notice(done, ids), others) as key:
                self.reviewer.label_many(ids, _LABELS[done], note, seen)
        except InvalidInput:
            if seen is None or not (newer := self._decided_since(seen, ids)):
                raise
            return render_template("overtaken.html", cases=newer, filters=_filters()), 409
        told: dict[str, Any] = {"notice": key}
        if "stay" in request.args:
            return redirect(url_for("memory", id=ids[0], **told), 303)
        place = request.args.get("place", type=int)
        told |= _filters() | {"_anchor": place and f"case-{place}"}
        return redirect(url_for("queue", **told), 303)

    def verification(self) -> str:
        return render_template("verification.html", report=self.reviewer.verify())

    def _decided_since(self, seen: int, ids: Sequence[str]) -> list[Case]:
        return [
            case
            for case in self.reviewer.examine(ids)
            if isinstance(case, Case)
            and any(event.kind == "review" and event.index > seen for event in case.history)
        ]

    def _counts(self, source: str | None, namespace: str | None, cluster: str | None) -> Json:
        if not (source or namespace or cluster):
            return dict(self.reviewer.status()["quarantine"])
        return {
            decision: len(self.reviewer.flagged(decision, source, namespace, None, 0, cluster))
            for decision in ("pending", *_LABELS)
        }

    def _unlisted(self, source: str) -> Json:
        written = self.reviewer.search(source=source, limit=None)
        flagged = set(self.reviewer.flagged(source=source, limit=None))
        unflagged = [id for id in written if id not in flagged]
        sample = self.reviewer.examine(unflagged[:_SAMPLE])
        return {"written": written, "unflagged": unflagged, "sample": sample}

    def _holders(self, cases: Sequence[Case]) -> dict[UUID, Holders]:
        held = [case for case in cases if case.label in QUARANTINED and case.source]
        parents = set(self.reviewer.held({id for case in held for id in case.derived_from}))
        standing = distrusts(self.reviewer) if held else []
        return {case.id: Holders([], []) for case in cases} | {
            case.id: Holders(
                [id for id in case.derived_from if id in parents],
                covering(standing, str(case.source)),
            )
            for case in held
        }

    def _rivals(self, case: Case) -> list[Case | Altered]:
        return self.reviewer.examine(case.contradicted_by[:_RIVALS])

    def _clusters(self, cases: Sequence[Case | Altered]) -> dict[UUID, list[Case | Altered]]:
        """For each member of a cluster that shows on this page, all the others."""
        others: dict[UUID, list[Case | Altered]] = {}
        for case in cases:
            clustered = isinstance(case, Case) and any(e.kind == "classify" for e in case.history)
            if clustered and case.id not in others:
                members = self.reviewer.examine(self.reviewer.cluster(case.id))
                others |= {m.id: [each for each in members if each is not m] for m in members}
        return others


def _filters() -> dict[str, Any]:
    return query_string.filters(*_FILTERS)
