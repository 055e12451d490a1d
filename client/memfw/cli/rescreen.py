"""Screens stored memories again, after a preview."""

from collections import Counter

import click

from memfw.cli import options
from memfw.cli.output import emit, progress, say, table
from memfw.connecting import connect_reviewer
from memfw.reviewer import Reviewer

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
@options.opening(connect_reviewer)
def rescreen(reviewer: Reviewer, source: str | None, namespace: str | None, yes: bool) -> None:
    """Preview what today's screen would hold, mark or release.

    Decisions of reviewers, bad verdicts, clusters and holds stand.
    """
    total = None if (source, namespace) != (None, None) else reviewer.status()["memories"]
    with progress("Screening") as show:
        result = reviewer.rescreen(source, namespace, yes, lambda done: show(done, total or done))
    emit(result)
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
    say(f"Screened: {result.screened:,}")
    derived = Counter(each.effect for each in result.changes if not each.screen)
    for effect, title in _TITLES.items():
        following = f" ({derived[effect]:,} derived from the others)" if derived[effect] else ""
        say(f"{title}: {result.counts[effect]:,}{following}")
    if not result.changes:
        say("Every finding stands.")
    else:
        say("✓ Applied" if result.applied else "Nothing has changed. To go ahead, add --yes.")
