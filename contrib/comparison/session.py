"""Runs the launches of a comparison, taking the transports in turn."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .plan import Point, Work
from .results import Launch, Results
from .transports import Launcher, Transport

STARTUP_LAUNCHES = 3  # a launch gives only one sample of it
RELAUNCHES = 2  # after a crash, for the points that follow it
GRACE_SECONDS = 5
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def run_job(launch: Launch, log: Path, timeout: float) -> int | None:
    """Returns the exit status, or None after a timeout."""
    with log.open("w") as stream:
        job = subprocess.Popen(launch.command, env={**os.environ, **AS_ROOT, **launch.environment},
                               stdin=subprocess.DEVNULL, stdout=stream, stderr=stream,
                               start_new_session=True)
    try:
        return job.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        if job.poll() is None:
            job.terminate()  # lets mpirun end its ranks and remove their files
            try:
                job.wait(GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(job.pid, signal.SIGKILL)
                job.wait()


def placement(ranks: int) -> list[str]:
    """Open MPI 5 stops binding ranks under --oversubscribe and 4.1 does not, so the option would
    handicap a peer wherever it is not needed."""
    cores = set()
    for cpu in os.sched_getaffinity(0):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.add(siblings.read_text() if siblings.exists() else str(cpu))
    return ["-n", str(ranks), *(["--oversubscribe"] if ranks > len(cores) else [])]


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
    return [{"test": point.test, "memory": point.memory, "bytes": point.size, "failure": failure}
            for point in points]


@dataclass
class Session:
    results: Results
    output: Path
    transports: dict[str, Transport]
    mpirun_options: list[str]
    bench_command: list[str]
    rounds: int
    timeout: float

    def run(self, works: Sequence[Work], environment: dict[str, str]) -> None:
        """Works that can share a launch do, since starting one costs seconds on a GPU."""
        groups: dict[tuple[int, bool, bool], list[Work]] = {}
        for work in works:
            groups.setdefault((work.ranks, work.gpu, work.test == "startup"), []).append(work)
        for (_, _, startup), group in groups.items():
            jobs = self._jobs(group)
            for _ in range(self.rounds * (STARTUP_LAUNCHES if startup else 1)):
                for name, launcher, points in jobs:
                    extended = Launcher(launcher.command, {**launcher.environment, **environment})
                    self._measure(name, extended, group[0], points)
                jobs = jobs[1:] + jobs[:1]  # no transport always goes first

    def _jobs(self, group: Sequence[Work]) -> list[tuple[str, Launcher, list[Point]]]:
        jobs = []
        for name, transport in self.transports.items():
            launcher = transport.gpu if group[0].gpu else transport.host
            points = [work.point(size) for work in group if name in (work.subject, *work.peers)
                      for size in work.sizes]
            points.sort(key=lambda point: point.test != "ipc-copy")  # smipc-bench's own order
            if launcher is not None and points:
                jobs.append((name, launcher, points))
        return jobs

    def _measure(self, name: str, launcher: Launcher, work: Work, points: list[Point]) -> None:
        for relaunches_left in range(RELAUNCHES, -1, -1):
            launch = self._launch(name, launcher, work, points)
            missing, points = points[len(launch.results):], []
            if launch.status is None:
                launch.results += failed(missing[:1], "timed out") + failed(missing[1:], "not run")
            elif launch.mpi is None:
                launch.results += failed(missing, "did not start")
            elif relaunches_left == 0:
                launch.results += failed(missing[:1], "crashed") + failed(missing[1:], "not run")
            else:
                launch.results += failed(missing[:1], "crashed")
                points = missing[1:]
            self.results.launches.append(launch)
            self.results.save(self.output / "results.json")
            if not points:
                return

    def _launch(self, name: str, launcher: Launcher, work: Work, points: list[Point]) -> Launch:
        log = f"logs/{len(self.results.launches) + 1:03}-{name}.log"
        report_path = self.output / "logs/report.json"
        report_path.unlink(missing_ok=True)
        command = [*launcher.command, *placement(work.ranks), *self.mpirun_options,
                   *self.bench_command, "--format", "json", "--output", str(report_path),
                   *(point.argument() for point in points)]
        launch = Launch(name, work.ranks, work.mps, command, launcher.environment, log)
        start = time.monotonic()
        launch.status = run_job(launch, self.output / log, self.timeout)
        launch.seconds = round(time.monotonic() - start, 2)
        report = take_report(report_path)
        launch.mpi, launch.results = report["mpi"], report["results"]

        ending = "timed out" if launch.status is None else f"exit status {launch.status}"
        trouble = "" if launch.status == 0 else f"; {ending}, see {self.output / log}"
        print(f"{name}: {work.ranks} ranks, {'GPU' if work.gpu else 'host'}"
              f"{', MPS' if work.mps else ''}: {len(launch.results)} of {len(points)} points in "
              f"{launch.seconds:.1f} s{trouble}", file=sys.stderr)
        return launch
