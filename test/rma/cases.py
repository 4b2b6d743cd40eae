"""One-sided communication."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from gpu.sweeps import FATAL, WAYS, Tour, Way, sweep
from runner import Case, Result, check, full_tier, internal, on_true_gpus
from sanitized.variants import asan, tsan
from transfer.lanes import STATS, across_hosts

KINDS = "host,pinned,registered,device,pool,vmm,managed,vmm-fd,pool-fd"
ANYTHING = ["flavor=any", f"memory={KINDS}", f"origin={KINDS}"]
ENGINE = {"osc_smipc_host_windows": 1}
TURNS = {"FAKECUDA_MPS": 0}
MPS = {"FAKECUDA_MPS": 1}
TWO_GPUS = {"FAKECUDA_DEVICES": 2, "TEST_GPU_PER_RANK": 1}
HOST = ["memory=host", "origin=host"]
# Every piece is small, and operations queue up.
TIGHT = {
    "pml_smipc_tuning": "rma_in_flight=2,rma_atomics_per_lock=1,rma_scratch_max=4k,rma_cpu_max=0,"
    "rma_tables=1,rma_launch_size=0,pack_step=4k,host_reduce_step=4k"
}
COUNTERS = ["rma_direct", "rma_delegated", "rma_by_target", "rma_served", "rma_gpu_accumulates"]


def job(name: str, program: str, *arguments: str, ranks: int = 2) -> Case:
    needs = [] if all(word in arguments for word in HOST) else ["gpu"]
    return Case(name, [f"test/rma/{program}", *arguments], ranks, needs=needs)


def model(name: str, *arguments: str, ranks: int = 2) -> Case:
    return job(f"model/{name}", "model", *arguments, ranks=ranks)


def anything(name: str, *arguments: str, ranks: int = 2) -> Case:
    """The engine on every flavor of window and kind of memory."""
    return by_engine(model(name, *ANYTHING, *arguments, ranks=ranks))


def by_engine(case: Case) -> Case:
    """Its windows of host memory too."""
    return given(case, **ENGINE)


def given(case: Case, **mca: int | str) -> Case:
    return replace(case, mca={**case.mca, **mca})


def faked(case: Case, env: dict[str, int]) -> Case:
    return replace(case, env={**case.env, **env}, needs=["fake"])


def counts(case: Case, used: Sequence[str] = (), unused: Sequence[str] = ()) -> Case:
    def lines(names: Sequence[str]) -> list[str]:
        return [rf"smipc: rank \d+: {name} [1-9]" for name in names]

    return replace(given(case, **STATS), expect=lines(used), reject=lines(unused))


def left_to_targets(result: Result) -> None:
    check(result.counter("rma_by_target") > 0, "no operation was left to its target")
    check(result.counter("ucx_messages") > 0, "UCX was not used")


def on_two_hosts(case: Case) -> Case:
    return across_hosts(case, left_to_targets)


def judge_failure(name: str, status: int, said: str) -> str | None:
    if "an operation failed" in said and name not in re.sub("fakecuda: injecting.*", "", said):
        return "an error that does not name the call"
    return None if name in FATAL or said.count("windows recovered") == 2 else "did not recover"


TOUR = Tour(["test/rma/failures"], "an operation failed", judge_failure)


def sweep_case(name: str, *ways: Way) -> Case:
    mca = {"pml_smipc_tuning": "module_retry_max=1ms,open_retry=0ns"}
    return Case(
        f"fail/{name}", function=partial(sweep, TOUR, ways), needs=["fake"], timeout=60, mca=mca
    )


DEVICE = model("device")
MIXED = anything("every-kind", "windows=20", "epochs=8", ranks=3)
ATOMICS = job("atomics/device", "atomics", "threads=1", ranks=3)
SERVED_ATOMICS = job("atomics/pool", "atomics", "threads=1", "memory=pool", "origin=host,device")
ERRORS = ["out_of_range", "wrong_epoch", "bad_arguments", "attachments", "failed_creation"]
DYNAMIC_ERRORS = job("errors/dynamic", "errors", *ERRORS, "flavor=dynamic")
WINDOWS = job("windows/device", "windows", ranks=3)
MIXED_WINDOWS = job("windows/every-kind", "windows", f"memory=pool,{KINDS}", "origin=device,host")
HOST_WINDOW = model("host-window", "memory=host", "origin=device,pool")
NO_HOOKS = {"pml_smipc_hooks": 0}
LATE_COPIES = replace(
    job("plain-copies", "plain_copies", "threads=1", "memory=pool"),
    env={"FAKECUDA_LATE_US": 200000},
)

CASES = [
    counts(DEVICE, ["rma_direct", "rma_gpu_accumulates"], ["rma_by_target"]),
    MIXED,
    model("every-component", *ANYTHING, "seed=140", "windows=15", "epochs=6"),
    counts(model("dynamic", "flavor=dynamic"), ["rma_direct"]),
    # Open MPI's own components keep what they had.
    counts(model("host", "flavor=any", "windows=5", *HOST), unused=COUNTERS),
    counts(HOST_WINDOW, unused=COUNTERS),
    given(model("allocated-in-sm", "flavor=allocate", *HOST, ranks=3), osc="smipc,sm"),
    counts(model("allocated", "flavor=allocate", "origin=vmm,managed,host"), unused=COUNTERS),
    replace(
        counts(given(model("named-beneath", "flavor=dynamic"), osc="pt2pt"), ["rma_direct"]),
        needs=["gpu", "ompi4"],
    ),
    counts(by_engine(model("host-by-engine", "flavor=any", "windows=5", *HOST)), ["rma_served"]),
    counts(
        given(model("nothing-beneath", "memory=host", "origin=device,host"), osc="smipc"),
        ["rma_direct"],
    ),
    on_two_hosts(anything("every-kind", "windows=8", "epochs=6")),
    *internal(
        counts(faked(model("taking-turns", "seed=10", ranks=3), TURNS), ["rma_delegated"]),
        counts(faked(model("mps", "seed=20"), MPS), unused=["rma_delegated", "rma_by_target"]),
        counts(faked(model("two-gpus", "seed=30", ranks=4), TWO_GPUS), unused=["rma_by_target"]),
        faked(anything("two-gpus-every-kind", "seed=40", "windows=12", "epochs=8"), TWO_GPUS),
        counts(
            faked(model("no-peer-access", "seed=60"), {**TWO_GPUS, "FAKECUDA_PEER_ACCESS": 0}),
            ["rma_by_target"],
        ),
        counts(model("unmappable", "seed=70", "memory=pool,vmm,managed"), ["rma_by_target"]),
        counts(model("descriptors", "seed=80", "memory=vmm-fd,pool-fd"), unused=["rma_by_target"]),
        model("large", "seed=90", "size=6291456", "origin=device,host", "windows=2", "epochs=3"),
        given(anything("tight", "seed=100", "windows=6", "epochs=8"), **TIGHT),
        given(by_engine(model("cache-off", "seed=110", "flavor=any")), pml_smipc_ipc_cache=0),
        given(model("no-ipc", "seed=120"), pml_smipc_lanes="shm"),
        given(anything("ucx", "seed=130", "windows=6", "epochs=8"), pml_smipc_lanes="ucx"),
        full_tier(anything("long", "seed=1000", "windows=100", "epochs=10", ranks=3)),
    ),
    ATOMICS,
    SERVED_ATOMICS,
    job("atomics/host-window", "atomics", "flavor=allocate", "threads=1"),
    job("atomics/host", "atomics", *HOST, "threads=1", ranks=3),
    *internal(job("locks/device", "locks", ranks=3), on_two_hosts(job("locks", "locks"))),
    *internal(LATE_COPIES, given(replace(LATE_COPIES, name="plain-copies-no-hooks"), **NO_HOOKS)),
    job("reach/device", "reach", "flavor=dynamic"),
    by_engine(job("reach/host-by-engine", "reach", "flavor=dynamic", *HOST)),
    job("reach/host", "reach", "room_to_spare", *HOST),
    job("reach/host-window", "reach", "room_to_spare", "memory=host"),
    on_two_hosts(job("reach", "reach", "flavor=dynamic")),
    on_two_hosts(job("atomics", "atomics", "rounds=20", "origin=device,host")),
    job("errors/device", "errors", *ERRORS, ranks=3),
    DYNAMIC_ERRORS,
    job("errors/allocated", "errors", "out_of_range", "flavor=allocate"),
    job("errors/allocation-beneath", "errors", "failed_allocation", *HOST),
    given(job("errors/allocation", "errors", "failed_allocation", *HOST), **ENGINE),
    on_two_hosts(job("errors", "errors", *ERRORS, "flavor=dynamic")),
    WINDOWS,
    MIXED_WINDOWS,
    job("windows/allocated", "windows", "no_target", "flavor=allocate"),
    job("windows/dynamic", "windows", "absent_target", "flavor=dynamic", "memory=vmm-fd"),
    counts(job("windows/mapped", "windows", "absent_target"), ["rma_direct"], ["rma_served"]),
    on_two_hosts(job("windows", "windows")),
    on_true_gpus(job("crowded", "crowded")),
    faked(job("crowded-two-gpus", "crowded"), TWO_GPUS),
    counts(faked(job("crowded-mps", "crowded"), MPS), ["cpu_reductions"]),
    *internal(
        sweep_case("each-call-one-way", *WAYS.values()),
        *(
            full_tier(replace(sweep_case(name, way), env=MPS if index % 2 else TURNS))
            for index, (name, way) in enumerate(WAYS.items())
        ),
    ),
    *map(asan, [MIXED, HOST_WINDOW, SERVED_ATOMICS, DYNAMIC_ERRORS, MIXED_WINDOWS]),
    *map(tsan, [ATOMICS, SERVED_ATOMICS, MIXED_WINDOWS]),
]
