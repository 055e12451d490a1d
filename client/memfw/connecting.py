"""Opens each principal's object, with a housekeeper in this process if its key is here."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

from memfw._core.account import settings
from memfw._core.account.credentials import Credentials
from memfw._core.client import Client, logger
from memfw._core.embedding import Embedder, require_signed
from memfw._core.housekeeping import LocalHousekeeper
from memfw._core.postgres import queries
from memfw._core.postgres.database import Database
from memfw.errors import InvalidInput, Tampered
from memfw.housekeeper.keeper import Housekeeper
from memfw.housekeeper.webhook import Webhook
from memfw.models.embedders import describe
from memfw.owner import Owner
from memfw.results import Memory
from memfw.reviewer import Reviewer
from memfw.screening import judge
from memfw.store import Store
from memfw.tenancy.discovery import Place, Profile

S = TypeVar("S", bound=Client)

TIMEOUT = 10.0
REVIEWERS = ["reviewer", "owner"]
ANYONE = [*REVIEWERS, "housekeeper", "app", "eraser"]  # first those whose export is complete


def connect(
    dsn: str | None = None,
    *,
    tenant: str | None = None,
    credentials: Place | None = None,
    timeout: float = TIMEOUT,
    pool_size: int = 8,
    embedder: Embedder | None = None,
    on_quarantine: Callable[[Memory], object] | None = None,
) -> Store:
    """Open a tenant's memory as its application.

    With no DSN or credentials, here or in the environment, that is the embedded store.
    `timeout` is how many seconds a write waits for a housekeeper service that does not answer.
    `on_quarantine` is called with each of this store's writes that comes back quarantined.
    """
    if not isinstance(timeout, int | float) or not timeout >= 0:
        raise InvalidInput(f"timeout must be a number of seconds, not {timeout!r:.40}")
    if not isinstance(pool_size, int) or pool_size < 1:
        raise InvalidInput(f"pool_size must be a whole number from 1, not {pool_size!r:.40}")
    profile = Profile(dsn, tenant, credentials, embedder)
    make = partial(Store, embedder=profile.embedder, on_quarantine=on_quarantine)
    with ExitStack() as opened:
        store = opened.enter_context(open_client(profile, ["app"], make, timeout, pool_size))
        try:
            require_signed(profile.embedder, store.policy())
        except Tampered as damage:  # such a store must still open, to be verified
            logger.warning("the store's log does not verify: %s", damage)
        opened.pop_all()
    return store


def connect_owner(
    dsn: str | None = None,
    *,
    tenant: str | None = None,
    credentials: Place | None = None,
    timeout: float = TIMEOUT,
    embedder: Embedder | None = None,
) -> Owner:
    """Open a tenant as its owner, or as an eraser, who may only erase.

    `embedder` is for `reembed`.
    """
    profile = Profile(dsn, tenant, credentials, embedder)
    described = partial(describe, profile.embedder)
    make = partial(Owner, files=profile.files, describe_embedder=described)
    return open_client(profile, ["owner", "eraser"], make, timeout)


def connect_reviewer(
    dsn: str | None = None,
    *,
    tenant: str | None = None,
    credentials: Place | None = None,
    timeout: float = TIMEOUT,
) -> Reviewer:
    """Open a tenant's quarantine as a reviewer."""
    return open_client(Profile(dsn, tenant, credentials), REVIEWERS, Reviewer, timeout)


def open_any(tenant: str | None) -> Client:
    return open_client(Profile(tenant=tenant), ANYONE, Client)


def open_client(
    profile: Profile,
    principals: list[str],
    make: Callable[[Database, Credentials, LocalHousekeeper | None, float], S],
    timeout: float = TIMEOUT,
    pool_size: int = 8,
    settles: bool = True,
) -> S:
    credentials = profile.first(*principals)
    with ExitStack() as opened:
        database = profile.open(credentials, pool_size)
        opened.callback(database.close)
        database.value(queries.TENANT, credentials.tenant)
        writable = not database.value(queries.IS_STANDBY)
        settles = settles and writable and "housekeeper" in profile.files
        housekeeper = open_housekeeper(profile) if settles else None
        client = make(database, credentials, housekeeper, timeout)
        if housekeeper:
            housekeeper.resume()
        opened.pop_all()
    return client


def open_housekeeper(profile: Profile, database: Database | None = None) -> Housekeeper:
    credentials = profile.first("housekeeper")
    chosen = settings.load()
    url, lowest_risk = (chosen["notifications"][name] for name in ("webhook", "minRiskLevel"))
    webhook = Webhook(url, lowest_risk) if url else None
    pool = database.share() if database else profile.open(credentials, pool_size=1)
    return Housekeeper(pool, credentials, profile.embedder, judge.configured(chosen), webhook)
