"""`memfw-verify` on a large export, beside bare PyNaCl verification of as many signatures.

Of five entries, two are writes, two are their screens, and one is an outcome for a random earlier
memory, which has a second signature. Each memory has a line with its text and one vector.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from contextlib import suppress
from hashlib import sha256
from itertools import cycle, islice
from pathlib import Path
from typing import IO, Any, NamedTuple
from uuid import UUID

from nacl.signing import SigningKey

from bench import report
from memfw._core.account.thresholds import thresholds
from memfw_pl.ledger.weights import reweigh
from memfw_verify.crypto import tag
from memfw_verify.merkle import Tree, leaf_hash

TENANT, MODEL, WIDTH, TEXT = "bench", "sentence-transformers/all-MiniLM-L6-v2", 384, 200
SAMPLE = 10_000  # the signatures that bare verification goes round
ROOT, HOUSEKEEPER = SigningKey(b"r" * 32), SigningKey(b"h" * 32)

Object = dict[str, Any]

_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    entries = parser.parse_args().entries
    if entries < 10:
        parser.error("--entries must be at least 10")
    report.header("Offline verification", [], "none")
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "export.jsonl")
        log = generate(export, entries)
        print(
            f"{entries:,} entries, {log.signatures:,} signatures and {len(log.memories):,}",
            f"memories, in {export.stat().st_size / 1e6:,.0f} MB.\n",
            flush=True,
        )
        # Half before and half after, so that both meet the same machine.
        bare = _bare(log.sample, log.signatures // 2)
        ours = _verify(export, entries)
        bare += _bare(log.sample, log.signatures - log.signatures // 2)
    report.table(
        ["Work", "memfw-verify", "Bare PyNaCl, one core", "Ratio"],
        [
            report.ratio("CPU time, all processes, s", ours.cpu, bare),
            report.ratio("Wall time, s", ours.wall, bare),
        ],
    )
    print(
        f"It kept {ours.cpu / ours.wall:.2f} of {len(os.sched_getaffinity(0))} cores busy.",
        f"The peaks of its processes' resident memory add up to {ours.megabytes:,.0f} MB.\n",
    )


def _bare(sample: list[bytes], count: int) -> float:
    verify, start = HOUSEKEEPER.verify_key.verify, time.process_time()
    for signed in islice(cycle(sample), count):
        verify(signed)
    return time.process_time() - start


def _verify(export: Path, entries: int) -> Cost:
    program = Path(sys.executable).with_name("memfw-verify")
    command = [str(program), str(export), "--key", bytes(ROOT.verify_key).hex(), "--json"]
    peaks: dict[str, int] = {}
    before, start = os.times(), time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.returncode is None:
            _watch(str(process.pid), peaks)
            with suppress(subprocess.TimeoutExpired):
                printed, _ = process.communicate(timeout=0.1)
    wall, after = time.perf_counter() - start, os.times()
    found = json.loads(printed)
    assert found["ok"] and found["entries"] == entries, found
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    return Cost(wall, cpu, sum(peaks.values()) * 1024 / 1e6)


def _watch(pid: str, peaks: dict[str, int]) -> None:
    """Note the peak KiB of a process and of its descendants. Shared pages count in each."""
    with suppress(OSError, IndexError):  # it has just ended
        peaks[pid] = int(Path("/proc", pid, "status").read_text().split("VmHWM:")[1].split()[0])
        for children in Path("/proc", pid, "task").glob("*/children"):
            for child in children.read_text().split():
                _watch(child, peaks)


def generate(export: Path, entries: int) -> "Log":
    with export.open("w") as file, tempfile.TemporaryFile("w+", dir=export.parent) as memories:
        # The header comes first and is known last, so blanks keep its place.
        file.write(" " * 500 + "\n")
        log = Log(file, memories)
        while (left := entries - log.tree.size) > 0:
            if left == 1 or log.tree.size % 5 == 1:
                log.outcome()
            else:
                log.remember()
        memories.seek(0)
        for memory, rest in zip(log.memories, memories, strict=True):
            state = log.heads[memory][2]
            row = {key: state[key] for key in ("trust", "weight", "sum", "life")}
            line = {"type": "memory", "id": memory, "state": row | {"label": "unverified"}}
            file.write(f"{_json(line)[:-1]},{rest[1:]}")
        file.write('{"type":"end"}\n')
        file.seek(0)
        header = {"type": "header", "v": 1, "tenant": TENANT, "checkpoint": log.checkpoint()}
        file.write(_json(header))
    return log


class Log:
    """Writes entry lines to one file, and each memory's committed values to another."""

    def __init__(self, entries: IO[str], values: IO[str]) -> None:
        self._entries, self._values, self._random = entries, values, random.Random(0)
        self.tree, self.signatures = Tree(), 0
        self.sample: list[bytes] = []
        self.memories: list[str] = []
        self.heads: dict[str | None, tuple[int, str | None, Object]] = {}  # tenant and provenance
        keys = [
            {"role": role, "epoch": 1, "key": bytes(key.verify_key).hex()}
            for role, key in (("root", ROOT), ("housekeeper", HOUSEKEEPER))
        ]
        policy = {"thresholds": thresholds("medium"), "judges": []}
        self._order("grant", {"role": "housekeeper", "key": keys[1]["key"]}, keys, None)
        self._order("policy", {"policy": policy}, keys, policy)

    def remember(self) -> None:
        draw = self._random.randbytes
        memory, salt = str(UUID(bytes=draw(16), version=4)), draw(32)
        content: Object = dict.fromkeys(("session", "at", "key"))
        content |= {"text": draw(TEXT // 2).hex(), "source": "agent:planner", "trust": "agent"}
        content |= {"namespace": "", "metadata": "{}", "derived_from": []}
        content |= {"filed": "2026-01-31T09:30:00.000000Z"}
        values = {
            "content": content,
            "embedding": {"model": MODEL, "vectors": [draw(2 * WIDTH).hex()]},
        }
        copied: Object = {"trust": "agent"}
        for name, value in values.items():
            copied[name] = sha256(tag(name) + salt + _json(value).encode()).hexdigest()
        rest = {"salt": salt.hex(), "exemplars": None, "withheld": False}
        self._values.write(_json(values | rest) + "\n")
        self.memories.append(memory)
        state = copied | {"weight": 1000, "sum": 0, "life": "current"}
        self._append("provenance", memory, "write", copied | {"derived_from": []}, state)

        detail: Object = {"finding": "unverified", "held": False, "model": MODEL}
        detail |= {"patterns": [], "signals": [], "similarity": draw(1)[0], "classifier": 20}
        state = dict.fromkeys(("verdict", "cluster", "review"))
        state |= {"screen": "unverified", "held": False, "label": "unverified"}
        self._append("epistemic", memory, "screen", detail, state)

    def outcome(self) -> None:
        memory, outcome = self._random.choice(self.memories), self._random.choice((1, 1, -1))
        state = self.heads[memory][2]
        total = state["sum"] + outcome
        state = state | {"sum": total, "weight": reweigh(state["weight"], total, outcome)}
        self._append("provenance", memory, "outcome", {"outcome": outcome}, state)

    def checkpoint(self) -> str:
        origin = f"memfw/{TENANT}/{bytes(ROOT.verify_key)[:16].hex()}/0"
        text = f"{origin}\n{self.tree.size}\n{b64encode(self.tree.root()).decode()}\n"
        key_id = sha256(origin.encode() + b"\n\1" + bytes(HOUSEKEEPER.verify_key)).digest()[:4]
        signature = b64encode(key_id + HOUSEKEEPER.sign(text.encode()).signature).decode()
        return f"{text}\n— {origin} {signature}\n"

    def _order(self, kind: str, terms: Object, keys: list[Any], policy: Object | None) -> None:
        order = terms | {"tenant": TENANT, "kind": kind, "serial": self.tree.size + 1}
        signature = ROOT.sign(tag("order") + _json(order).encode()).signature.hex()
        detail = {"order": order, "signature": signature}
        self._append("tenant", None, kind, detail, {"keys": keys, "policy": policy})

    def _append(
        self, chain: str, memory: str | None, kind: str, detail: Object, state: Object
    ) -> None:
        heads = {} if chain == "epistemic" else self.heads  # nothing follows a screen
        position, previous, before = heads.get(memory, (0, None, {}))
        entry: Object = {"v": 2, "tenant": TENANT, "index": self.tree.size, "epoch": 1}
        entry |= {"chain": chain, "memory": memory, "position": position, "previous": previous}
        entry |= {"time": 1_770_000_000_000_000 + self.tree.size, "by": "app", "note": None}
        body = _json(entry | {"kind": kind, "detail": detail, "state": state})
        digest, transition = leaf_hash(body.encode()), None
        if kind == "outcome":
            names = sha256(TENANT.encode()).digest() + UUID(memory).bytes
            weights = before["weight"].to_bytes(2) + state["weight"].to_bytes(2)
            transition = self._sign(tag("transition") + names + weights + digest)
        signature = self._sign(tag("entry") + body.encode())
        line = {"type": "entry", "body": body, "signature": signature, "transition": transition}
        self._entries.write(_json(line) + "\n")
        heads[memory] = position + 1, digest.hex(), state
        self.tree.append(digest)

    def _sign(self, message: bytes) -> str:
        signed = HOUSEKEEPER.sign(message)
        self.signatures += 1
        if len(self.sample) < SAMPLE:
            self.sample.append(bytes(signed))
        return signed.signature.hex()


if __name__ == "__main__":
    main()
