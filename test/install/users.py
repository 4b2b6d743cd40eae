"""What a job leaves open to the node's other processes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from runner import Case, Context, check

from .common import STATS

DESCRIPTORS = [
    "other_receiver",
    "other_sender",
    "wrong_secret",
    "full_backlog",
    "no_descriptors_left",
]
JOB = ["@BUILD@/test/transfer/sizes", "posted", "max=1048576"]
LOG = ["-x", "LD_PRELOAD=@BUILD@/test/install/.libs/ptracer_log.so"]
# Under Yama, Open MPI's own single copy admits everybody.
QUIET = {**STATS, "btl_vader_single_copy_mechanism": "none", "smsc": "^cma"}
# Rank 1 runs under one shell, and rank 2 under two.
NESTED = 'n=$1; shift; if [ "$n" = 0 ]; then exec "$@"; fi; sh -c "$0" "$0" $((n - 1)) "$@"; exit'


def ptracers(output: str) -> list[int]:
    return [int(pid) for pid in re.findall(r"^ptracer (-?\d+)$", output, re.MULTILINE)]


def only_the_launcher(context: Context) -> None:
    start = 'exec sh -c "$0" "$0" "$OMPI_COMM_WORLD_RANK" "$@"'
    job = context.start(["sh", "-c", start, NESTED, *JOB], 3, mca=QUIET, mpirun_args=LOG)
    found = ptracers(context.finish(job).require().output)
    check(found == [job.pid] * 3, f"the ranks admitted {found}, and mpirun is {job.pid}")


def nobody_if_unused(context: Context) -> None:
    mca = {**QUIET, "pml_smipc_single_copy": 0}
    found = ptracers(context.run(["env", *JOB], 2, mca=mca, mpirun_args=LOG).output)
    check(not found, f"without single copy the ranks admitted {found}")


def ordinary_limits(context: Context) -> None:
    """The runner keeps the promise on which the other cases for an ordinary user rest."""
    report = "ulimit -Hn; grep CapEff /proc/self/status"
    context.run(["sh", "-c", report], 1, expect=["^1024$", r"^CapEff:\s+0+$"])


def cases() -> Iterator[Case]:
    for name in DESCRIPTORS:
        yield Case(f"users/{name}", ["test/install/descriptors", name], faces_mpi=False)
    yield Case("users/ordinary-user/limits", function=ordinary_limits, ordinary_user=True)
    yield Case("users/ordinary-user/messages", JOB, ranks=4, reject=["smipc"], ordinary_user=True)
    yield Case("users/ptracer/only_the_launcher", function=only_the_launcher)
    yield Case("users/ptracer/nobody_if_unused", function=nobody_if_unused)
