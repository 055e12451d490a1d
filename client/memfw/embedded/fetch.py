"""Fetch PostgreSQL, PL/Python, pgvector and PyNaCl from conda-forge, once for all homes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs

from memfw._core.account.paths import locked
from memfw.errors import Unavailable

_COMPLETE = ".complete"


def server_prefix(major: int = 18) -> Path:
    """The folder that holds `bin/postgres` of that major version, fetched if need be."""
    prefix = _cache() / f"postgresql-{major}"
    if not os.access(prefix / _COMPLETE, os.F_OK):
        # A process of its own has its own umask and event loop, and takes rattler with it.
        fetch = subprocess.run(
            [sys.executable, "-P", __file__, str(major), prefix],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            umask=0o022,
        )
        if fetch.returncode:
            cause = " ".join(fetch.stdout.decode(errors="replace").split())
            raise Unavailable(
                f"cannot fetch PostgreSQL {major} from conda-forge into {prefix}: "
                f"{cause or f'the download ended with status {fetch.returncode}'}"
            )
    return prefix


def _cache() -> Path:
    # Root's server runs under another id, which cannot see into root's home.
    default = platformdirs.site_cache_dir if os.geteuid() == 0 else platformdirs.user_cache_dir
    return Path(os.environ.get("MEMFW_CACHE") or default("memfw")).expanduser().resolve()


def _fetch(major: int, prefix: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with locked(prefix.with_suffix(".lock")):
        if (prefix / _COMPLETE).exists():
            return
        _report(f"fetching PostgreSQL {major} from conda-forge (about 90 MB, once) into {prefix}")
        # A prefix has its path written into its files, so it cannot be built aside and renamed.
        shutil.rmtree(prefix, ignore_errors=True)
        _install(major, prefix)
        _compile(prefix)
        os.sync()  # Or a power cut could keep the mark and lose the files.
        (prefix / _COMPLETE).touch()
        _report(f"PostgreSQL {major} is installed")


def _install(major: int, prefix: Path) -> None:
    import asyncio

    import rattler

    specs = [
        f"postgresql {major}.*",
        f"postgresql-plpython {major}.*",
        "pgvector 0.8.*",
        "pynacl >=1.5,<2",
    ]
    downloads = prefix / ".downloads"
    gateway = rattler.Gateway(cache_dir=downloads / "index", show_progress=True)
    machine = rattler.VirtualPackage.detect()
    records = asyncio.run(rattler.solve(["conda-forge"], specs, gateway, virtual_packages=machine))
    _report(f"downloading {len(records)} packages")
    asyncio.run(rattler.install(records, prefix, downloads / "packages", show_progress=True))
    shutil.rmtree(downloads)


def _compile(prefix: Path) -> None:
    """Halve a connection's first PL/Python call: the server may not write bytecode here."""
    packages = [
        folder
        for name in ("nacl", "cffi")
        for folder in prefix.glob(f"lib/python*/site-packages/{name}")
    ]
    subprocess.run([prefix / "bin/python", "-I", "-m", "compileall", "-q", *packages], check=True)


def _report(progress: str) -> None:
    print(f"memfw: {progress}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        _fetch(int(sys.argv[1]), Path(sys.argv[2]))
    except (Exception, KeyboardInterrupt) as error:  # rattler's errors share no base class.
        print(error)
        sys.exit(1)
