"""Collectives on GPU buffers, and the calls that the preloaded library serves."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from runner import NONZERO, Case, Context, Skip, check
from transfer.cases import require_huge_memory
from transfer.lanes import across_hosts

from . import paths, selection

GPU = ["gpu"]
PROFILER = "@BUILD@/test/coll/.libs/profiler.so"
LIBRARY = "@BUILD@/test/coll/.libs/counted_calls.so"
COUNTED = ["Sendrecv_replace", "Pack", "File_write_at"]
COMMUNICATORS = ["subcommunicators", "intercommunicator", "outstanding", "pending_transfer"]


def collectives(*arguments: str) -> list[str]:
    return ["test/coll/collectives", *arguments]


def corners(*arguments: str) -> list[str]:
    return ["test/coll/corners", *arguments]


def buffer_calls(*arguments: str) -> list[str]:
    return ["test/coll/buffer_calls", *arguments]


def file_calls(*arguments: str) -> list[str]:
    return ["test/coll/file_calls", *arguments]


def collective_cases() -> Iterator[Case]:
    for ranks in range(1, 6):
        command = collectives("plain", "derived_types", "odd_offsets", f"seed={ranks}")
        yield Case(f"ranks-{ranks}", command, ranks, needs=GPU, reject=["smipc:"])
    yield Case("megabytes", collectives("megabytes"), 3, needs=GPU)
    yield Case("operators", collectives("operators"), 3, needs=GPU)
    yield Case("memory-kinds", collectives("pools", "mixed_memory"), 4, needs=GPU)
    yield Case("communicators", collectives(*COMMUNICATORS), 5, needs=GPU)
    yield Case("threads", collectives("threads", "threads=1"), 3, needs=GPU)
    yield Case("stay-on-gpu", collectives("large_blocks_stay_on_gpu"), 3, needs=GPU)
    yield Case("far-displacements", corners("far_displacements"), 4, needs=GPU, lock="memory")
    others = ["reduce_local", "handles_freed_early", "absolute_addresses", "neighbours"]
    yield Case("corners", corners(*others, "queued_neighbours"), 3, needs=GPU)
    staged = {"coll_smipc_large_size": 1 << 40, "pml_smipc_lanes": "shm"}
    yield Case("overlapping-blocks", corners("overlapping_blocks"), 3, mca=staged, needs=GPU)
    yield Case(
        "overlapping-blocks-huge",
        corners("overlapping_blocks", f"size={420 << 20}"),
        6,
        mca=staged,
        needs=GPU,
        timeout=600,
        lock="memory",
        full=True,
    )
    no_memory = r"smipc: cannot allocate \d+ bytes of host memory"
    for call in ("scan", "iscan"):
        yield Case(
            f"staging-errors/{call}",
            corners("staging_errors", f"call={call}"),
            3,
            needs=GPU,
            status=NONZERO,
            expect=[no_memory, "so the job ends"],
            reject=["the job went on"],
        )
    yield Case("host", collectives("plain", "derived_types", *COMMUNICATORS, "memory=host"), 4)

    variety = Case("", collectives("derived_types", "mixed_memory"), 3, needs=GPU)
    yield replace(variety, name="never-staged", mca={"coll_smipc_large_size": 0})
    yield replace(variety, name="always-staged", mca={"coll_smipc_large_size": 1 << 40})
    # coll/sm copies broadcasts with the CPU.
    yield replace(variety, name="over-sm", mca={"coll_sm_priority": 90}, needs=[*GPU, "ompi4"])
    yield replace(variety, name="without-tuned", mca={"coll": "^tuned"})
    two_gpus = {"FAKECUDA_DEVICES": 2, "TEST_GPU_PER_RANK": 1}
    yield replace(variety, name="two-gpus", env=two_gpus, needs=["fake"])
    spanning = collectives("derived_types", "mixed_memory", *COMMUNICATORS)
    yield across_hosts(Case("collectives", spanning, needs=GPU, timeout=300))


def profile(
    command: Sequence[str], preloads: Sequence[str], seen: Sequence[str], context: Context
) -> None:
    """Runs the counted calls, of which a profiler must see just these, once each."""
    if not (context.build / command[0]).exists():
        raise Skip("needs a Fortran compiler")
    preload = ":".join(preloads).replace("@SMIPC@", str(preload_library(context)))
    output = context.run(command, 2, mpirun_args=["-x", f"LD_PRELOAD={preload}"]).output
    calls = re.findall(r"^profiler: (.*)", output, re.MULTILINE)
    check(calls == list(seen), f"the profiler saw {calls}, expected {seen}")


def preload_library(context: Context) -> str:
    return str(next(context.bin.resolve().parent.glob("lib*/**/smipc/libsmipc_preload.so")))


def harmless_without_mpi(context: Context) -> None:
    environment = {"LD_PRELOAD": preload_library(context), "LD_BIND_NOW": "1"}
    context.run(
        ["cat", "/proc/self/maps"],
        env=environment,
        expect=["libsmipc_preload"],
        reject=[r"/lib(mpi|open-pal|uc[pst]|cuda)\.so", "ERROR"],
    )


def profiler_cases() -> Iterator[Case]:
    fortran = ["test/coll/fortran_calls"]
    local = ["test/coll/load_library", "local", LIBRARY]
    for name, command, preloads, seen in [
        ("local-library", local, [], []),
        ("global-library", ["test/coll/load_library", "global", LIBRARY], [], []),
        ("fortran", fortran, [], []),
        ("fortran-profiler", fortran, [PROFILER], ["Fortran Pack"]),
        ("profiler-in-program", ["test/coll/profiled_calls"], [], COUNTED),
        ("profiler-first", ["test/coll/plain_calls"], [PROFILER], COUNTED),
        ("profiler-last", ["test/coll/plain_calls"], ["@SMIPC@", PROFILER], COUNTED),
    ]:
        yield Case(f"preload/{name}", function=partial(profile, command, preloads, seen), needs=GPU)
    yield Case(
        "preload/other-pml",
        function=partial(profile, ["test/coll/plain_calls"], ["@SMIPC@", PROFILER], COUNTED),
        mpirun_args=["--mca", "pml", "ob1"],
        env={"MEMORY": "host"},
    )
    yield Case("preload/no-mpi", function=harmless_without_mpi)


def preload_cases() -> Iterator[Case]:
    working = ["sendrecv_replace", "pack", "bad_arguments"]
    files = ["every_call", "short_read", "external32"]
    yield Case("preload/buffers", buffer_calls(*working), 3, needs=GPU)
    yield Case("preload/buffers-vmm", buffer_calls(*working, "memory=vmm"), 2, needs=GPU)
    yield Case("preload/buffers-host", buffer_calls(*working, "memory=host"), 2)
    yield Case("preload/files", file_calls(*files, "failed_read"), 2, needs=GPU)
    yield Case("preload/files-host", file_calls(*files, "memory=host"), 2)
    romio = file_calls("every_call", "short_read", "romio=1")
    yield Case("preload/files-romio", romio, 2, mca={"io": "^ompio"}, needs=[*GPU, "ompi4"])
    yield Case("preload/attached-buffer", buffer_calls("attached_buffer"), 1, needs=GPU)
    yield Case("preload/owned-buffers", buffer_calls("owned_buffers"), 1, needs=[*GPU, "ompi6"])
    yield Case("preload/managed-window", buffer_calls("managed_window"), 2, needs=GPU)
    query = Case("preload/query", buffer_calls("query"), 1)
    yield replace(query, needs=GPU, expect=["CUDA support: 1 before MPI_Init, 1 after"])
    yield replace(
        query,
        name="preload/query-without-driver",
        env={"LD_LIBRARY_PATH": None},
        needs=["fake"],
        expect=["CUDA support: 0 before MPI_Init, 0 after"],
    )
    yield Case("preload/query-other-pml", function=query_under_other_pml)


def above_int_max(test: str, context: Context) -> None:
    require_huge_memory()
    context.run(["test/coll/large_counts", test], 2)


def large_count_cases() -> Iterator[Case]:
    def case(name: str, command: list[str], ranks: int) -> Case:
        return Case(f"large-counts/{name}", command, ranks, needs=[*GPU, "ompi6"])

    arrays = case("collectives", collectives("derived_types", "mixed_memory", "large=1"), 3)
    yield arrays
    yield replace(arrays, name="large-counts/never-staged", mca={"coll_smipc_large_size": 0})
    yield case("buffers", buffer_calls("sendrecv_replace", "pack", "large=1"), 2)
    yield case("owned-buffers", buffer_calls("owned_buffers", "large=1"), 1)
    yield case("files", file_calls("every_call", "large=1"), 2)
    yield case("out-of-range", ["test/coll/large_counts", "out_of_range"], 2)
    for test in ("sendrecv_replace", "bcast", "reductions", "gatherv", "pack", "put"):
        yield Case(
            f"large-counts/huge/{test}",
            function=partial(above_int_max, test),
            mca={"coll_smipc_large_size": 1 << 40},  # staged blocks get new displacements
            needs=[*GPU, "ompi6"],
            timeout=600,
            lock="memory",
            full=True,
        )


def query_under_other_pml(context: Context) -> None:
    ob1 = ["--mca", "pml", "ob1"]
    unloaded = ["env", "-u", "LD_PRELOAD", *context.words(buffer_calls("query"))]
    own = re.search(r"CUDA support.*", context.run(unloaded, 1, mpirun_args=ob1).output)
    check(own, "Open MPI gave no answer")
    context.run(buffer_calls("query"), 1, mpirun_args=ob1, expect=[own[0] if own else ""])


CASES = [
    *collective_cases(),
    *paths.cases(),
    *selection.cases(),
    *profiler_cases(),
    *preload_cases(),
    *large_count_cases(),
]
