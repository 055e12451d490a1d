"""`memfw install` and `memfw uninstall`, for OpenClaw."""

from pathlib import Path

import click

import memfw
from memfw.cli.output import plain
from memfw.openclaw.installation import Installation, Plan, carry_out

_workspace = click.option(
    "--openclaw-dir",
    "workspace",
    type=click.Path(path_type=Path),
    help="The workspace, if not OpenClaw's default one.",
)


@click.command()
@_workspace
@click.option("--skip-hook", is_flag=True, help="Leave out the hook and the plugin.")
@click.option("--skip-soul", is_flag=True, help="Leave SOUL.md as it is.")
def install(workspace: Path | None, skip_hook: bool, skip_soul: bool) -> None:
    """Screen the memory files of an OpenClaw agent."""
    plan = Installation(workspace).to_install(hook=not skip_hook, protocol=not skip_soul)
    if not skip_hook:
        # The plugin fails closed, so the store must work, with its downloads done, before it runs.
        memfw.connect().close()
    carry_out(plan)
    _report(plan, "Installed")
    if skip_hook:
        click.echo("Without the hook and the plugin, nothing is enforced.")
    elif plan:
        click.echo("If the gateway is running: openclaw gateway restart")


@click.command()
@_workspace
def uninstall(workspace: Path | None) -> None:
    """Undo `memfw install`. Memory files and the store stay."""
    plan = Installation(workspace).uninstall()
    _report(plan, "Uninstalled")
    if plan:
        click.echo("If the gateway is running: openclaw gateway restart")


def _report(plan: Plan, done: str) -> None:
    for file, text in plan.items():
        click.echo(f"{'Removed' if text is None else 'Wrote'} {plain(file)}")
    click.secho(f"✓ {done}" if plan else "✓ Nothing to change", fg="green")
