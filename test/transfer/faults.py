"""Jobs that are killed, or short of something."""

from __future__ import annotations

import os
import signal
import time
from pathlib import Path

from runner import NONZERO, Context, Failure, Skip, check

from .lanes import program

PRIVATE_SHM = 'mount -t tmpfs -o "size=$0" none /dev/shm && exec "$@"'


def shared_files(pids: list[int]) -> set[str]:
    """The names of what these processes have mapped shared and writable."""
    names = set()
    for pid in pids:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            fields = line.split(maxsplit=5)
            if fields[1] == "rw-s" and len(fields) == 6:
                names.add(fields[5])
    return names


def check_no_files(context: Context) -> None:
    left = [*Path("/dev/shm").glob("smipc*"), *context.tmp.rglob("*smipc*")]
    check(not left, f"left behind: {left}")


def leaves_nothing(number: signal.Signals, context: Context) -> None:
    """SIGKILL goes to every process at once, so that none of them can tidy up."""
    job = context.start(program("endings", "endless"), 3)
    job.wait(context.case.timeout, "transferring")
    check("transferring" in job.output(), "the job did not start")
    mapped = shared_files(job.members())
    check(any("memfd:smipc" in name for name in mapped), f"no segment among {mapped}")
    if number == signal.SIGKILL:
        job.kill()
    else:
        os.kill(job.pid, number)
        check(job.wait(context.case.timeout) is not None, "mpirun did not end")
        deadline = time.monotonic() + context.case.timeout
        while job.members() and time.monotonic() < deadline:
            time.sleep(0.1)
        check(not job.members(), "ranks outlived mpirun")
    # Open MPI's own files are all in the case's directory.
    left = [name for name in mapped if os.path.isfile(name) and str(context.tmp) not in name]
    check(not left, f"left behind: {left}")
    check_no_files(context)


def abort_leaves_nothing(context: Context) -> None:
    context.run(program("endings", "death", "how=abort"), 3, status=NONZERO, expect=["dying"])
    check_no_files(context)


def small_dev_shm(context: Context) -> None:
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    private = ["unshare", *user, "--mount", "sh", "-c", PRIVATE_SHM, "64m"]
    probe = context.run([*private, "true"], status=None)
    if probe.status != 0:
        raise Skip(f"a private /dev/shm cannot be mounted: {probe.output.strip()}")
    memory = "host:host" if context.gpu == "none" else "host:host,host:device"
    command = context.words(program("resources", "all_pairs", f"memory={memory}"))
    context.run([*private, *context.launcher(6), *command])


def with_descriptors(limit: int, context: Context, *tests: str) -> list[str]:
    return ["prlimit", f"--nofile={limit}", *context.words(program("resources", *tests))]


def low_descriptor_limit(context: Context) -> None:
    """The ranks may outnumber the descriptors that Open MPI leaves."""
    context.run(with_descriptors(40, context, "all_pairs"), 24)


def descriptors_run_out(context: Context) -> None:
    """Wherever start-up meets the limit, the job works or ends; smipc is never what crashes."""
    for limit in range(30, 8, -2):
        result = context.run(with_descriptors(limit, context, "all_pairs"), 2, status=None)
        result.require(None, reject=["FAIL:", r"^\[.*\] \[ ?[12]\] .*smipc.*\.so"])
        if result.status != 0:
            check(limit < 30, "the job needs more than 30 descriptors")
            return
    raise Failure("the job never ran out of descriptors")


def stalls_at_a_set_limit(context: Context) -> None:
    """The job stays stuck, and says on what."""
    mca = {"pml_smipc_unexpected_limit": "1m", "pml_smipc_tuning": "stall_timeout=20ms"}
    job = context.start(program("pressure", "all_send_first"), 2, mca=mca)
    deadline = time.monotonic() + context.case.timeout
    while "pml_smipc_unexpected_limit (1048576 bytes)" not in job.output():
        check(job.wait(0.1) is None, "the job ended without naming the limit")
        check(time.monotonic() < deadline, "the job hangs without naming the limit")
    check(job.wait(1) is None, "the job went past a limit that was set")
