"""The progress thread: under the engine's own operations, and under ordinary calls."""

from __future__ import annotations

from dataclasses import replace

from gpu import cases as gpu
from runner import NONZERO, Case, Result, check, internal
from sanitized.variants import asan, tsan
from transfer.lanes import SUITE, across_hosts, counted, over_ucx

ON = {"pml_smipc_progress_thread": 1}
HOLDS = "progress-thread"
ONE_WARNING = {
    "expect": ["smipc: no-progress-thread"],
    "reject": [r"no-progress-thread[\s\S]*no-progress-thread"],
}


def absent(name: str, *arguments: str, **mca: int | str) -> Case:
    needs = ["gpu"] if any(word.startswith(("from=", "to=")) for word in arguments) else []
    return Case(name, ["test/progress/absent", *arguments], 2, mca={**ON, **mca}, needs=needs)


def with_thread(case: Case) -> Case:
    return replace(case, mca={**case.mca, **ON})


def used_ucx(result: Result) -> None:
    for rank in range(4):
        check(result.counter("ucx_bytes", rank) > 12 << 20, f"rank {rank} did not use UCX")


HOST = absent("host")
STAGED = counted(absent("staged", "from=device", "to=device", pml_smipc_lanes="shm"), ["staged"])
UCX_DEVICE = over_ucx(absent("device", "from=device", "to=pool"))
UCX_THREADS = over_ucx(absent("threads", "threads=1"))
GPU = ["capture-blocking-streams", "capture-elsewhere-mps"]

CASES = [
    *internal(
        Case("holds", ["test/unit/plain", HOLDS, "fork=1"], **ONE_WARNING),
        asan(Case("holds", ["sanitize-address/test/unit/plain", HOLDS])),
        tsan(Case("holds", ["sanitize-thread/test/unit/plain", HOLDS])),
    ),
    counted(absent("pipeline", pml_smipc_single_copy=0), ["pipeline"]),
    STAGED,
    counted(absent("bounce", "from=pool", "to=vmm"), ["bounce"]),
    counted(absent("descriptors", "from=vmm-fd", "to=vmm-fd"), ["ipc"]),
    counted(absent("cache-off", "from=device", "to=device", pml_smipc_ipc_cache=0), ["ipc"]),
    over_ucx(HOST),
    UCX_DEVICE,
    UCX_THREADS,
    across_hosts(HOST, used_ucx),
    replace(
        absent("no-finalize", "finalize=0", "from=device", "to=pool", pml_smipc_lanes="ucx"),
        status=NONZERO,
        expect=["leaving without MPI_Finalize"],
        reject=[r"[Ss]ignal:? \d|smipc: |fakecuda"],
    ),
    with_thread(Case("matching", SUITE["matching"].command, SUITE["matching"].ranks)),
    *(with_thread(case) for case in gpu.CASES if case.name in GPU),
    *map(tsan, [STAGED, UCX_DEVICE, UCX_THREADS]),
]
