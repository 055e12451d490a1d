"""The embedded server's packages, from a channel on this machine."""

import functools
import hashlib
import io
import json
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import rattler

from memfw.embedded import fetch

VERSIONS = {"postgresql": "18.1", "postgresql-plpython": "18.1", "pgvector": "0.8", "pynacl": "1.5"}


def package(record, content):
    paths = [{"_path": record["name"], "path_type": "hardlink"}]
    files = {
        "info/index.json": json.dumps(record).encode(),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}).encode(),
        record["name"]: content,
    }
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:bz2") as archive:
        for name, data in files.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """The folder of its packages, and their records. It takes the place of conda-forge."""
    (folder := tmp_path / "channel/noarch").mkdir(parents=True)
    records = {}
    for name, version in VERSIONS.items():
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": []}
        (file := folder / f"{name}-{version}-0.tar.bz2").write_bytes(package(record, b"as built"))
        records[file.name] = record | {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    (folder / "repodata.json").write_text(json.dumps({"packages": records}))
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        solve = functools.partial(rattler.solve, [f"http://127.0.0.1:{server.server_port}/channel"])
        monkeypatch.setattr(rattler, "solve", lambda _, *rest, **named: solve(*rest, **named))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder, records
        server.shutdown()


def test_a_package_that_differs_from_the_index_is_not_installed(channel, tmp_path):
    folder, records = channel
    fetch._install(18, tmp_path / "good")
    assert (tmp_path / "good/pgvector").read_bytes() == b"as built"
    file = "pgvector-0.8-0.tar.bz2"
    (folder / file).write_bytes(package(records[file], b"altered"))
    with pytest.raises(Exception, match=r"hash mismatch .*pgvector"):
        fetch._install(18, tmp_path / "bad")
    assert not (tmp_path / "bad/pgvector").exists()
