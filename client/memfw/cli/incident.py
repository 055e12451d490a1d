"""What a memory has touched."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from uuid import UUID

import click

from memfw.cli import options
from memfw.cli.output import emit, plain, say, table, wants_json
from memfw.connecting import connect_reviewer
from memfw.reviewer import Altered, Case, Reviewer

Moved = dict[str, list[UUID]]


@click.command()
@click.argument("id")
@options.opening(connect_reviewer)
def lineage(reviewer: Reviewer, id: str) -> None:
    """Show what a memory was made from, and all that was made from it."""
    found = reviewer.lineage(id)
    emit(found)
    for name, ids in vars(found).items():
        say(f"{name.capitalize().replace('_', ' ')}: {len(ids):,}")
        if ids and not wants_json():
            table(("ID", "Source", "Status", "Content"), map(row_of, reviewer.examine(ids)))


@click.command()
@click.argument("id")
@options.opening(connect_reviewer)
def exposure(reviewer: Reviewer, id: str) -> None:
    """List the recorded recalls that returned a memory or its descendants, oldest first."""
    found = reviewer.exposure(id)
    emit(found)
    for each in found:
        who = f"login {each.login}, namespace '{each.namespace}', trace {each.trace or '-'}"
        say(f"{each.time:%Y-%m-%d %H:%M:%S}Z  {each.memory}  {plain(who)}")
    if not found:
        say("No recall of it is on record.")


def row_of(found: Case | Altered) -> tuple[object, ...]:
    if isinstance(found, Altered):
        return found.id, "-", "altered", found.reason
    return found.id, found.source or "-", found.status, found.text or "-"


@contextmanager
def watching(reviewer: Reviewer, ids: Iterable[UUID]) -> Iterator[Moved]:
    """After the block, the result has those of these memories that it held or released."""
    watched = [*dict.fromkeys(ids)]
    moved: Moved = {}
    before = set(reviewer.held(watched))
    yield moved
    after = set(reviewer.held(watched))
    moved["held"] = [id for id in watched if id in after and id not in before]
    moved["released"] = [id for id in watched if id in before and id not in after]


def tell(moved: Moved) -> None:
    for effect, ids in moved.items():
        if ids:
            say(f"Descendants {effect}: {len(ids):,}")
            say("\n".join(f"  {id}" for id in ids))
