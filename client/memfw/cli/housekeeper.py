"""The commands that take the housekeeper's credentials."""

import functools
import logging
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import click

from memfw._core.client import Client
from memfw._core.postgres.database import Database
from memfw.cli import options
from memfw.cli.auditor import show
from memfw.cli.output import FOUND, emit, say
from memfw.connecting import open_housekeeper
from memfw.embedded.home import Home
from memfw.housekeeper.keeper import Housekeeper
from memfw.housekeeper.metrics import exposed
from memfw.housekeeper.repair import repair
from memfw.housekeeper.service import Opener, Service
from memfw.tenancy.discovery import Profile


@click.command()
@click.argument("credentials", nargs=-1, type=Path)
@click.option("--login", metavar="DSN", help="One login that serves all these tenants.")
@click.option(
    "--connections",
    type=click.IntRange(1),
    default=32,
    show_default=True,
    metavar="N",
    help="Without --login, the most tenants to stay connected for.",
)
@click.option("--once", is_flag=True, help="Settle what is waiting, then exit.")
@click.option(
    "--metrics",
    metavar="[HOST:]PORT",
    callback=options.address,
    help="Serve Prometheus metrics at /metrics, and a health check at /health.",
)
@options.tenant
def housekeeper(
    credentials: tuple[Path | None, ...],
    login: str | None,
    connections: int,
    once: bool,
    metrics: tuple[str, int] | None,
    tenant: str | None,
) -> None:
    """Settle requests: embed, screen and sign them. Several may run at once.

    It serves the tenants of the CREDENTIALS files, or else every tenant under MEMFW_HOME.
    """
    if once and metrics:
        raise click.UsageError("--metrics needs a running service: leave out --once")
    chosen = tenant or any(map(os.environ.get, ("MEMFW_CREDENTIALS", "MEMFW_TENANT")))
    if credentials or chosen or not _under_home():
        profiles = [Profile(None, tenant, path) for path in credentials] or [Profile(tenant=tenant)]
        credentials = tuple(profile.first("housekeeper").path for profile in profiles)
    shared = functools.cache(lambda: Database(lambda: str(login), size=2))

    def open_one(path: Path | None) -> Housekeeper:
        return open_housekeeper(Profile(credentials=path), shared() if login else None)

    def tenants() -> Iterator[tuple[str, Opener]]:
        for path in credentials or _under_home():
            yield str(path or "MEMFW_CREDENTIALS"), functools.partial(open_one, path)

    if once:
        click.echo(f"Settled {sum(_drain(opener) for _, opener in tenants()):,} requests.")
        return
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("memfw").setLevel(logging.INFO)
    logging.getLogger("psycopg").setLevel(logging.ERROR)
    if not login and (count := len(credentials or _under_home())) > connections:
        advice = "%d tenants take turns at %d connections: --login serves them faster"
        logging.getLogger("memfw").warning(advice, count, connections)
    service = Service(tenants, None if login else connections)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: service.stopping.set())
    with ExitStack() as serving:
        if metrics:
            port = serving.enter_context(exposed(*metrics, service.metrics, service.ailment))
            logging.getLogger("memfw").info("metrics at http://%s:%d/metrics", metrics[0], port)
        service.run()


@click.command("repair")
@options.tenant
@options.as_json
def repair_store(tenant: str | None) -> None:
    """Rebuild all that is derived from the ledger. Exits 1 if signed content is altered or lost.

    It changes nothing unless the log verifies against the root key and the kept checkpoint.
    """
    profile = Profile(tenant=tenant)
    credentials = profile.first("housekeeper")
    with Client(database := profile.open(credentials, 2), credentials, None, 0) as client:
        mended, report = repair(database, credentials), client.verify()
    emit(vars(report) | {"mended": mended})
    places = Counter(each["place"] for each in mended)
    told = (f"Mended {place}: {count:,}" for place, count in places.items())
    say("\n".join(told) or "Nothing was mended.")
    show(report)
    sys.exit(0 if report.ok else FOUND)


def _under_home() -> list[Path]:
    return sorted(Home().tenants.glob("[!.]*/housekeeper.json"))


def _drain(opener: Opener) -> int:
    with closing(opener()) as keeper:
        settled = keeper.catch_up()
        keeper.resume()
        keeper.finish_comparing()
        return settled.count
