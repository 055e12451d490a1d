"""The owner's commands."""

import click

from memfw._core.account.credentials import PRINCIPALS, Signer
from memfw.cli import options
from memfw.cli.output import emit
from memfw.connecting import connect_owner, open_any
from memfw.errors import InvalidInput
from memfw.owner import HOLDERS
from memfw.tenancy.discovery import Profile

_ROLE = click.Choice(list(HOLDERS))
_public = click.option(
    "--public", metavar="KEY", help="A key from `memfw key new`, made elsewhere."
)


@click.group()
def key() -> None:
    """The tenant's signing keys."""


@key.command("public")
@options.tenant
def print_public(tenant: str | None) -> None:
    """Print the first root public key, which memfw-verify takes as --key."""
    click.echo(Profile(tenant=tenant).first(*PRINCIPALS).root_key)


@key.command("list")
@options.tenant
@options.as_json
def list_keys(tenant: str | None, as_json: bool) -> None:
    """List every key that the tenant has had."""
    with open_any(tenant) as client:
        keys = client.list_keys()
    if as_json:
        emit([each._asdict() for each in keys])
        return
    for each in keys:
        state = "in force" if each.ended is None else f"ended at entry {each.ended}"
        click.echo(f"{each.role:<12}{each.epoch:>3}  {each.public}  {state}")


@key.command()
@click.argument("role", type=_ROLE)
@options.tenant
def new(role: str, tenant: str | None) -> None:
    """Add a private key to its holder's file, and print the public half for the owner."""
    Profile(tenant=tenant).first(HOLDERS[role]).add_key(signer := Signer())
    click.echo(signer.public)


@key.command()
@click.argument("role", type=_ROLE, default="housekeeper")
@_public
@options.tenant
@options.as_json
def rotate(role: str, public: str | None, tenant: str | None, as_json: bool) -> None:
    """Grant a new key. It ends the last one, but receipt and eraser keys last until revoked."""
    with connect_owner(tenant=tenant) as owner:
        granted = owner.rotate(role, public)
    if as_json:
        emit(granted._asdict())
    else:
        click.echo(f"Granted {role} key {granted.epoch}: {granted.public}")


@key.command()
@click.argument("role", type=click.Choice(["housekeeper", "receipt", "eraser"]))
@click.argument("epoch", type=click.IntRange(1, 2**31))
@options.tenant
@options.as_json
def revoke(role: str, epoch: int, tenant: str | None, as_json: bool) -> None:
    """End the key that `memfw key list` shows as ROLE and EPOCH. Earlier history stays valid."""
    with connect_owner(tenant=tenant) as owner:
        owner.revoke(role, epoch)
        left = [each for each in owner.list_keys() if each.role == role and each.ended is None]
    if as_json:
        emit({"role": role, "epoch": epoch, "in_force": [each.epoch for each in left]})
        return
    click.echo(f"Revoked {role} key {epoch}.")
    if not left and role != "eraser":
        click.echo(f"No {role} key is in force now: run `memfw key rotate {role}`.")


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--namespace", "-n", help="Erase every memory of this namespace.")
@click.option("--recursive", is_flag=True, help="Also the namespaces beneath it, after . / or :")
@click.option(
    "--cascade/--no-cascade",
    default=None,
    help="Erase, or keep, earlier values under their keys and memories derived from them.",
)
@click.option("--all", "whole", is_flag=True, help="Erase every memory of the tenant.")
@click.option("--yes", is_flag=True, help="Confirm. It cannot be undone.")
@options.tenant
@options.as_json
def erase(
    ids: tuple[str, ...],
    namespace: str | None,
    recursive: bool,
    cascade: bool | None,
    whole: bool,
    yes: bool,
    tenant: str | None,
    as_json: bool,
) -> None:
    """Remove memories' content for good. A signed entry stays, and backups are not touched."""
    if bool(ids) + (namespace is not None) + whole != 1:
        raise click.UsageError("give either ids or --namespace, or --all")
    if recursive and namespace is None:
        raise click.UsageError("--recursive goes with --namespace")
    with connect_owner(tenant=tenant) as owner:
        if whole and not yes:
            told = f"all {_memories(len(owner.erasable()))} of tenant {owner.tenant}"
            raise InvalidInput(f"this cannot be undone: add --yes to erase {told}")
        if not yes:
            named = set(ids if namespace is None else owner.members(namespace, recursive))
            count = len(named) + (len(owner.remnants(named)) if cascade else 0)
            raise InvalidInput(f"this cannot be undone: add --yes to erase {_memories(count)}")
        if whole:
            erased = owner.erase_tenant()
        elif namespace is None:
            erased = owner.erase(ids, cascade)
        else:
            erased = owner.erase_namespace(namespace, recursive, cascade)
    if as_json:
        emit({"erased": erased})
    else:
        click.echo(f"Erased {_memories(erased)}.")


@click.command()
@click.option("--reason", required=True, help="Why the database was restored; kept in the ledger.")
@_public
@options.tenant
@options.as_json
def restore(reason: str, public: str | None, tenant: str | None, as_json: bool) -> None:
    """Record that the database was restored to an earlier point, and carry on from there."""
    with connect_owner(tenant=tenant) as owner:
        size = owner.restore(reason, public)
    if as_json:
        emit({"index": size})
        return
    click.echo(f"Recorded the restore as entry {size}.")
    click.echo("Repeat any erasure, revocation or review that was made after the restore point.")


def _memories(count: int) -> str:
    return f"{count:,} {'memory' if count == 1 else 'memories'}"
