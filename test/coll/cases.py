"""Collectives on GPU buffers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from runner import NONZERO, Case, Context
from transfer.cases import require_huge_memory
from transfer.lanes import across_hosts

from . import algorithms, links, paths, selection

GPU = ["gpu"]
COMMUNICATORS = ["subcommunicators", "intercommunicator", "outstanding", "pending_transfer"]


def collectives(*arguments: str) -> list[str]:
    return ["test/coll/collectives", *arguments]


def corners(*arguments: str) -> list[str]:
    return ["test/coll/corners", *arguments]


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


def constructor_cases() -> Iterator[Case]:
    duplicates = Case("duplicates", ["test/coll/duplicates"], 5, reject=["smipc:"])
    yield duplicates
    yield replace(duplicates, name="duplicates-threads", command=[*duplicates.command, "threads=1"])
    yield across_hosts(paths.warning(duplicates), hosts=paths.UNEVEN, judge=lambda result: None)
    mixed = replace(duplicates, name="constructors", command=["test/coll/constructors"])
    yield mixed
    yield across_hosts(paths.warning(mixed), hosts=paths.UNEVEN, judge=lambda result: None)
    groups = replace(duplicates, name="create-group", command=["test/coll/create_group"])
    yield groups
    yield replace(groups, name="create-group-threads", command=[*groups.command, "threads=1"])
    yield across_hosts(paths.warning(groups), hosts=paths.UNEVEN, judge=lambda result: None)


def above_int_max(test: str, context: Context) -> None:
    require_huge_memory()
    context.run(["test/coll/large_counts", test], 2)


def large_count_cases() -> Iterator[Case]:
    def case(name: str, command: list[str], ranks: int) -> Case:
        return Case(f"large-counts/{name}", command, ranks, needs=[*GPU, "ompi6"])

    arrays = case("collectives", collectives("derived_types", "mixed_memory", "large=1"), 3)
    yield arrays
    yield replace(arrays, name="large-counts/never-staged", mca={"coll_smipc_large_size": 0})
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


CASES = [
    *collective_cases(),
    *constructor_cases(),
    *paths.cases(),
    *algorithms.cases(),
    *links.cases(),
    *selection.cases(),
    *large_count_cases(),
]
