"""Screens stored memories again, after a preview."""

from collections import Counter

import click

from memfw.cli import options
from memfw.cli.output import emit, progress, table
from memfw.connecting import connect_reviewer
from memfw.reviewer import Rescreening

_TITLES = {
    "hold": "Held in quarantine",
    "mark": "Marked as borderline",
    "release": "Released from quarantine",
    "clear": "No longer marked",
    "none": "New finding, same label",
}


@click.command()
@click.option("--source", help="Only this source's.")
@click.option("--namespace", "-n", help="Only this namespace's.")
@click.option("--yes", "-y", is_flag=True, help="Apply the changes.")
@options.tenant
@options.as_json
def rescreen(
    source: str | None, namespace: str | None, yes: bool, tenant: str | None, as_json: bool
) -> None:
    """Preview what today's screen would hold, mark or release.

    Decisions of reviewers, bad verdicts, clusters and holds stand.
    """
    with connect_reviewer(tenant=tenant) as reviewer, progress("Screening") as show:
        total = None if (source, namespace) != (None, None) else reviewer.status()["memories"]
        result = reviewer.rescreen(source, namespace, yes, lambda done: show(done, total or done))
    if as_json:
        emit(result)
    else:
        _report(result)


def _report(result: Rescreening) -> None:
    if result.changes:
        rows = (
            (
                str(each.id)[:8],
                each.effect,
                "screen" if each.screen else "parent",
                each.source,
                each.excerpt,
            )
            for each in sorted(result.changes, key=lambda each: list(_TITLES).index(each.effect))
        )
        table(("ID", "Effect", "Cause", "Source", "Content"), rows)
    click.echo(f"Screened: {result.screened:,}")
    derived = Counter(each.effect for each in result.changes if not each.screen)
    for effect, title in _TITLES.items():
        following = f" ({derived[effect]:,} derived from the others)" if derived[effect] else ""
        click.echo(f"{title}: {result.counts[effect]:,}{following}")
    if not result.changes:
        click.echo("Every finding stands.")
    else:
        click.echo(
            "✓ Applied" if result.applied else "Nothing has changed. To go ahead, add --yes."
        )
