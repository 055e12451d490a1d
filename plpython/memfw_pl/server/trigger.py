"""The single write path: every row of the ledger and of live state gets in through `append`."""

import functools
import json
import re

from memfw_pl.ledger import admission, merkle, records, trust
from memfw_pl.ledger.containment import is_held
from memfw_pl.ledger.content import fingerprint
from memfw_pl.ledger.encoding import (
    Check,
    Json,
    fits,
    list_of,
    of_type,
    opens,
    same,
)
from memfw_pl.ledger.entry import FORMAT, Entry, Heads, parse_head
from memfw_pl.ledger.labels import QUARANTINED, label_of
from memfw_pl.ledger.provenance import HeadsOf, status_of
from memfw_pl.ledger.violation import Violation, require
from memfw_pl.search.wording import opening_key
from memfw_pl.server import heads, index, reads
from memfw_pl.server.log import Log
from memfw_pl.server.spi import Query, Row, halfvec

_AUTHORISE = Query("SELECT memfw._tenant($1, '{housekeeper}')", "text")
_TAKE_REQUEST = Query("SELECT * FROM memfw._take_request($1, $2)", "text", "uuid")
_CONTENT = Query(
    "SELECT salt, text, source, namespace, key, derived_from, written FROM memfw.contents"
    " WHERE tenant = $1 AND memory = $2",
    *("text", "uuid"),
)
_ADD_ENTRY = Query(
    "SELECT memfw._add_entry($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
    *("text", "int8", "uuid", "text", "text", "bytea", "bytea", "bytea", "jsonb", "text"),
)
_ADD_CONTENT = Query(
    "SELECT memfw._add_content($1, $2, $3, decode($4, 'hex'), $5, $6, $7, $8)",
    *("text", "uuid", "int8", "text", "bytea", "text", "jsonb", "text"),
)
_ADD_NOTE = Query(
    "INSERT INTO memfw.notes VALUES ($1, $2, $3, decode($4, 'hex'), $5)",
    *("text", "int8", "uuid", "text", "text"),
)
_SET_VECTORS = {
    name: Query(f"SELECT memfw._set_{name}($1, $2, $3, $4)", "text", "uuid", "text", "text[]")
    for name in ("embedding", "exemplars")
}
_NOTIFY = Query("SELECT pg_notify(memfw._channel($1, 'quarantine'), $2)", "text", "text")
_ERASE = Query("SELECT memfw._erase($1, $2)", "text", "uuid")

# The housekeeper appends these on its own account. Every other kind answers a request.
_UNASKED = (
    "screen",
    "supersede",
    "reinstate",
    "reembed",
    "classify",
    "reclassify",
    "contain",
    "verdict",
)

# Only what the tables give back unchanged, or the memory could never verify again.
_HALVES = re.compile("(?:[0-9a-f]{4})+")
_VECTORS: dict[str, Check] = {
    "model": of_type(str),
    "vectors": lambda all_: (
        all_ and list_of(of_type(str))(all_) and all(map(_HALVES.fullmatch, all_))
    ),
}


def append(row: Row) -> None:
    # The tenant comes first, because any later error could reveal another tenant's rows.
    name = _AUTHORISE.value(row["tenant"])
    log = Log(name, whole=False)
    entry = parse_head(row["body"])
    require(entry.format == FORMAT, "malformed", f"a new entry must have format version {FORMAT}")
    heads_of = functools.cache(functools.partial(heads.heads_of, name))
    signed = {part: row[part] and row[part].hex() for part in ("signature", "transition")}
    successor_of = functools.partial(reads.successor, log)
    admission.admit(entry, signed, log.tenant, log.size, log.root, heads_of, successor_of)

    attached = json.loads(row["attachment"] or "{}")
    require(isinstance(attached, dict), "malformed", "the attachment is not an object")
    request = _take_request(log, row["request"], entry)
    before = heads_of(entry.memory) if entry.memory else Heads()
    after = before.after(entry) if entry.memory else before
    _ADD_ENTRY.rows(
        *(name, entry.index, entry.memory, entry.chain, row["body"]),
        *(row["signature"], row["transition"]),
        merkle.nodes_for(entry.index, entry.hash, log.nodes),
        json.dumps(records.live_state(after)) if entry.memory else None,
        index.standing_verdict(after),
    )
    _keep_note(name, entry, request.get("note"), attached.get("note_salt"))
    if entry.memory is None:
        return

    if entry.kind == "write":
        _keep_content(name, entry, request["body"], attached.get("salt"))
    if entry.kind in ("write", "reembed"):
        _keep_vectors(name, entry, "embedding", attached.get("embedding"))
        _require_embedder(attached["embedding"], log.tenant.rules["embedder"])
    elif entry.kind == "review":
        _keep_vectors(name, entry, "exemplars", attached.get("exemplars"))
    elif entry.kind == "supersede":
        _require_same_key(name, entry.memory, entry.detail["successor"])
    elif entry.kind in ("screen", "contain"):
        _require_hold(log, entry, heads_of)

    recallable = status_of(after) == "stored"
    if recallable != (status_of(before) == "stored"):
        content = _content(name, entry.memory)
        if recallable:
            index.add_words(name, entry.memory, content["namespace"], content["text"])
        else:
            index.remove_words(name, entry.memory, content["namespace"])
    if label_of(after) in QUARANTINED and label_of(before) not in QUARANTINED:
        _NOTIFY.rows(name, entry.memory)
    if entry.kind == "erase":
        _ERASE.rows(name, entry.memory)


def _take_request(log: Log, request_id: str | None, entry: Entry) -> Row:
    """Remove the request that `entry` answers, so that it is applied once."""
    if request_id is None:
        # The holds that follow a distrust name its reviewer.
        last = log.tenant.distrusts[-1:] if entry.kind == "contain" else ()
        named = [None, *(each.by for each in last if each.detail["distrusted"])]
        unasked = entry.kind in _UNASKED and entry.by in named
        require(unasked, "bad_transition", "the entry answers no request")
        return {}
    request = _TAKE_REQUEST.first(log.name, request_id) or {}
    asked = request.get("kind"), request.get("memory"), request.get("login")
    require(
        asked == (entry.kind, entry.memory, entry.by),
        "bad_transition",
        "no such request is waiting",
    )
    body = json.loads(request["body"])
    if entry.kind != "write":
        answered = {field: entry.detail.get(field) for field in body}
        require(same(answered, body), "bad_transition", "the entry is not what was asked")
    return request | {"body": body}


def _keep_note(name: str, entry: Entry, text: str | None, salt: object) -> None:
    committed = entry.fields["note"]
    holds = committed is None if text is None else opens(committed, "note", salt, text)
    require(holds, "note_mismatch", "the note is not the request's")
    if text is not None:
        _ADD_NOTE.rows(name, entry.index, entry.memory, salt, text)


def _keep_content(name: str, entry: Entry, content: Json, salt: object) -> None:
    require(
        opens(entry.detail["content"], "content", salt, content),
        "content_mismatch",
        "the commitment is not to the request's content",
    )
    require(
        entry.detail["derived_from"] == content["derived_from"]
        and trust.at_least(content["trust"], entry.detail["trust"]),
        "bad_transition",
        "the entry claims more trust than the request",
    )
    _ADD_CONTENT.rows(
        *(name, entry.memory, entry.index, salt),
        *(fingerprint(content), opening_key(content["text"]), json.dumps(content), index.version()),
    )


def _keep_vectors(name: str, entry: Entry, field: str, value: Json | None) -> None:
    salt = _content(name, entry.memory)["salt"].hex()
    records.check_vectors({field: value, "salt": salt}, field, entry.detail[field])
    storable = value is None or fits(value, _VECTORS)
    require(storable, "embedding_mismatch", "the vectors are not in the committed form")
    model, vectors = (value["model"], value["vectors"]) if value else (None, [])
    _SET_VECTORS[field].rows(name, entry.memory, model, list(map(halfvec, vectors)))


def _require_same_key(name: str, memory: str, successor: str) -> None:
    old, new = _content(name, memory), _content(name, successor)
    require(
        old["key"] is not None and (old["namespace"], old["key"]) == (new["namespace"], new["key"]),
        "bad_transition",
        "the successor is not under the same key",
    )
    require(new["written"] > old["written"], "bad_transition", "the successor is older")


def _require_embedder(embedding: Json, signed: Json) -> None:
    widths = {len(vector) // 4 for vector in embedding["vectors"]}
    as_signed = (embedding["model"], widths) == (signed["model"], {signed["width"]})
    require(as_signed, "embedding_mismatch", "the vectors are not of the policy's embedder")


def _require_hold(log: Log, entry: Entry, heads_of: HeadsOf) -> None:
    due = is_held(_content(log.name, entry.memory), log.distrusted(), heads_of)
    holds = entry.detail["held"] == due or (entry.kind == "screen" and not due)
    require(holds, "bad_transition", "the hold does not follow from the source and the parents")


def _content(name: str, memory: str | None) -> Row:
    content = _CONTENT.first(name, memory)
    if content is None:
        raise Violation("content_missing", f"the content of {memory} is gone")
    return content
