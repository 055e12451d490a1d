"""A private PostgreSQL server in one folder.

    data/        the cluster and its socket; all that the server may write
    extension/   this home's control files and scripts
    password     the superuser's
    log          of the latest start
    lock         held by whoever is starting or stopping the server

Every process of the server inherits a locked descriptor of the folder. The lock says whether any
of them lives, which postmaster.pid cannot after a crash, a reboot or a copy. The descriptor is also
the server's way in, as /proc/self/fd/N, when the folders above are closed to its id.
"""

import fcntl
import grp
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from memfw._core.account.paths import locked, private_folder, write_private
from memfw.embedded import sockets
from memfw.embedded.fetch import server_prefix
from memfw.errors import NO_SPACE, Unavailable

_PATIENCE = 120.0  # Seconds; crash recovery on a slow disk has to fit.
_ORPHAN_GRACE = 2.0
_LEAST_FREE = 1 << 20  # Bytes; with less, the server may not even log why it fails.

_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "shared_buffers": "512MB",
    "jit": "off",
    "timezone": "UTC",
    "log_timezone": "UTC",
    # Errors quote their input, so the log takes only the server's own events: `log` ranks higher.
    "log_min_messages": "log",
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_checkpoints": "off",
}

_INITDB = (
    "--username=postgres",
    "--auth=scram-sha-256",
    "--pwfile=/dev/stdin",
    "--encoding=UTF8",
    "--locale-provider=builtin",
    "--locale=C.UTF-8",
    "--data-checksums",
    "--no-instructions",
)


class Cluster:
    """The server in `folder`. `prefix` and `settings` matter only to a call that launches it."""

    def __init__(
        self, folder: Path, *, prefix: Path | None = None, settings: Mapping[str, str] | None = None
    ) -> None:
        self.folder = folder.resolve()
        self.extension_folder = self.folder / "extension"
        self._data = self.folder / "data"
        self._log = self.folder / "log"
        self._prefix = prefix and prefix.resolve()
        self._settings = {**_SETTINGS, **(settings or {})}

    @property
    def pid(self) -> int | None:
        """The postmaster's, if it runs where this process can see it."""
        listener = self._listener()
        return listener.pid if listener and listener.pid else None

    @property
    def address(self) -> dict[str, str]:
        """libpq's `host`, `port` and `dbname`."""
        with self._explained("reach"):
            # Whoever launched the server chose its port.
            ports = (path.suffix[1:] for path in self._data.glob(".s.PGSQL.*[0-9]"))
            port = next(ports, self._settings["port"])
            return {"host": str(sockets.reachable(self._data)), "port": port, "dbname": "postgres"}

    @property
    def admin_dsn(self) -> str:
        """The superuser's URI. There is none before the first start."""
        with self._explained("log in to"):
            password = (self.folder / "password").read_text()
        address = self.address
        host = quote(address["host"], safe="")
        return f"postgresql://postgres:{password}@{host}:{address['port']}/{address['dbname']}"

    def start(self) -> None:
        """Return once the server accepts connections, creating and launching it if need be."""
        listener = self._listener()
        if listener and listener.ready:
            return
        with self._managing("start"):
            if self._comes_up():
                return
            self._launch(self._prefix or server_prefix())
            if not self._comes_up():
                raise self._failure("did not start")

    def stop(self) -> bool:
        """Shut the server down and wait for its last process. False if it was not running."""
        if not self.folder.exists():
            return False
        was_running = False
        with self._managing("stop"):
            for listener in self._watch():
                if not listener.pid:
                    raise self._failure("runs in another container, and must be stopped there")
                was_running = True
                with suppress(ProcessLookupError):
                    os.kill(listener.pid, signal.SIGINT)
        return was_running

    def install_extension(self, files: Mapping[str, str]) -> None:
        """Put `files`, text by name, where PostgreSQL 18 looks for this home's extensions."""
        with self._managing("add an extension to"):
            self.extension_folder.mkdir(exist_ok=True)
            self.extension_folder.chmod(0o755)
            scratch = self.extension_folder / ".scratch"
            for name, text in files.items():
                file = self.extension_folder / name
                if not file.exists() or file.read_bytes() != text.encode():  # the disk may be full
                    write_private(scratch, text)
                    scratch.chmod(0o644)
                    scratch.replace(file)

    def _listener(self) -> sockets.Listener | None:
        address = self.address
        with self._explained("reach"):
            return sockets.probe(Path(address["host"], f".s.PGSQL.{address['port']}"))

    def _comes_up(self) -> bool:
        """Wait until the server is ready, or gone."""
        return any(listener.ready for listener in self._watch())

    def _watch(self) -> Iterator[sockets.Listener]:
        """Poll the postmaster for as long as any process of the server lives."""
        began = heard = time.monotonic()
        while self._occupied():
            if listener := self._listener():
                yield listener
                heard = time.monotonic()
            elif time.monotonic() - heard > _ORPHAN_GRACE:
                self._end_orphans()
            if time.monotonic() - began > _PATIENCE:
                raise self._failure(f"is still busy after {_PATIENCE:.0f} seconds")
            time.sleep(0.02)

    def _occupied(self) -> bool:
        try:
            with self._claim():
                return False
        except BlockingIOError:
            return True

    @contextmanager
    def _claim(self) -> Iterator[int]:
        """A descriptor of the folder, locked until every process that inherits it has ended."""
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield descriptor
        finally:
            os.close(descriptor)

    def _end_orphans(self) -> None:
        """A backend deep in a query does not notice that its postmaster was killed."""
        # By title, since root in a container may not read another id's cwd or descriptors.
        title = self._title().encode()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_postgres = (process / "comm").read_bytes() == b"postgres\n"
                if is_postgres and title in (process / "cmdline").read_bytes():
                    os.kill(int(process.name), signal.SIGQUIT)

    def _title(self) -> str:
        """Marks the server's processes. It follows a folder that is moved, and not a copy."""
        folder = self.folder.stat()
        return f"memfw[{folder.st_dev}-{folder.st_ino}]"

    def _launch(self, prefix: Path) -> None:
        server_id = _server_id()
        if server_id:
            os.chown(self.folder, -1, server_id)
        self.folder.chmod(0o710 if server_id else 0o700)
        write_private(self._log, "")
        with self._claim() as claim:
            if not self._data.exists():
                self._initialise(prefix, claim, server_id)
            _hand_over(self._data, server_id)
            # We hold the claim, so these are stale, whoever has their pid now.
            for stale in (self._data / "postmaster.pid", *self._data.glob(".s.PGSQL.*")):
                stale.unlink(missing_ok=True)
            inside = f"/proc/self/fd/{claim}"
            settings = {"cluster_name": self._title(), **self._settings}
            if int((self._data / "PG_VERSION").read_text()) >= 18:
                settings.setdefault("extension_control_path", f"{inside}:$system")
            options = [f"--{name}={value}" for name, value in settings.items()]
            # The shell leaves at once, so the server is no child for the caller to reap or kill.
            detach = ["/bin/sh", "-c", '"$@" &', "sh"]
            postgres = [f"{prefix}/bin/postgres", "-D", f"{inside}/data", *options]
            self._run([*detach, *postgres], prefix, claim, user=server_id, group=server_id)

    def _initialise(self, prefix: Path, claim: int, server_id: int | None) -> None:
        """Create the cluster aside, so that `data` is whole or absent."""
        # initdb insists on a named account. Nobody's other processes lack the server's group,
        # so they can neither enter the folder nor trace this one.
        user = server_id and pwd.getpwnam("nobody").pw_uid
        scratch = self.folder / "scratch"
        shutil.rmtree(scratch, ignore_errors=True)
        _hand_over(private_folder(scratch), user)
        password = secrets.token_urlsafe(32)
        write_private(self.folder / "password", password)
        with tempfile.TemporaryFile(dir=self.folder, buffering=0) as stdin:
            stdin.write(password.encode())
            if user:
                os.fchown(stdin.fileno(), user, -1)
            initdb = [f"{prefix}/bin/initdb", "-D", f"/proc/self/fd/{claim}/scratch", *_INITDB]
            self._run(initdb, prefix, claim, user=user, group=server_id, stdin=stdin)
        scratch.rename(self._data)
        os.fsync(claim)

    def _run(
        self,
        command: list[str],
        prefix: Path,
        claim: int,
        *,
        user: int | None,
        group: int | None,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
    ) -> None:
        """Run a server program that takes nothing from the caller but the claim."""
        environment = {
            "PATH": f"{prefix}/bin:/usr/bin:/bin",
            "PYTHONHOME": str(prefix),
            "PYTHONNOUSERSITE": "1",
            "PYTHONUTF8": "1",
        }
        with self._log.open("ab") as log:
            try:
                subprocess.run(
                    command,
                    stdin=stdin,
                    stdout=log,
                    stderr=log,
                    pass_fds=[claim],
                    cwd="/",
                    env=environment,
                    user=user,
                    group=group,
                    extra_groups=[] if user else None,
                    umask=0o077,
                    start_new_session=True,
                    check=True,
                )
            except subprocess.CalledProcessError:
                raise self._failure("could not be set up") from None
            except PermissionError as error:
                raise self._failure(
                    f"cannot run from {prefix} as user {user or os.geteuid()} ({error.strerror}); "
                    "MEMFW_CACHE must name a folder that this user can reach"
                ) from None

    @contextmanager
    def _managing(self, action: str) -> Iterator[None]:
        with self._explained(action):
            # Under sudo, root would otherwise take a user's files away from them.
            if private_folder(self.folder).stat().st_uid != os.geteuid():
                raise Unavailable(f"cannot {action} the server in {self.folder}: not its owner")
            with locked(self.folder / "lock"):
                yield

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(f"cannot {action} the server in {self.folder}: {error}") from error

    def _failure(self, what: str) -> Unavailable:
        tail = self._log.read_text("utf-8", errors="replace").strip().splitlines()[-8:]
        tail += [NO_SPACE] if shutil.disk_usage(self.folder).free < _LEAST_FREE else []
        return Unavailable("\n  ".join([f"the server in {self.folder} {what}", *tail]))


def _server_id() -> int | None:
    """For root, whom Postgres refuses, a user and group id that no account has."""
    if os.geteuid():
        return None
    taken = {user.pw_uid for user in pwd.getpwall()} | {group.gr_gid for group in grp.getgrall()}
    # Containers map no id above 65535, and systemd lends out those below 65520.
    return max(set(range(65000, 65534)) - taken)


def _hand_over(data: Path, owner: int | None) -> None:
    """Give `data` the owner and mode that Postgres demands, which a copy may have lost."""
    if owner and data.stat().st_uid != owner:
        # The top goes last, so that an interrupted hand-over is taken up again.
        for _, folders, files, parent in os.fwalk(data):
            for name in folders + files:
                os.chown(name, owner, owner, dir_fd=parent, follow_symlinks=False)
        os.chown(data, owner, owner)
    data.chmod(0o700)
