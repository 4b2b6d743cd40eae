"""Runs the launches of a comparison, taking the transports in turn."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .hosts import deal
from .plan import Point, Work
from .results import Launch, Results, replace_file
from .table import ratio_table
from .transports import SIDE_B, Launcher, Transport

STARTUP_LAUNCHES = 3  # a launch gives only one sample of it
RELAUNCHES = 2  # after a crash or a hang, for the points that follow it
GRACE_SECONDS = 5
WATCH_SECONDS = 0.25
OWN_GPU = Path(__file__).absolute().with_name("own-gpu")
MARK = "SMIPC_COMPARE_LAUNCH"
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def watch(job: subprocess.Popen[bytes], report: Path, timeout: float, stall: float) -> int | str:
    start = grown = time.monotonic()
    size = 0
    while True:
        try:
            return job.wait(WATCH_SECONDS)
        except subprocess.TimeoutExpired:
            now = time.monotonic()
        if report.exists() and report.stat().st_size != size:
            size, grown = report.stat().st_size, now
        if now - start >= timeout:
            return "timed out"
        if now - grown >= stall:
            return "hung"


def kill_strays(mark: str) -> None:
    """A launcher that fails can leave ranks behind, in sessions of their own. They would go on
    spinning on the cores of the next launch, and keep the MPS daemon from quitting."""
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"{MARK}={mark}".encode() in environ.read_bytes().split(b"\0"):
                os.kill(int(environ.parent.name), signal.SIGKILL)


def run_job(launch: Launch, log: Path, report: Path, timeout: float, stall: float) -> int | str:
    """Returns the exit status, or why the job was ended."""
    mark = uuid.uuid4().hex
    environment = {**os.environ, **AS_ROOT, **launch.environment, MARK: mark}
    with log.open("w") as stream:
        job = subprocess.Popen(launch.command, env=environment,
                               stdin=subprocess.DEVNULL, stdout=stream, stderr=stream,
                               start_new_session=True)
    try:
        return watch(job, report, timeout, stall)
    finally:
        if job.poll() is None:
            job.terminate()  # lets mpirun end its ranks and remove their files
            try:
                job.wait(GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(job.pid, signal.SIGKILL)
                job.wait()
        kill_strays(mark)


def placement(ranks: int, hydra: bool = False, hosts: Sequence[str] = ()) -> list[str]:
    """Open MPI 5 stops binding ranks under --oversubscribe and 4.1 does not, so the option would
    handicap a peer wherever it is not needed. Hydra binds none unless it is told to. Other hosts
    are taken to have as many cores as this one."""
    cores = set()
    for cpu in os.sched_getaffinity(0):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.add(siblings.read_text() if siblings.exists() else str(cpu))
    dealt = deal(hosts, ranks)
    crowded = max(dealt.values(), default=ranks) > len(cores)
    words = ["-n", str(ranks)]
    if hosts:
        words += ["-hosts" if hydra else "--host",
                  ",".join(f"{host}:{count}" for host, count in dealt.items())]
    if hydra:
        return [*words, *([] if crowded else ["-bind-to", "core"])]
    return [*words, *(["--oversubscribe"] if crowded else [])]


def take_report(path: Path) -> dict[str, Any]:
    """smipc-bench's JSON, which lacks only its closing brackets if the job died."""
    text = path.read_text() if path.exists() else ""
    path.unlink(missing_ok=True)
    for ending in ("", "]}"):
        try:
            return dict(json.loads(text + ending))
        except ValueError:
            continue
    return {"mpi": None, "results": []}


def failed(points: Sequence[Point], failure: str) -> list[dict[str, Any]]:
    return [{"test": point.test, "memory": point.memory, "bytes": point.size, "failure": failure,
             **({} if point.buffers is None else {"window": point.buffers})}
            for point in points]


def points_of(work: Work, name: str) -> list[Point]:
    """Those that a transport measures for a work, with any that its targets refer to."""
    name = name.removesuffix(SIDE_B)
    if name not in (work.subject, *work.peers):
        return []
    references = filter(None, map(work.reference, work.targets)) if name == work.subject else ()
    return [each.point(size) for each in (*references, work) for size in work.sizes_for(name)]


@dataclass
class Session:
    results: Results
    output: Path
    transports: dict[str, Transport]
    mpirun_options: list[str]
    bench: Path
    bench_options: list[str]
    spread: bool
    rounds: int
    timeout: float
    stall: float
    hosts: Sequence[str]
    targets: bool

    def run(self, works: Sequence[Work], environment: dict[str, str]) -> None:
        """Works that can share a launch do, since starting one costs seconds on a GPU."""
        groups: dict[tuple[int, bool, str, bool], list[Work]] = {}
        for work in works:
            key = (work.ranks, work.gpu, work.setting, work.test == "startup")
            groups.setdefault(key, []).append(work)
        for (*_, startup), group in groups.items():
            jobs = self._jobs(group)
            for _ in range(self.rounds * (STARTUP_LAUNCHES if startup else 1)):
                for name, launcher, points in jobs:
                    extended = Launcher(launcher.command, {**launcher.environment, **environment})
                    self._measure(name, extended, group[0], points)
                jobs = jobs[1:] + jobs[:1]  # no transport always goes first

    def save(self) -> None:
        self.results.save(self.output / "results.json")
        replace_file(self.output / "ratios.md", ratio_table(self.results, self.targets))

    def _jobs(self, group: Sequence[Work]) -> list[tuple[str, Launcher, list[Point]]]:
        jobs = []
        for name, transport in self.transports.items():
            launcher = transport.gpu if group[0].gpu else transport.host
            points = list(dict.fromkeys(point for work in group for point in points_of(work, name)
                                        if point.test not in transport.lacks))
            if launcher is None and group[0].gpu:
                launcher = transport.host
                points = [point for point in points if point.memory == "managed-cpu"]
            points.sort(key=lambda point: point.test != "ipc-copy")  # smipc-bench's own order
            if launcher is not None and points:
                jobs.append((name, launcher, points))
        return jobs

    def _measure(self, name: str, launcher: Launcher, work: Work, points: list[Point]) -> None:
        for relaunches_left in range(RELAUNCHES, -1, -1):
            launch, ending = self._launch(name, launcher, work, points)
            missing, points = points[len(launch.results):], []
            if launch.mpi is None and ending == "crashed":
                launch.results += failed(missing, "did not start")
            else:
                launch.results += failed(missing[:1], ending)
                if launch.mpi is None or ending == "timed out" or relaunches_left == 0:
                    launch.results += failed(missing[1:], "not run")
                else:
                    # The other sizes of a test that hung would each cost as long a wait.
                    alike = [point for point in missing[1:]
                             if ending == "hung" and point[:2] == missing[0][:2]]
                    launch.results += failed(alike, "not run")
                    points = [point for point in missing[1:] if point not in alike]
            self.save()
            if not points:
                return

    def _command(self, name: str, launcher: Launcher, work: Work) -> list[str]:
        transport = self.transports[name]
        words = [*launcher.command, *placement(work.ranks, transport.hydra, self.hosts)]
        if not transport.hydra:
            # Open MPI passes only its own variables on to other hosts.
            forwarded = [variable for variable in sorted({*launcher.environment, *os.environ})
                         if variable in launcher.environment or variable.startswith("UCX_")]
            words += [word for variable in forwarded if self.hosts for word in ("-x", variable)]
            words += self.mpirun_options
        if work.setting == "own-gpu":
            words += ["sh", str(OWN_GPU), str(len(self.results.info["gpus"]))]
        return [*words, *(transport.bench or [str(self.bench)]), *self.bench_options,
                *([] if self.spread else ["--device", "0"]),
                *(["--threads", work.setting] if work.setting in ("funneled", "multiple") else [])]

    def _launch(self, name: str, launcher: Launcher, work: Work,
                points: list[Point]) -> tuple[Launch, str]:
        """Also returns the word for what befell the first point without a result, if any."""
        log = f"logs/{len(self.results.launches) + 1:03}-{name}.log"
        report_path = self.output / "logs/report.json"
        report_path.unlink(missing_ok=True)
        command = [*self._command(name, launcher, work), "--format", "json",
                   "--output", str(report_path), *(point.argument() for point in points)]
        launch = Launch(name, work.ranks, work.mps, command, launcher.environment, log,
                        setting=work.setting)
        start = time.monotonic()
        try:
            outcome = run_job(launch, self.output / log, report_path, self.timeout, self.stall)
            launch.status = outcome if isinstance(outcome, int) else None
        finally:  # an interrupted launch keeps the points that it finished
            launch.seconds = round(time.monotonic() - start, 2)
            report = take_report(report_path)
            launch.mpi, launch.results = report["mpi"], report["results"]
            self.results.launches.append(launch)
            self.save()

        if self.hosts and launch.status == 0 and launch.mpi is None:
            raise OSError(f"{self.hosts[0]} wrote its results where this host cannot read them; "
                          "run compare on that host, or give --output a folder that both share")
        ending = outcome if launch.status is None else f"exit status {launch.status}"
        trouble = "" if launch.status == 0 else f"; {ending}, see {self.output / log}"
        facts = filter(None, ["GPU" if work.gpu else "host", work.mps and "MPS", work.setting])
        print(f"{name}: {work.ranks} ranks, {', '.join(facts)}: {len(launch.results)} of "
              f"{len(points)} points in {launch.seconds:.1f} s{trouble}", file=sys.stderr)
        return launch, outcome if isinstance(outcome, str) else "crashed"
