"""The entries that answer each kind of request."""

import json
import secrets
from collections.abc import Mapping, Sequence
from itertools import groupby

from memfw._core.postgres import queries
from memfw.housekeeper import consequences, laundering, rescreening
from memfw.housekeeper.scoring import RESCREENS, Measured, screen_of
from memfw.housekeeper.sequencer import NotReady, Request, Sequencer
from memfw_pl.ledger import policy, trust
from memfw_pl.ledger.consequences import has_cause
from memfw_pl.ledger.encoding import Json, commitment
from memfw_pl.ledger.labels import is_stricter_cluster, is_stricter_verdict
from memfw_pl.ledger.provenance import status_of
from memfw_pl.ledger.violation import require


def answer(log: Sequencer, requests: Sequence[Request], measured: Mapping[str, Measured]) -> None:
    for kind, grouped in groupby(requests, lambda request: request.kind):
        for request in (run := list(grouped)):
            if kind == "distrust":
                _distrust(log, request)
            elif request.memory is None:
                log.obey(request)
            elif kind == "write":
                _write(log, request, measured[request.id])
            elif kind == "erase" and not log.knows(request.memory):
                # A write that never settled has no entry, and its request is all there is.
                _dismiss(log, request.id, request.memory)
            elif kind in RESCREENS:
                _rescreen(log, request.memory, request, measured[request.id])
            elif _is_moot(log, request.memory, request):
                _dismiss(log, request.id)
            elif kind == "review":
                _review(log, request.memory, request, measured[request.id])
            else:
                log.append(kind, request.memory, request.body, request)
        consequences.settle(log)
        if kind in ("review", "distrust"):
            laundering.follow_decisions(log, run)


def needs(request: Request) -> list[str]:
    """The memories that its answer will build on, or must know to be new."""
    if request.kind == "write":
        return [
            request.id,
            *request.body["derived_from"],
            *filter(None, [request.body.get("replaces")]),
        ]
    return [request.memory] if request.memory else []


def _write(log: Sequencer, request: Request, measured: Measured) -> None:
    memory, content, salt = request.id, request.body, secrets.token_hex(32)
    if measured.vectors and measured.vectors["model"] != log.tenant.rules["embedder"]["model"]:
        raise NotReady("the tenant's embedder has just changed")
    if replaced := content.get("replaces"):
        consequences.settle(log)  # an earlier write of this batch may have superseded it
        current = status_of(log.heads(replaced)) == "stored"
        require(current, "outdated", f"memory {replaced} is no longer current")
    parents = [log.heads(parent) for parent in content["derived_from"]]
    inherited = (heads.provenance.state["trust"] for heads in parents if heads.provenance)
    level = trust.lowest([content["trust"], *inherited])
    write = {
        "content": commitment("content", salt, content),
        "embedding": commitment("embedding", salt, measured.vectors),
        "trust": level,
        "derived_from": content["derived_from"],
    } | ({"replaces": replaced} if replaced else {})
    log.append("write", memory, write, request, salt=salt, embedding=measured.vectors)
    screen = screen_of(measured, level, log.tenant.rules)
    held = has_cause(content["source"], parents, log.distrusts)
    log.append("screen", memory, screen | {"held": held})
    if measured.verdict and (measured.verdict != "safe" or screen["finding"] == policy.SUSPECT):
        log.append("verdict", memory, {"verdict": measured.verdict})
    log.load(measured.cluster)
    for member, detail in measured.cluster.items():
        if log.is_sound(member) and is_stricter_cluster(detail["finding"], log.heads(member)):
            log.append("classify", member, detail)


def _rescreen(log: Sequencer, memory: str, request: Request, measured: Measured) -> None:
    screen = rescreening.new_screen(log, memory, measured)
    if screen is None:
        _dismiss(log, request.id)
    elif request.kind == "preview":
        answer = [request.id, json.dumps(screen), log.tenant.name]
        log.connection.execute(queries.ANSWER_PREVIEW, answer)
    else:
        log.append("rescreen", memory, screen, request)


def _distrust(log: Sequencer, request: Request) -> None:
    # A repeated distrust holds again what was approved since the last.
    standing = log.distrusts.listed("prefix" in request.body)
    if request.body["distrusted"] or trust.source_name(request.note or "") in standing:
        log.obey(request)
    else:
        _dismiss(log, request.id)


def reembed(log: Sequencer, embeddings: Mapping[str, Json]) -> None:
    log.load(embeddings)
    for memory, vectors in embeddings.items():
        if log.is_sound(memory):
            salt = log.stored(memory)["salt"]
            detail = {"embedding": commitment("embedding", salt, vectors)}
            log.append("reembed", memory, detail, embedding=vectors)


def _review(log: Sequencer, memory: str, request: Request, measured: Measured) -> None:
    exemplars = measured.vectors and commitment(
        "embedding", log.stored(memory)["salt"], measured.vectors
    )
    detail = request.body | {"exemplars": exemplars}
    log.append("review", memory, detail, request, exemplars=measured.vectors)


def _is_moot(log: Sequencer, memory: str, request: Request) -> bool:
    """Whether the request asks for what is already so, or for what an earlier verdict rules out."""
    heads = log.heads(memory)
    if request.kind == "verdict" and heads.epistemic:
        return not is_stricter_verdict(request.body["verdict"], heads.epistemic.state)
    if request.kind == "retire" and status_of(heads) == "retired":
        return log.successor(memory) is None  # a superseded value could still come back
    return status_of(heads) == "erased" and request.kind in ("retire", "erase")


def _dismiss(log: Sequencer, *requests: str) -> None:
    log.connection.execute(queries.DISMISS, [list(requests), log.tenant.name])
