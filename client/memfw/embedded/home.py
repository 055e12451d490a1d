"""The embedded store under MEMFW_HOME: its server and its tenants."""

from pathlib import Path

from psycopg.conninfo import make_conninfo

from memfw._core.paths import home
from memfw.embedded.cluster import Cluster
from memfw.errors import Unavailable
from memfw_sql.build import extension_files

DEFAULT_TENANT = "default"


class Home:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or home()
        self.tenants = self.folder / "tenants"

    @property
    def cluster(self) -> Cluster:
        return Cluster(self.folder / "server")

    def admin_dsn(self) -> str:
        """Start the server, creating it if need be, and give its superuser's DSN."""
        cluster = self.cluster
        cluster.install_extension(extension_files())
        cluster.start()
        return cluster.admin_dsn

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
