"""Sixteen clients across a hundred tenants, through one housekeeper service, around an import."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TypeVar
from uuid import UUID

import psycopg

import memfw
from bench import report, stores
from bench.scale import sentences
from memfw._core.account.credentials import Credentials
from memfw.connecting import TIMEOUT
from memfw.embedded.home import Home
from memfw.tenancy.discovery import create_tenant

CLIENTS, TENANTS = 16, 100
VISIT = 40  # calls for one tenant, on average, before a client moves to another
MIX = {"recall": 5, "remember": 3, "outcome": 2}
PHASES = ["Before", "During the import", "After"]
IMPORT_ROWS = 20_000
IDLE_SECONDS = 5
DRAIN_SECONDS = 300  # the most to wait for the rows that the import filed last

_MEMFW = [sys.executable, "-m", "memfw"]
_BACKLOG = """
    SELECT count(*), coalesce(extract(epoch FROM clock_timestamp() - min(filed)), 0)::float8
    FROM memfw.requests WHERE tenant <> %s
"""
_BACKENDS = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"

T = TypeVar("T")
Connection = psycopg.Connection[tuple[Any, ...]]


@dataclass
class Phase:
    began: float = field(default_factory=time.monotonic)
    seconds: float = 0
    times: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    gauges: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)
    pending: list[UUID] = field(default_factory=list)

    def age(self) -> float:
        return time.monotonic() - self.began

    def column(self) -> dict[str, str]:
        calls = sum(len(self.times[call]) for call in MIX)
        cells = {
            "Seconds": f"{self.seconds:,.0f}",
            "Calls": f"{calls:,}",
            "Calls a second": f"{calls / self.seconds:,.1f}",
            "Errors": f"{len(self.errors):,}",
            "Pending answers": f"{len(self.pending):,}",
        }
        for call in [*MIX, "connect"]:
            cells[f"{call}, ms: median / p95 / most"] = spread(self.times[call])
        for name, readings in self.gauges.items():
            cells[f"{name}: median / most"] = _figures(statistics.median(readings), max(readings))
        return cells


class Load:
    """The clients. Each call counts in the phase in which it began."""

    def __init__(self, tenants: Sequence[Path], questions: Sequence[str]) -> None:
        self.phase, self.done = Phase(), threading.Event()
        self._tenants, self._questions = tenants, questions

    def next_phase(self) -> Phase:
        """Returns the one that has ended."""
        ended, self.phase = self.phase, Phase()
        ended.seconds = ended.age()
        return ended

    def client(self, number: int, texts: list[str]) -> None:
        chance, unsaid = random.Random(number), cycle(texts)
        own = list(self._tenants[number::CLIENTS])
        while not self.done.is_set():
            # Its share of the tenants first, so that even a short run reaches most of them.
            folder = own.pop() if own else chance.choice(self._tenants)
            with suppress(memfw.Error), self._call("connect", _as_application, folder) as store:
                self._visit(store, chance, unsaid)

    def _visit(self, store: memfw.Store, chance: random.Random, texts: Iterator[str]) -> None:
        known: list[UUID] = []
        count = chance.randint(VISIT // 2, VISIT * 3 // 2)
        for call in chance.choices(list(MIX), list(MIX.values()), k=count):
            if self.done.is_set():
                return
            if call == "recall":
                found = self._call(call, store.recall, chance.choice(self._questions))
                known += [hit.id for hit in found.hits]
                self.phase.errors += [f"withheld: {each.reason}" for each in found.withheld]
            elif call == "outcome" and known:
                self._call(call, store.outcome, chance.choice(known), chance.choice([1, 1, -1]))
            else:
                known.append(self._call("remember", store.remember, next(texts)).id)

    def _call(self, name: str, work: Callable[..., T], *arguments: object) -> T:
        phase, start = self.phase, time.perf_counter()
        try:
            answer = work(*arguments)
        except memfw.Error as error:
            phase.errors.append(f"{name}: {error}")
            raise
        seconds = time.perf_counter() - start
        phase.times[name].append(1000 * seconds)
        # An outcome that was given up on does not say so in its status.
        if isinstance(answer, memfw.Memory) and (answer.status == "pending" or seconds > TIMEOUT):
            phase.pending.append(answer.id)
        return answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--login", action="store_true", help="give the service one login for all")
    options = parser.parse_args()
    report.header("Soak", ["passages.jsonl", "questions.jsonl"], stores.models())
    with stores.scratch(), psycopg.connect(Home().admin_dsn(), autocommit=True) as admin:
        dsn = Home().admin_dsn()
        tenants = [create_tenant(f"t{number:03}", dsn) for number in range(TENANTS)]
        shared = ["--login", _one_login(admin, tenants)] if options.login else []
        with housekeeper(tenants, *shared) as (service, complaints):
            idle = _idle_share(service)
            phases, imported = _soak(admin, service, tenants, options.seconds)
        ((left, _),) = admin.execute(_BACKLOG, [""])
        reports = [_verify(folder) for folder in tenants]

    columns = [phase.column() for phase in phases]
    report.table(["", *PHASES], ([name, *(c[name] for c in columns)] for name in columns[0]))
    print(
        f"The import settled {imported:,} rows, {imported / phases[1].seconds:.1f} a second.",
        f"Idle, the service took {idle:.1%} of a core. It left {left} requests waiting.",
        f"{sum(each.ok for each in reports)} of {TENANTS} tenants verify,",
        f"with {sum(each.entries for each in reports):,} entries.\n",
    )
    faults = Counter([*complaints, *(error for phase in phases for error in phase.errors)])
    faults.update(str(problem) for each in reports for problem in each.problems)
    faults["a pending answer"] = sum(len(phase.pending) for phase in phases)
    faults["a request left waiting"] = left
    if +faults:
        sys.exit("\n".join(f"{count} x {fault}" for fault, count in (+faults).most_common(20)))


@contextmanager
def housekeeper(tenants: Sequence[Path], *options: str) -> Iterator[tuple[int, list[str]]]:
    """The service's process id, once it serves them all, and what it has complained of since."""
    files = [str(folder / "housekeeper.json") for folder in tenants]
    line, complaints = [*_MEMFW, "housekeeper", *options, *files], list[str]()
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as service:
        assert service.stderr
        told = (each.rstrip().split(" ", 2)[-1] for each in service.stderr)  # without the time
        reader = threading.Thread(target=complaints.extend, args=[told])
        try:
            for message in islice((each for each in told if "--login" not in each), len(files)):
                if not message.startswith("INFO serving"):
                    sys.exit(f"the service did not start: {message}")
            reader.start()
            yield service.pid, complaints
        finally:
            service.terminate()
        reader.join()
    if service.returncode:
        complaints.append(f"the service exited with {service.returncode}")


def spread(times: Sequence[float]) -> str:
    """The median, the 95th percentile and the maximum."""
    if len(times) < 2:
        return "too few"
    p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
    return _figures(statistics.median(times), p95, max(times))


def _soak(
    admin: Connection, service: int, tenants: Sequence[Path], seconds: int
) -> tuple[list[Phase], int]:
    """The three phases, and the number of rows imported."""
    texts, file = sentences(), Home().folder / "import.jsonl"
    rows = [json.dumps({"text": text}) for text in islice(texts, IMPORT_ROWS)]
    file.write_text("\n".join(rows))
    importer, *others = tenants
    load = Load(others, [row["question"] for row in report.records("questions.jsonl")])
    shares = [list(islice(texts, 5 * seconds)) for _ in range(CLIENTS)]

    def watch(is_over: Callable[[], bool]) -> None:
        while not is_over():
            time.sleep(0.5)
            for name, reading in _gauges(admin, service, importer.name).items():
                load.phase.gauges[name].append(reading)

    def a_third_has_passed() -> bool:
        return load.phase.age() >= seconds / 3

    def importer_has(table: str) -> int:
        query = f"SELECT count(*) FROM memfw.{table} WHERE tenant = %s"
        ((count,),) = admin.execute(query, [importer.name])
        return int(count)

    with ThreadPoolExecutor(CLIENTS) as threads:
        try:
            load.next_phase()
            clients = [threads.submit(load.client, *each) for each in enumerate(shares)]
            watch(a_third_has_passed)
            before = load.next_phase()
            with importing(importer, file) as process:
                watch(a_third_has_passed)
                if process.poll() not in (None, 0, 1):  # 1 is for rows that were held
                    load.phase.errors.append(f"the import exited with {process.returncode}")
            watch(
                lambda: not importer_has("requests") or load.phase.age() > seconds + DRAIN_SECONDS
            )
            during = load.next_phase()
            watch(a_third_has_passed)
        finally:
            load.done.set()
    for client in clients:
        client.result()
    if not (imported := importer_has("memories")):
        during.errors.append("the import stored nothing")
    return [before, during, load.next_phase()], imported


@contextmanager
def importing(tenant: Path, file: Path) -> Iterator[subprocess.Popen[bytes]]:
    """`memfw import`, which is cut off at the end of the block."""
    environment = os.environ | {"MEMFW_CREDENTIALS": str(tenant / "app.json")}
    line = [*_MEMFW, "import", str(file)]
    with subprocess.Popen(line, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def _gauges(admin: Connection, service: int, importer: str) -> dict[str, float]:
    ((waiting, oldest),) = admin.execute(_BACKLOG, [importer])
    ((everyone, _),) = admin.execute(_BACKLOG, [""])
    backends = [pid for (pid,) in admin.execute(_BACKENDS)]
    return {
        "Backlog, requests": everyone,
        "Backlog without the importer's": waiting,
        "The oldest of those, ms": 1000 * oldest,
        "Connections": len(backends),
        "Service, MB": _private_megabytes(service),
        "Clients, MB": _private_megabytes(os.getpid()),
        "Backends, MB": sum(map(_private_megabytes, backends)),
    }


def _private_megabytes(pid: int) -> float:
    """Resident memory without files and shared buffers, or 0 if the process has just ended."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                return int(line.split()[1]) / 1024
    return 0


def _idle_share(pid: int) -> float:
    def ticks() -> int:
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return int(user) + int(system)

    before = ticks()
    time.sleep(IDLE_SECONDS)
    return (ticks() - before) / os.sysconf("SC_CLK_TCK") / IDLE_SECONDS


def _one_login(admin: Connection, tenants: Sequence[Path]) -> str:
    """Make the first tenant's housekeeper login that of all, and give its DSN."""
    login = f"{tenants[0].name}_housekeeper"
    for folder in tenants[1:]:
        admin.execute("SELECT memfw.add_login(%s, %s, 'housekeeper')", [folder.name, login])
    return Credentials.load(tenants[0] / "housekeeper.json").dsn


def _as_application(tenant: Path) -> memfw.Store:
    return memfw.connect(credentials=tenant / "app.json")


def _verify(tenant: Path) -> memfw.Report:
    with memfw.connect_reviewer(credentials=tenant / "reviewer.json") as reviewer:
        return reviewer.verify()


def _figures(*figures: float) -> str:
    return " / ".join(f"{figure:,.0f}" for figure in figures)


if __name__ == "__main__":
    main()
