"""Go's x/mod checks a real tenant's checkpoints, and the proofs that Postgres gives."""

import json
import os
import shutil
import subprocess
from base64 import b64decode, b64encode
from itertools import combinations
from pathlib import Path

import pytest

from tests.support import one
from tests.verifier.builder import cosignatures

DEBIAN_GOPATH = Path("/usr/share/gocode")
BAD_PROOF = "invalid transparency proof"


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    """Gives the set of Go's answers to some claims."""
    if not (shutil.which("go") and (DEBIAN_GOPATH / "src/golang.org/x/mod").is_dir()):
        reason = "Go or x/mod is missing: install golang-go and golang-golang-x-mod-dev"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    folder = tmp_path_factory.mktemp("go")
    settings = {"GO111MODULE": "off", "GOPATH": DEBIAN_GOPATH, "GOCACHE": folder / "cache"}
    build = ["go", "build", "-o", folder / "check", Path(__file__).with_name("check.go")]
    subprocess.run(build, env=os.environ | settings, check=True)

    def judge(claims):
        lines = "\n".join(map(json.dumps, claims))
        return set(subprocess.check_output(folder / "check", input=lines, text=True).splitlines())

    return judge


@pytest.fixture
def checkpoints(tenant, store):
    """One after each step, by size. The housekeeper's key changes half way."""
    found = {}
    for step in range(6):
        if step == 3:
            tenant.owner().rotate("housekeeper")
        memory = store.remember(f"The café opens at {step + 6}.")
        store.outcome(memory.id, 1)
        note = store.checkpoint()
        key = [key.public for key in store.list_keys() if key.role == "housekeeper"][-1]
        found[int(note.split("\n")[1])] = {
            "note": note,
            "origin": f"memfw/{tenant.name}/{store.root_key[:32]}/0",
            "key": base64(bytes.fromhex(key)),
        }
    assert len(found) == 6
    assert len({checkpoint["key"] for checkpoint in found.values()}) == 2
    return found


def base64(data):
    return b64encode(data).decode()


def flip(encoded, at=0):
    data = bytearray(b64decode(encoded))
    data[at] ^= 1
    return base64(data)


def proof(connection, kind, first, size):
    return [base64(node) for node in one(connection, f"SELECT memfw.{kind}(%s, %s)", first, size)]


def with_damaged_proofs(claims):
    for claim in claims:
        nodes = claim["proof"]
        yield claim | {"proof": nodes[:-1]}
        yield claim | {"proof": nodes + nodes[-1:]}
        for at, node in enumerate(nodes):
            yield claim | {"proof": [*nodes[:at], flip(node), *nodes[at + 1 :]]}


def test_checkpoints(go, checkpoints, tenant, tmp_path):
    first, *_, last = signed = list(checkpoints.values())
    assert go({"checkpoint": checkpoint} for checkpoint in signed) == {"ok"}

    cosigned = last["note"] + cosignatures(16, size=5000)
    assert go([{"checkpoint": last | {"note": cosigned}}]) == {"ok"}
    (file := tmp_path / "cosigned").write_text(cosigned, "utf-8")
    assert tenant.cli("verify", "--checkpoint", file).exit_code == 0

    swapped = [first | {"key": last["key"]}, last | {"key": first["key"]}]
    assert go({"checkpoint": c} for c in swapped) == {"note has no verifiable signatures"}

    _, size, root, _, signature_line = last["note"].splitlines()
    signature = signature_line.split()[-1]
    edits = {f"\n{size}\n": "\n1\n", root: flip(root), signature: flip(signature, at=9)}
    damaged = [last | {"note": last["note"].replace(*edit)} for edit in edits.items()]
    (refusal,) = go({"checkpoint": checkpoint} for checkpoint in damaged)
    assert refusal.startswith("invalid signature")


def test_each_entry_is_in_each_later_checkpoint(go, tenant, checkpoints):
    app = tenant.sql("app")
    entries = [line["body"] for line in map(json.loads, tenant.export()) if "body" in line]
    claims = [
        {
            "checkpoint": checkpoint,
            "entry": entries[index],
            "index": index,
            "proof": proof(app, "inclusion_proof", index, size),
        }
        for size, checkpoint in checkpoints.items()
        for index in range(size)
    ]
    assert go(claims) == {"ok"}
    assert go(with_damaged_proofs(claims)) == {BAD_PROOF}
    assert go(claim | {"entry": claim["entry"] + " "} for claim in claims) == {BAD_PROOF}
    assert go(claim | {"index": 0} for claim in claims if claim["index"]) == {BAD_PROOF}


def test_each_checkpoint_extends_each_earlier_one(go, tenant, checkpoints):
    app = tenant.sql("app")
    claims = [
        {
            "old": checkpoints[old],
            "checkpoint": checkpoints[new],
            "proof": proof(app, "consistency_proof", old, new),
        }
        for old, new in combinations(checkpoints, 2)
    ]
    assert go(claims) == {"ok"}
    assert go(with_damaged_proofs(claims)) == {BAD_PROOF}
