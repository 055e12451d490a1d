"""`make install-ext`: check the server that a pg_config names, and put the extension in it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .build import extension_files


def main(pg_config: str) -> None:
    if not shutil.which(pg_config):
        sys.exit(f"cannot run {pg_config}: set PG_CONFIG to the pg_config of PostgreSQL 17 or 18")
    version, share, binaries, libraries = _output(
        pg_config, "--version", "--sharedir", "--bindir", "--pkglibdir"
    ).splitlines()
    folder = Path(share, "extension")
    if missing := list(_missing(version, folder, Path(binaries), Path(libraries))):
        sys.exit("\n  - ".join([f"memfw cannot be installed in {version} ({binaries}):", *missing]))

    target = Path(os.environ.get("DESTDIR", "") + str(folder))
    try:
        target.mkdir(parents=True, exist_ok=True)
        for name, text in extension_files().items():
            (target / name).write_text(text, encoding="utf-8")
            (target / name).chmod(0o644)
    except OSError as error:
        sys.exit(
            f"cannot write to {target}: {error.strerror}. Run this as its owner, or with sudo."
        )
    print(f"Installed memfw in {target}.")
    print("For a new tenant: memfw tenant create NAME --dsn SUPERUSER_DSN --out FOLDER")
    print("In each database that has an earlier memfw: ALTER EXTENSION memfw UPDATE")


def _missing(version: str, folder: Path, binaries: Path, libraries: Path) -> Iterator[str]:
    major = int(re.findall(r"\d+", version)[0])
    if major < 17:
        yield "it needs PostgreSQL 17 or later: set PG_CONFIG to that server's pg_config"
        return
    if not (binaries / "postgres").exists():
        yield f"the server itself is missing (package postgresql-{major})"

    vector = folder / "vector.control"
    if not vector.exists():
        yield f"pgvector is missing (package postgresql-{major}-pgvector, or conda-forge's)"
    else:
        (found,) = re.findall(r"default_version = '(.+)'", vector.read_text(encoding="utf-8"))
        if [int(part) for part in found.split(".")[:2]] < [0, 8]:
            yield f"it needs pgvector 0.8 or later, not {found}"

    if not (folder / "plpython3u.control").exists():
        yield (
            f"PL/Python is missing (package postgresql-plpython3-{major}, "
            "or postgresql-plpython on conda-forge)"
        )
    elif python := _server_python(libraries):
        yield from _missing_in_python(python)


def _missing_in_python(python: Path) -> Iterator[str]:
    def runs(code: str) -> bool:
        return subprocess.run([python, "-I", "-c", code], capture_output=True).returncode == 0

    if not runs("import sys; assert sys.version_info >= (3, 11)"):
        yield f"PL/Python must be Python 3.11 or later, and it is {python}"
    elif not runs("import nacl.bindings"):
        yield f"PyNaCl is missing from {python} (package python3-nacl, or pynacl on conda-forge)"


def _server_python(libraries: Path) -> Path | None:
    """The interpreter that PL/Python links to. If it is not found, CREATE EXTENSION checks."""
    linked = _output("ldd", str(libraries / "plpython3.so")) if shutil.which("ldd") else ""
    for library, name in re.findall(r"=> (.+/lib(python3\.\d+)\S*)", linked):
        for prefix in Path(library).resolve().parents:
            if (prefix / "bin" / name).exists():
                return prefix / "bin" / str(name)
    return None


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout


if __name__ == "__main__":
    main(sys.argv[1])
