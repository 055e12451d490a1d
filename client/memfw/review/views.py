"""The pages, and the one request that changes anything."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from flask import redirect, render_template, request, url_for
from werkzeug import Response

from memfw._core import validation
from memfw.errors import InvalidInput, NotFound
from memfw.review import spans
from memfw.review.plot import plot
from memfw.reviewer import Altered, Case, Reviewer
from memfw_pl.ledger.labels import CONFIRMED, REFUTED

PAGE = 20
_RIVALS = 3  # more trusted memories shown beside one that they contradict
_LABELS = {"approved": REFUTED, "rejected": CONFIRMED}
_FILTERS = ("decision", "source", "namespace", "cluster", "page")


@dataclass
class Views:
    reviewer: Reviewer

    def queue(self) -> str | Response:
        filters = _filters()
        decision, page = filters.get("decision", "pending"), _page()
        source, namespace = (
            validation.string(name, filters[name]) if name in filters else None
            for name in ("source", "namespace")
        )
        whole = "cluster" in filters  # on one page, since it is decided as one
        ids = self.reviewer.flagged(
            None if decision == "all" else decision,
            source,
            namespace,
            limit=None if whole else PAGE + 1,
            offset=0 if whole else (page - 1) * PAGE,
            cluster=filters.get("cluster"),
        )
        if not ids and page > 1:  # its last cases were just decided
            earlier: dict[str, Any] = filters | _done() | {"page": None}
            return redirect(url_for("queue", **earlier))
        cases = self.reviewer.examine(ids if whole else ids[:PAGE])
        sound = [case for case in cases if isinstance(case, Case)]
        return render_template(
            "queue.html",
            cases=cases,
            spans={case.id: spans.find(case) for case in sound},
            rivals={case.id: self._rivals(case) for case in sound},
            clusters={} if whole else self._clusters(cases),
            total=len(self.reviewer.flagged(limit=None, cluster=filters["cluster"]))
            if whole
            else 0,
            sound=sound,
            seen=max((case.seen for case in sound), default=0),
            counts=self.reviewer.status()["quarantine"],
            filters=filters,
            decision=decision,
            page=page,
            more=len(ids) > len(cases) and not whole,
            **_done(),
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
        members = self.reviewer.cluster(id)
        return render_template(
            "memory.html",
            case=case,
            spans=spans.find(case, patient="read" in request.args),
            cluster=self.reviewer.examine(member for member in members if member != id),
            rivals=self._rivals(case),
            plot=plot(case.history),
            **_done(),
        )

    def decide(self) -> Response | tuple[str, int]:
        ids, done = list(dict.fromkeys(request.form.getlist("id"))), request.form.get("decision")
        if done not in _LABELS:
            raise InvalidInput("choose Approve or Reject")
        if not ids:
            raise InvalidInput("select at least one memory")
        note = validation.string("note", request.form.get("reason", "").strip()) or None
        seen = request.form.get("seen", type=int)
        try:
            self.reviewer.label_many(ids, _LABELS[done], note, seen)
        except InvalidInput:
            if seen is None or not (newer := self._decided_since(seen, ids)):
                raise
            return render_template("overtaken.html", cases=newer, filters=_filters()), 409
        told: dict[str, Any] = {"done": done, "count": len(ids)}
        if "stay" in request.args:
            return redirect(url_for("memory", id=self.reviewer.resolve(ids[0]), **told), 303)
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
    return {name: value for name in _FILTERS if (value := request.args.get(name))}


def _page() -> int:
    with suppress(ValueError):
        if 1 <= (page := int(request.args.get("page") or 1)) <= 10**6:
            return page
    raise InvalidInput("the page must be a whole number from 1")


def _done() -> dict[str, Any]:
    """What the last request decided, for the notice."""
    done, count = request.args.get("done"), request.args.get("count", 0, type=int)
    return {"done": done, "count": count} if done in _LABELS else {}
