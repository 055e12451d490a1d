"""Where memfw keeps things on disk, and how it writes them."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import platformdirs


def home() -> Path:
    """The folder with this account's store, keys and kept checkpoints."""
    folder = os.environ.get("MEMFW_HOME") or platformdirs.user_data_dir("memfw")
    return Path(folder).expanduser().resolve()


def private_folder(folder: Path) -> Path:
    """Create `folder` and any missing parents, for their owner alone."""
    if not folder.is_dir():
        private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read. Once whole, it replaces `path` in one durable step."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)
        os.fsync(folder)
    finally:
        os.close(folder)


def write_private(path: Path, text: str) -> None:
    private_folder(path.parent)
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other processes and threads. The kernel frees the lock if its holder dies."""
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
