"""Settings, and the signed policy that follows them."""

import json
import os
from pathlib import Path

import click

from memfw._core.account import settings
from memfw._core.account.paths import home, locked, private_folder
from memfw.cli import options
from memfw.cli.output import emit, plain, progress, say, wants_json
from memfw.errors import InvalidInput


def mention_stray_file() -> None:
    if os.access(settings.FILE, os.F_OK) and Path.cwd() != home():
        adopt = f"memfw config import {settings.FILE}"
        click.echo(f"Note: ./{settings.FILE} is not obeyed. To adopt it, run: {adopt}", err=True)


@click.group()
def config() -> None:
    """Settings, kept under MEMFW_HOME."""


@config.command()
@options.as_json
def show() -> None:
    """Print the settings."""
    mention_stray_file()
    click.echo(json.dumps(settings.load(), indent=None if wants_json() else 2))


@config.command("set")
@click.argument("key")
@click.argument("value")
@options.tenant
def set_value(key: str, value: str, tenant: str | None) -> None:
    """Set KEY, such as detection.sensitivity or trust.NAME, here and in the signed policy."""
    mention_stray_file()
    try:
        kept = settings.put(settings.defaults(), key, value)
    except InvalidInput as invalid:
        click.echo(f"✗ {plain(invalid)}")
        raise click.exceptions.Exit(1) from None
    _apply({key: kept}, tenant)
    _confirm(key, kept)


@config.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.tenant
def import_file(file: Path, tenant: str | None) -> None:
    """Adopt the settings in a memfw.config.json."""
    changes = settings.read(file)
    _apply(changes, tenant)
    # Each is shown, since the file may be a stranger's and can name where text is sent.
    for key, kept in changes.items():
        _confirm(key, kept)
    click.echo(f"Adopted: {len(changes)}")


@click.command()
@click.option("--judge", multiple=True, metavar="LOGIN", help="Let only these logins say SAFE.")
@click.option("--no-judges", is_flag=True, help="Let no login say SAFE.")
@options.tenant
@options.as_json
def policy(judge: tuple[str, ...], no_judges: bool, tenant: str | None) -> None:
    """Print the signed policy that Postgres enforces. The options need the owner."""
    from memfw.connecting import connect_owner, open_any

    if judge or no_judges:
        with connect_owner(tenant=tenant) as owner:
            owner.set_judges(() if no_judges else judge)
    with open_any(tenant) as client:
        rules = client.policy()
    emit(rules)
    for name, value in rules.items():
        say(f"{name}: {json.dumps(value)}")


@click.command()
@click.option(
    "--model",
    help="default, multilingual or e5; a folder or Hugging Face repository; a name at --url.",
)
@click.option("--url", default="", help="An OpenAI-compatible endpoint, to be sent every text.")
@click.option("--file", default=settings.ONNX_FILE, show_default=True, help="The ONNX file.")
@click.option("--pooling", type=click.Choice(settings.POOLINGS), default="mean", show_default=True)
@click.option("--query-prefix", "queryPrefix", default="", help="Text to put before each query.")
@click.option("--passage-prefix", "passagePrefix", default="", help="And before each memory.")
@options.tenant
@options.as_json
def reembed(model: str | None, tenant: str | None, **named: str) -> None:
    """Change the model that recall uses, and embed every memory with it. It needs the owner.

    With no --model, it takes the one in the settings, and carries on where it was stopped.
    """
    from memfw.connecting import connect_owner
    from memfw.models import embedders

    chosen = settings.load()
    if model:
        named = embedders.resolved(named | {"model": model})
        for name, value in named.items():
            settings.put(chosen, f"embedder.{name}", value)
    elif not named.items() <= settings.defaults()["embedder"].items():
        raise click.UsageError("--url, --file, --pooling and the prefixes need a --model")
    new = embedders.configured(chosen)
    embedders.describe(new)  # so that a model that does not work changes nothing
    with connect_owner(tenant=tenant, embedder=new) as owner, progress("Embedding") as show:
        if model:
            _apply({f"embedder.{name}": value for name, value in named.items()}, None)
        total = owner.status()["memories"]
        left = owner.reembed(lambda left: show(total - left, total))
    emit({"embedder": new.model, "outdated": left})
    if left:
        say(f"{left:,} memories wait for a housekeeper that has the model {plain(new.model)}.")
    else:
        say(f"✓ Every memory is embedded with {plain(new.model)}")


def _confirm(key: str, kept: object) -> None:
    click.echo(f"✓ Set {plain(key)} = {plain(kept if isinstance(kept, str) else json.dumps(kept))}")


def _apply(changes: dict[str, object], tenant: str | None) -> None:
    """A named tenant's policy changes alone; otherwise this home's settings change with it."""
    enforced = {key: value for key, value in changes.items() if settings.is_enforced(key)}
    if tenant and enforced != changes:
        raise InvalidInput("a tenant has only sensitivity, trust, verified and baseline")
    with locked(private_folder(home()) / ".settings.lock"):
        chosen = settings.load()
        for key, value in changes.items():
            settings.put(chosen, key, value)
        if enforced:
            _sign(enforced, tenant)
        if not tenant:
            settings.save(chosen)


def _sign(changes: dict[str, object], tenant: str | None) -> None:
    from memfw.connecting import connect_owner
    from memfw.tenancy.discovery import Profile, store_exists

    if not tenant and not store_exists():
        return  # it will start with these settings
    if tenant or "owner" in Profile().files:
        with connect_owner(tenant=tenant) as owner:
            owner.configure(changes)
    else:
        click.echo("Note: this changes scan alone. The store's policy is its owner's.", err=True)
