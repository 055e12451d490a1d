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
        ids = self.reviewer.flagged(
            None if decision == "all" else decision,
            source,
            namespace,
            limit=PAGE + 1,
            offset=(page - 1) * PAGE,
            cluster=filters.get("cluster"),
        )
        if not ids and page > 1:  # its last cases were just decided
            earlier: dict[str, Any] = filters | _done() | {"page": None}
            return redirect(url_for("queue", **earlier))
        cases = self.reviewer.examine(ids[:PAGE])
        return render_template(
            "queue.html",
            cases=cases,
            spans={case.id: spans.find(case) for case in cases if isinstance(case, Case)},
            clusters=self._clusters(cases),
            counts=self.reviewer.status()["quarantine"],
            filters=filters,
            decision=decision,
            page=page,
            more=len(ids) > PAGE,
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
        members = self.reviewer.flagged(limit=PAGE + 1, cluster=id)
        return render_template(
            "memory.html",
            case=case,
            spans=spans.find(case, patient="read" in request.args),
            cluster=self.reviewer.examine(member for member in members if member != id),
            plot=plot(case.history),
            **_done(),
        )

    def decide(self) -> Response:
        ids, done = list(dict.fromkeys(request.form.getlist("id"))), request.form.get("decision")
        if done not in _LABELS:
            raise InvalidInput("choose Approve or Reject")
        if not ids:
            raise InvalidInput("select at least one memory")
        note = request.form.get("reason", "").strip()
        self.reviewer.label_many(ids, _LABELS[done], validation.string("note", note) or None)
        told: dict[str, Any] = {"done": done, "count": len(ids)}
        if "stay" in request.args:
            return redirect(url_for("memory", id=self.reviewer.resolve(ids[0]), **told), 303)
        place = request.args.get("place", type=int)
        told |= _filters() | {"_anchor": place and f"case-{place}"}
        return redirect(url_for("queue", **told), 303)

    def verification(self) -> str:
        return render_template("verification.html", report=self.reviewer.verify())

    def _clusters(self, cases: Sequence[Case | Altered]) -> dict[UUID, list[Case | Altered]]:
        """For each case, the others that this page's `classify` entries tie to it."""
        tied: dict[UUID, set[UUID]] = {}
        for event in (e for case in cases if isinstance(case, Case) for e in case.history):
            if event.kind == "classify":
                named = set(map(UUID, event.detail["signals"].get("members", ())))
                merged = named.union(*(tied.get(member, ()) for member in named))
                tied |= dict.fromkeys(merged, merged)
        absent = tied.keys() - {case.id for case in cases}
        known = [*cases, *self.reviewer.examine(sorted(absent))]
        return {
            id: [each for each in known if each.id in members and each.id != id]
            for id, members in tied.items()
        }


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
