"""A DBA's commands: tenants, and the embedded server."""

import shlex
from pathlib import Path

import click
from psycopg.conninfo import make_conninfo

from memfw._core.account.credentials import PRINCIPALS
from memfw._core.postgres.dsn import as_url, parse_dsn
from memfw.cli import options
from memfw.cli.output import emit, plain, say
from memfw.embedded.home import Home
from memfw.tenancy.discovery import Profile, add_eraser, create_tenant, restore_logins


@click.group("tenant")
def tenants() -> None:
    """Tenants: each has its own keys, logins and log."""


@tenants.command()
@click.argument("name")
@click.option("--dsn", help="A superuser's DSN. By default MEMFW_DSN, or the embedded server.")
@click.option("--out", type=click.Path(path_type=Path), help="A new folder for the credentials.")
@click.option(
    "--ceiling",
    type=options.TRUST,
    default="user",
    show_default=True,
    help="The most trust that the application may claim.",
)
@options.as_json
def create(name: str, dsn: str | None, out: Path | None, ceiling: str) -> None:
    """Create a tenant, and write a credentials file for each of its principals."""
    profile = Profile(credentials=create_tenant(name, dsn, out, ceiling))
    paths = {who: file.path for who, file in profile.files.items()}
    root_key = profile.first("owner").root_key
    emit({"tenant": name, "root_key": root_key, "credentials": paths})
    say(f"Created tenant {name} with root public key {root_key}")
    for who, path in paths.items():
        say(f"  {who:<12}{plain(path)}")
    if not profile.first("owner").embedded:
        keeper, app = (plain(shlex.quote(str(paths[who]))) for who in ("housekeeper", "app"))
        say(f"Next, run the service: memfw housekeeper {keeper}")
        say(f"Give the application only its own file: MEMFW_CREDENTIALS={app}")


@tenants.command()
@click.argument("name")
@click.option("--dsn", help="A superuser's DSN. By default MEMFW_DSN, or the embedded server.")
def logins(name: str, dsn: str | None) -> None:
    """Make a tenant's logins again from its credentials, since a database dump has no roles.

    MEMFW_CREDENTIALS names their folder, unless it is under MEMFW_HOME.
    """
    click.echo(f"Made {restore_logins(name, dsn)} logins.")


@tenants.command()
@click.argument("name")
@click.option("--dsn", help="A superuser's DSN. By default MEMFW_DSN, or the embedded server.")
@click.option("--out", type=click.Path(path_type=Path), help="A new file for the credentials.")
def eraser(name: str, dsn: str | None, out: Path | None) -> None:
    """Make a login that can only erase, and its credentials. The owner then grants its key."""
    click.echo(f"Wrote {plain(add_eraser(name, dsn, out))}")
    click.echo("Next, as the owner: memfw key rotate eraser")


@click.group()
def db() -> None:
    """The embedded server. Other commands start it when they need it."""


@db.command()
def start() -> None:
    """Start the server, fetching and creating it on first use."""
    home = Home()
    home.start()
    click.echo(f"The server in {plain(home.cluster.folder)} is running.")


@db.command()
def stop() -> None:
    """Stop the server."""
    click.echo("Stopped the server." if Home().cluster.stop() else "The server was not running.")


@db.command("dsn")
@click.option("--role", type=click.Choice([*PRINCIPALS, "admin"]), default="app", show_default=True)
@click.option(
    "--url/--keywords", default=True, help="A URL, the default, or libpq's host=... form."
)
@options.tenant
def print_dsn(role: str, url: bool, tenant: str | None) -> None:
    """Print a DSN for psql or a driver. `admin` is the embedded server's superuser."""
    profile = Profile(tenant=tenant)
    if role != "admin":
        if profile.first(role).embedded:
            profile.open(profile.first(role), pool_size=1).close()  # upgrades it for psql too
        dsn = profile.dsn(profile.first(role))()
    elif profile.first(*PRINCIPALS).embedded:
        dsn = Home().admin_dsn()
    else:
        raise click.UsageError("only the embedded server has an admin DSN here")
    click.echo(as_url(dsn) if url else make_conninfo("", **parse_dsn(dsn)))
