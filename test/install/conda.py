"""The recipe in contrib/conda, from its build to jobs in a fresh environment."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from runner import Context, check
from runner.case import Word

from .common import MPIRUN_OPTIONS
from .mismatch import START, one_message, own_release
from .packages import check_contents

SYSTEM_PYTHON = "/usr/bin/python3"


def build_and_install(context: Context, prefix: Path) -> None:
    channel = context.tmp / "channel"
    recipe = ["--experimental", "-r", context.source / "contrib/conda"]
    context.run(
        ["rattler-build", "build", *recipe, "-c", "conda-forge", "--output-dir", channel],
        env={"SMIPC_CUDA_ARCH": os.environ.get("SMIPC_CUDA_ARCH", "90"), "LD_LIBRARY_PATH": None},
    )
    shutil.rmtree(channel / "bld")
    # An older Python than the build's, which is the newest.
    channels: list[Word] = ["--override-channels", "-c", channel, "-c", "conda-forge"]
    context.run(["micromamba", "create", "-y", "-p", prefix, *channels, "smipc", "python=3.11"])


def use(context: Context, prefix: Path) -> None:
    check_contents(context, [str(path) for path in prefix.rglob("*")])
    active: list[Word] = ["micromamba", "run", "-p", prefix]
    job: list[Word] = [*MPIRUN_OPTIONS, "-n", 2, "python"]
    job += [context.source / "test/install/conda_job.py"]
    for launcher in (["mpirun", "--mca", "pml", "smipc"], ["smipc-run"]):
        for memory in ("host", "device"):
            result = context.run([*active, *launcher, *job, memory], env={"PYTHONPATH": None})
            check(result.output.count(f"verified {prefix}/lib/") == 2, "a rank did not finish")
            check(len(result.output.splitlines()) == 2, "the job printed something else")
    context.run([*active, "mpirun", "-n", 1, "python", *START], expect=["^ran$"], reject=["smipc:"])


def mix(context: Context, prefix: Path) -> None:
    """conda's Python under the launcher of the build under test, and the reverse."""
    if [*prefix.glob(f"conda-meta/openmpi-{own_release(context)}-*")]:
        return
    one_message(context.run([prefix / "bin/python", *START], 4, status=None), f"{prefix}/lib")
    if context.run([SYSTEM_PYTHON, *START], 1, status=None).status == 0:
        job = [prefix / "bin/smipc-run", *MPIRUN_OPTIONS, "-n", 4, SYSTEM_PYTHON, *START]
        one_message(context.run(job, status=None), f"built for .*{prefix}/bin/mpicc")


def package(context: Context) -> None:
    for program in ("rattler-build", "micromamba"):
        context.need_program(program)
    prefix = context.tmp / "environment"
    build_and_install(context, prefix)
    use(context, prefix)
    mix(context, prefix)
