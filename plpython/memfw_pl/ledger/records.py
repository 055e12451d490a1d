"""A memory's stored rows, checked against the ledger.

A *record* is a `memory` line of an export. Reads add `heads`: the last entry of each chain,
after any others that the checkpoint does not cover.
"""

import json
from collections.abc import Iterable, Iterator

from memfw_pl.ledger.content import has_expired, is_offset, local_time
from memfw_pl.ledger.encoding import Json, opens, same
from memfw_pl.ledger.entry import Entry, Heads, parse_head
from memfw_pl.ledger.freshness import Latest
from memfw_pl.ledger.labels import QUARANTINED, held_passages, label_of
from memfw_pl.ledger.provenance import status_of
from memfw_pl.ledger.tenant import Tenant
from memfw_pl.ledger.trust import LEVELS
from memfw_pl.ledger.violation import Violation, require

SECRETS = ("salt", "content", "embedding", "exemplars")


def live_state(heads: Heads) -> Json | None:
    if heads.provenance is None:
        return None
    state = heads.provenance.state
    return {name: state[name] for name in ("trust", "weight", "sum", "life")} | {
        "label": label_of(heads)
    }


def is_unreadable(label: str | None) -> bool:
    """Whether text under this label is for reviewers alone."""
    return label is None or label in QUARANTINED


def status_now(content: Json, heads: Heads) -> str:
    """No entry marks an expiry, so the ledger still has such a memory as stored."""
    status = status_of(heads)
    return "expired" if status == "stored" and has_expired(content) else status


def may_be_outranked(content: Json, heads: Heads) -> bool:
    """Whether a more trusted value could be current under the same key."""
    trust = heads.provenance and heads.provenance.state["trust"]
    return status_of(heads) == "stored" and content["key"] is not None and trust != LEVELS[-1]


def check_content(record: Json, heads: Heads, partial: bool) -> Json | None:
    """Check the live state and the content. Returns the provenance state if content is there."""
    if heads.provenance is None:
        raise Violation("state_mismatch", "the ledger has no such memory")
    state = heads.provenance.state
    require(
        same(record["state"], live_state(heads)),
        "state_mismatch",
        "the live state is not the signed one",
    )
    if state["life"] == "erased":
        require(_is_bare(record), "not_erased", "an erased memory still has content")
        return None
    if record["withheld"]:
        allowed = partial and is_unreadable(label_of(heads))
        require(allowed, "content_missing", "the content was left out")
        require(_is_bare(record), "content_mismatch", "a withheld memory still has content")
        return None
    require(record["content"] is not None, "content_missing", "the content is gone, unerased")
    require(
        opens(state["content"], "content", record["salt"], record["content"]),
        "content_mismatch",
        "the content is not what was signed",
    )
    corrects = "replaces" in record["content"]
    require(corrects == ("line" in state), "content_mismatch", "only a correction replaces")
    is_zoned = "utc_offset" not in record["content"] or is_offset(record["content"]["utc_offset"])
    require(is_zoned, "content_mismatch", "the offset is not a number of minutes within a day")
    return state


def check_vectors(record: Json, name: str, committed: str | None) -> None:
    value = record[name]
    require(
        committed is None
        if value is None
        else opens(committed, "embedding", record["salt"], value),
        "embedding_mismatch",
        f"the stored {name} is not what was signed",
    )


def signed_heads(record: Json, tenant: Tenant) -> Heads:
    """The record's chain heads, once their signatures hold."""
    heads = Heads()
    for signed in record["heads"]:
        entry = parse_head(signed["body"])
        _require_own(record["id"], entry, signed, tenant)
        heads = heads.after(entry)
    return heads


def check_stored(record: Json, heads: Heads) -> None:
    """Check a record straight from the tables."""
    if state := check_content(record, heads, partial=False):
        check_vectors(record, "embedding", state["embedding"])


def check_evidence(record: Json, latest: Latest) -> Heads:
    """A client's own check of a record from Postgres. A pending write has no heads."""
    if "fault" in record:
        reason, detail = record["fault"]
        raise Violation(reason, f"memory {record['id']}: {detail}")
    heads = latest.heads(record["id"], record["heads"])
    if record["heads"] or record["content"]:
        check_content(record, heads, partial=True)
    return heads


def chains(memory: str, entries: Iterable[Json], tenant: Tenant) -> Iterator[Entry]:
    """A memory's entries, with both chains checked link by link."""
    heads = Heads()
    for signed in entries:
        entry = parse_head(signed["body"])
        _require_own(memory, entry, signed, tenant)
        entry.require_follows(heads.of(entry.chain))
        heads = heads.after(entry)
        require(heads.provenance, "broken_chain", "the write is missing")
        yield entry


def history(memory: str, entries: list[Json], tenant: Tenant) -> tuple[list[Json], Heads]:
    """A row for each checked entry, and the heads."""
    heads, rows = Heads(), []
    for entry, signed in zip(chains(memory, entries, tenant), entries, strict=True):
        heads = heads.after(entry)
        state = live_state(heads) or {}
        if (note := signed["note"]) is not None:
            holds = opens(entry.fields["note"], "note", signed["salt"], note)
            require(holds, "note_mismatch", "the note is not what was signed")
        told = {name: entry.fields[name] for name in ("index", "time", "chain", "kind", "by")}
        told["note"] = note
        rows.append(
            told
            | {"weight": state["weight"] / 1000, "label": state["label"], "detail": entry.detail}
        )
    return rows, heads


def summary(record: Json, heads: Heads) -> Json:
    """What a caller sees of a record. Where its content is withheld, `origin` stands in."""
    content = record["content"] or record.get("origin") or {}
    state = live_state(heads) or {"trust": content.get("trust"), "weight": 1000, "label": None}
    given = ("text", "source", "namespace", "session", "at", "key", "filed", "expires")
    if "utc_offset" in content:
        content = content | {"at" if content["at"] else "filed": local_time(content).isoformat()}
    return {name: content.get(name) for name in given} | {
        "id": record["id"],
        "metadata": json.loads(content.get("metadata", "null")),
        "derived_from": content.get("derived_from", []),
        "outranked_by": record.get("outranked_by"),
        "replaced_by": record.get("replaced_by"),
        "held_passages": held_passages(heads) if record["content"] else [],
        "trust": state["trust"],
        "status": status_now(content, heads),
        "label": state["label"],
        "weight": state["weight"] / 1000,
    }


def _is_bare(record: Json) -> bool:
    return all(record[name] is None for name in SECRETS)


def _require_own(memory: str, entry: Entry, signed: Json, tenant: Tenant) -> None:
    tenant.require_signed(entry, signed["signature"])
    require(entry.memory == memory, "broken_chain", "the entry is another memory's")
