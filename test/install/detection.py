"""What a running program can learn about smipc's CUDA support."""

from __future__ import annotations

from runner import Context, check

from .common import MPIRUN_OPTIONS, make_variable
from .plugin import ours_on_path

COMMUNICATORS = {"world", "self", "dup", "dup_with_info", "split_type", "split", "set_info"}


def check_kinds(context: Context, output: str, expected: str) -> None:
    # Open MPI 4.1 reports back whatever a program has set.
    names = COMMUNICATORS | ({"overwritten"} if context.setup.open_mpi >= 5 else set())
    wrong = [name for name in sorted(names) if f"{name}: {expected}" not in output.splitlines()]
    check(not wrong, f"{wrong} do not report {expected}")


def memory_kinds(context: Context) -> None:
    check_kinds(context, context.run(["test/install/memory_kinds"], 2).output, "mpi,system,cuda")


def memory_kinds_under_mpirun(context: Context) -> None:
    mpirun = [make_variable(context, "MPIRUN"), "--mca", "pml", "smipc", *MPIRUN_OPTIONS, "-n", 1]
    program = context.build / "test/install/memory_kinds"
    output = context.run([*mpirun, program], env=ours_on_path(context)).output
    check_kinds(context, output, "mpi,system,cuda")


def memory_kinds_without_driver(context: Context) -> None:
    result = context.run(["test/install/memory_kinds"], 1, env={"LD_LIBRARY_PATH": None})
    check_kinds(context, result.output, "mpi,system")


def ompi_info(context: Context) -> None:
    """As a program of the job runs it. Outside the job it must not promise anything."""
    command = [make_variable(context, "OMPI_INFO"), "--parsable", "--all"]
    line = "^mca:pml:smipc:.*mpi_built_with_cuda_support:value:{}$"
    context.run(command, 1, expect=[line.format("true" if context.setup.cuda else "false")])
    context.run(command, env=ours_on_path(context), expect=[line.format("false")])


def julia(context: Context) -> None:
    command = ["sh", "-c", 'echo "has ${JULIA_MPI_HAS_CUDA-unset}"']
    answer = "true" if context.setup.cuda else "unset"
    context.run(command, 1, env={"JULIA_MPI_HAS_CUDA": None}, expect=[f"^has {answer}$"])
    context.run(command, 1, env={"JULIA_MPI_HAS_CUDA": "false"}, expect=["^has false$"])
    if context.setup.open_mpi == 4:  # later, -x does not override smipc-run's choice
        other, env = ["-x", "OMPI_MCA_pml=ob1"], {"JULIA_MPI_HAS_CUDA": None}
        context.run(command, 1, env=env, mpirun_args=other, expect=["^has unset$"])
