"""An auditor's commands."""

import sys
from pathlib import Path
from typing import TextIO

import click

from memfw._core.account.paths import replacing
from memfw._core.client import Client
from memfw.cli import options
from memfw.cli.output import FOUND, emit, plain, say
from memfw.connecting import open_any
from memfw.results import Report
from memfw_pl.ledger.checkpoint import MAX_NOTE
from memfw_pl.ledger.violation import ADVICE, MENDABLE


@click.command(context_settings={"allow_extra_args": True})
@click.option(
    "--checkpoint",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="Check against this earlier checkpoint, in place of the kept one.",
)
@options.tenant
@options.as_json
def verify(checkpoint: TextIO | None, tenant: str | None) -> None:
    """Check every entry and memory against the root key. Exits 1 if anything fails."""
    if click.get_current_context().args:
        raise click.UsageError("this checks the store: for an export, run memfw-verify")
    with open_any(tenant) as client:
        report = client.verify(checkpoint.read(MAX_NOTE + 1) if checkpoint else None)
    emit(report)
    show(report)
    if any(problem.reason in MENDABLE for problem in report.problems):
        say(f"{ADVICE.capitalize()}.")
    sys.exit(0 if report.ok else FOUND)


def show(report: Report) -> None:
    if report.ok:
        say(f"✓ verified {report.entries:,} entries and {report.memories:,} memories")
        for index in report.restores:
            say(f"  The owner recorded a restore at entry {index}.")
    else:
        say(f"✗ verification failed: {report.reason}")
        for problem in report.problems:
            places = {"entry": problem.index, "memory": problem.memory}
            where = "".join(f" {name} {at}:" for name, at in places.items() if at is not None)
            say(f" {where} {plain(problem.detail)} ({problem.reason})")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@options.opening(open_any)
def export(client: Client, file: Path) -> None:
    """Write the ledger and its content to FILE, for memfw-verify. "-" is standard output."""
    lines = (f"{line}\n".encode() for line in client.export())
    if str(file) == "-":
        sys.stdout.buffer.writelines(lines)
        return
    is_stream = file.exists() and not file.is_file()
    with file.open("wb") if is_stream else replacing(file.resolve()) as output:
        output.writelines(lines)
    emit({"file": file, "tenant": client.tenant, "root_key": client.root_key})
    say(f"Exported tenant {client.tenant} to {plain(file)}")


@click.command()
@options.tenant
def checkpoint(tenant: str | None) -> None:
    """Print the newest signed checkpoint. Keep it elsewhere to expose a rollback."""
    with open_any(tenant) as client:
        sys.stdout.buffer.write(client.checkpoint().encode())
