"""The embedded store under MEMFW_HOME: its server and its tenants."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from psycopg.conninfo import make_conninfo
from psycopg.errors import DeadlockDetected

from memfw._core.account.paths import home
from memfw._core.postgres import queries
from memfw._core.postgres.database import Connection, open_connection, translated, value
from memfw._core.postgres.version import is_older
from memfw.errors import Unavailable
from memfw_sql.build import extension_files

if TYPE_CHECKING:
    from memfw.embedded.cluster import Cluster

DEFAULT_TENANT = "default"


class Home:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or home()
        self.tenants = self.folder / "tenants"

    @property
    def cluster(self) -> "Cluster":
        if sys.platform != "linux":
            raise Unavailable(
                "the embedded server needs Linux: start another, as with `docker compose up`, "
                "and set MEMFW_CREDENTIALS"
            )
        from memfw.embedded.cluster import Cluster  # it imports what Windows lacks

        return Cluster(self.folder / "server")

    def start(self) -> None:
        """Start the server, creating it if need be, with this release's extension."""
        cluster = self.cluster
        cluster.install_extension(extension_files())
        cluster.start()
        with translated(), open_connection(cluster.admin_dsn) as connection:
            _upgrade(connection)

    def admin_dsn(self) -> str:
        """Start the server, and give its superuser's DSN."""
        self.start()
        return self.cluster.admin_dsn

    def locate(self, login: str) -> str:
        """Start the server if it is down, and add its address to a DSN that has none."""
        cluster = self.cluster
        if not (cluster.folder / "data").exists():
            raise Unavailable(
                f"the keys in {self.tenants} are here, but their store in {cluster.folder} is gone:"
                f" restore it, or remove {self.folder} to start afresh"
            )
        cluster.start()
        return make_conninfo(login, **cluster.address)


def _upgrade(connection: Connection) -> None:
    """One transaction, so that an interruption leaves the old store as it was."""
    while _is_outdated(connection):
        with suppress(DeadlockDetected), connection.transaction():
            connection.execute(queries.LOCK_STORE)
            if _is_outdated(connection):  # unless another process was quicker
                connection.execute(queries.UPDATE_EXTENSION)
                return


def _is_outdated(connection: Connection) -> bool:
    version = value(connection, queries.EXTENSION_VERSION)
    return version is not None and is_older(version)
