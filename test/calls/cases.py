"""The calls that Open MPI carries out without asking a component: packing, MPI-IO and so on."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from install.common import MPIRUN_OPTIONS, installed, make_variable
from install.plugin import ours_on_path
from runner import NONZERO, Case, Context, Skip, check
from runner.case import Result, Word

GPU = ["gpu"]
PROFILER = "@BUILD@/test/calls/.libs/profiler.so"
LIBRARY = "@BUILD@/test/calls/.libs/counted_calls.so"
COUNTED = ["Sendrecv_replace", "Pack", "File_write_at"]
BUFFERS = ["sendrecv_replace", "pack", "bad_arguments"]
FILES = ["every_call", "short_read", "external32"]


def buffer_calls(*arguments: str) -> list[str]:
    return ["test/calls/buffer_calls", *arguments]


def file_calls(*arguments: str) -> list[str]:
    return ["test/calls/file_calls", *arguments]


def run_plainly(
    context: Context, command: Sequence[Word], ranks: int, *options: Word, pml: str = "smipc"
) -> Result:
    """Under Open MPI's own mpirun, with the components on its path."""
    mpirun = [make_variable(context, "MPIRUN"), "--mca", "pml", pml, *MPIRUN_OPTIONS, *options]
    words = [*mpirun, "-n", ranks, *context.words(command)]
    return context.run(words, env=ours_on_path(context), status=None)


def plainly(case: Case) -> Case:
    """The case under mpirun --mca pml smipc, in place of smipc-run."""

    def run(context: Context) -> None:
        run_plainly(context, case.command, case.ranks).require(0, case.expect, ["smipc:"])

    return replace(case, name=f"plain/{case.name}", command=(), function=run)


def launcher_cases() -> Iterator[Case]:
    """Under smipc-run, as the sanitized builds need them."""
    yield Case("buffers", buffer_calls(*BUFFERS), 3, needs=GPU)
    yield Case("buffers-vmm", buffer_calls(*BUFFERS, "memory=vmm"), 2, needs=GPU)
    yield Case("buffers-host", buffer_calls(*BUFFERS, "memory=host"), 2)
    patient = {"pml_smipc_tuning": "waiter_timeout=20ms,waiter_linger=20ms,waiter_lifetime=50ms"}
    yield Case("faces-in-a-row", buffer_calls("faces_in_a_row"), 1, mca=patient, needs=GPU)
    yield Case("failed-pack", buffer_calls("failed_pack"), 1, needs=GPU)
    yield Case(
        "failed-unpack",
        buffer_calls("failed_unpack"),
        1,
        needs=GPU,
        status=NONZERO,
        expect=["past the end of its allocation"],
        reject=["the job went on"],
    )
    yield Case("quadruples", buffer_calls("quadruples"), 1)
    yield Case(
        "failed-replace",
        buffer_calls("failed_replace"),
        1,
        needs=GPU,
        status=NONZERO,
        expect=["could not stage its GPU data"],
        reject=["the job went on"],
    )
    yield Case("files", file_calls(*FILES, "failed_read"), 2, needs=GPU)
    yield Case("files-host", file_calls(*FILES, "memory=host"), 2)
    yield Case("attached-buffer", buffer_calls("attached_buffer"), 1, needs=GPU)
    yield Case("managed-window", buffer_calls("managed_window"), 2, needs=GPU)
    query = Case("query", buffer_calls("query"), 1)
    yield replace(query, needs=GPU, expect=["CUDA support: 1 before MPI_Init, 1 after"])
    yield replace(
        query,
        name="query-without-driver",
        env={"LD_LIBRARY_PATH": None},
        needs=["fake"],
        expect=["CUDA support: 0 before MPI_Init, 0 after"],
    )
    newest = [*GPU, "ompi6"]
    yield Case("owned-buffers", buffer_calls("owned_buffers"), 1, needs=newest)
    for name, command, ranks in [
        ("buffers", buffer_calls("sendrecv_replace", "pack"), 2),
        ("owned-buffers", buffer_calls("owned_buffers"), 1),
        ("files", file_calls("every_call"), 2),
    ]:
        yield Case(f"large-counts/{name}", [*command, "large=1"], ranks, needs=newest)


def plain_cases() -> Iterator[Case]:
    buffers = buffer_calls(*BUFFERS, "attached_buffer", "query")
    yield Case("buffers", buffers, 2, needs=GPU, expect=["CUDA support: .*, 1 after"])
    yield Case("buffers-threads", [*buffers, "threads=1"], 2, needs=GPU)
    yield Case("files", file_calls(*FILES, "failed_read"), 2, needs=GPU)
    romio = file_calls("every_call", "short_read", "romio=1")
    yield Case("files-romio", romio, 2, mca={"io": "^ompio"}, needs=[*GPU, "ompi4"])
    yield Case("by-handle", ["test/calls/by_handle"], 2, needs=GPU)
    yield Case("by-handle-early", ["test/calls/by_handle", "early=1"], 2, needs=GPU)
    yield Case("sessions", ["test/calls/sessions"], 1, needs=[*GPU, "ompi5"])
    yield Case(
        "mpi4py",
        [sys.executable, "@SOURCE@/test/calls/python_calls.py", "@SOURCE@/test/api/programs"],
        2,
        env={"PYTHONDONTWRITEBYTECODE": 1},
        needs=[*GPU, f"mpi4py:{sys.executable}"],
        expect=["^passed"],
    )


def preload_library(context: Context) -> str:
    return str(installed(context, "libsmipc_preload.so"))


def profile(
    command: Sequence[str], preloads: Sequence[str], seen: Sequence[str], pml: str, context: Context
) -> None:
    """Runs the counted calls, of which a profiler must see just these, once each."""
    if not (context.build / command[0]).exists():
        raise Skip("needs a Fortran compiler")
    preload = ":".join(preloads).replace("@SMIPC@", preload_library(context))
    options = ["-x", f"LD_PRELOAD={preload}"] if preloads else []
    output = run_plainly(context, command, 2, *options, pml=pml).require(reject=["ld\\.so"]).output
    calls = re.findall(r"^profiler: (.*)", output, re.MULTILINE)
    check(calls == list(seen), f"the profiler saw {calls}, expected {seen}")


def caller_cases() -> Iterator[Case]:
    linked, fortran = ["test/calls/plain_calls"], ["test/calls/fortran_calls"]
    for name, command, preloads, seen in [
        ("local-library", ["test/calls/load_library", "local", LIBRARY], [], []),
        ("global-library", ["test/calls/load_library", "global", LIBRARY], [], []),
        ("fortran", fortran, [], []),
        ("fortran-profiler", fortran, [PROFILER], ["Fortran Pack"]),
        ("profiler-in-program", ["test/calls/profiled_calls"], [], COUNTED),
        ("profiler-preloaded", linked, [PROFILER], COUNTED),
        ("preload-named", linked, ["@SMIPC@", PROFILER], COUNTED),
    ]:
        function = partial(profile, command, preloads, seen, "smipc")
        yield Case(f"plain/{name}", function=function, needs=GPU)
    function = partial(profile, linked, ["@SMIPC@", PROFILER], COUNTED, "ob1")
    yield Case("other-pml", function=function, env={"MEMORY": "host"})


def query_under_other_pml(context: Context) -> None:
    """Neither the preloaded library nor a component on the path changes Open MPI's answer."""
    query = context.words(buffer_calls("query"))
    alone = context.run([make_variable(context, "MPIRUN"), "--mca", "pml", "ob1", "-n", 1, *query])
    own = re.search(r"CUDA support.*", alone.output)
    check(own, "Open MPI gave no answer")
    context.run(query, 1, mpirun_args=["--mca", "pml", "ob1"], expect=[own[0] if own else ""])


def preload_without_mpi(context: Context) -> None:
    context.run(
        ["cat", "/proc/self/maps"],
        env={"LD_PRELOAD": preload_library(context), "LD_BIND_NOW": "1"},
        expect=["libsmipc_preload"],
        reject=[r"/lib(mpi|open-pal|uc[pst]|cuda)\.so", "ERROR"],
    )


CASES = [
    *launcher_cases(),
    *map(plainly, plain_cases()),
    *caller_cases(),
    Case("query-other-pml", function=query_under_other_pml),
    Case("preload-without-mpi", function=preload_without_mpi),
]
