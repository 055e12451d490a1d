"""Options and argument handling that commands share."""

import functools
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import click

from memfw_pl.ledger.trust import LEVELS

as_json = click.option(
    "--json",
    "-j",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _option, given: context.meta.update(as_json=given),
    help="Print JSON.",
)
tenant = click.option("--tenant", help="The tenant, if not the default one.")
namespace = click.option("--namespace", "-n", default="", help="An end user, or an agent.")
namespaces = click.option(
    "--namespace",
    "-n",
    multiple=True,
    default=[""],
    callback=lambda _context, _option, names: names[0] if len(names) == 1 else names,
    help="An end user, or an agent. Repeat it to search several.",
)
where = click.option("--where", "-w", help='A condition, such as "metadata.priority > 9".')
TRUST = click.Choice(LEVELS, case_sensitive=False)
NEW_FILE = click.File("w", encoding="utf-8", lazy=True)

# "-hsWORDS" is text: as flags it would print the help and exit 0, which callers take for a pass.
_OPTION = re.compile(r"--|--[a-z][\w-]*(=.*)?|-(?![hjq]*h\S)[A-Za-z]\S*|-\d+", re.DOTALL)

LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(\[[0-9A-Fa-f:.]+\]|[\w.-]*):)?(\d{1,5})", re.ASCII)


Command = Callable[..., None]


def opening(connect: Callable[..., AbstractContextManager[object]]) -> Callable[[Command], Command]:
    """Adds --tenant and --json. The command's first argument is that tenant, open."""

    def decorate(command: Command) -> Command:
        @tenant
        @as_json
        @functools.wraps(command)
        def opened(**given: Any) -> None:
            with connect(tenant=given.pop("tenant")) as client:
                command(client, **given)

        return opened

    return decorate


def address(_: click.Context, __: click.Parameter, given: str | None) -> tuple[str, int] | None:
    if given is None:
        return None
    if not (parts := _ADDRESS.fullmatch(given)) or int(parts[2]) > 65535:
        raise click.BadParameter(f"expected PORT or HOST:PORT, such as {LOOPBACK}:8765")
    return parts[1] or LOOPBACK, int(parts[2])


class TextCommand(click.Command):
    """Takes text that starts with a dash, such as a Markdown bullet, as text."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # No real argument can hold a NUL, so it is a safe mark to put before the dash.
        marked = ["\0" + a if a.startswith("-") and not _OPTION.fullmatch(a) else a for a in args]
        rest = super().parse_args(ctx, marked)
        for name, value in ctx.params.items():
            if isinstance(value, str):
                ctx.params[name] = value.removeprefix("\0")
            elif isinstance(value, tuple):
                ctx.params[name] = tuple(each.removeprefix("\0") for each in value)
        return rest
