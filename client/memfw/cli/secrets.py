"""Lists the memories that hold a credential, and never the credential."""

from itertools import islice

import click

from memfw.cli import options
from memfw.cli.output import emit, say, table
from memfw.connecting import connect_reviewer
from memfw.reviewer import Reviewer


@click.command()
@click.option("--source", "-s", help="Only this source's.")
@click.option("--namespace", "-n", help="Only this namespace's.")
@click.option("--limit", "-l", type=click.IntRange(1), help="At most so many. By default, all.")
@click.option("--offset", type=click.IntRange(0), default=0, help="Skip so many first.")
@options.opening(connect_reviewer)
def secrets(
    reviewer: Reviewer, source: str | None, namespace: str | None, limit: int | None, offset: int
) -> None:
    """List the memories that hold a key, password or card number, oldest first."""
    found = [*islice(reviewer.secrets(source, namespace), offset, limit and offset + limit)]
    emit(found)
    if found:
        table(("ID", "Status", "Holds"), ((f.id, f.status, ", ".join(f.kinds)) for f in found))
    else:
        say("No more memories hold a secret." if offset else "No secret was found.")
