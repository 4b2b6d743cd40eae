"""Stream-ordered calls. Unless a case names another setup, the fake GPU is shared in turns."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from runner import NONZERO, Case, Result, check, full_tier, internal
from transfer.lanes import STATS, UCX, across_hosts

MPS = {"FAKECUDA_MPS": 1}
GPU_EACH = {"FAKECUDA_DEVICES": 3, "TEST_GPU_PER_RANK": 1}
# Ranks 0 and 2 take turns, and rank 1 has a GPU of its own.
UNEVEN = {"FAKECUDA_DEVICES": 2, "TEST_GPU_PER_RANK": 1}
NO_PEER_ACCESS = {**GPU_EACH, "FAKECUDA_PEER_ACCESS": 0}
# Fragments of 64 KiB, and no wait that would outlast its case.
SMALL_BUFFER = {"pml_smipc_tuning": "stream_buffer=256k,stream_timeout=30s"}
IMPATIENT = {"pml_smipc_tuning": "stream_timeout=300ms"}
DEVICE_KINDS = "memory=device,pool,vmm"
HOST_KINDS = "memory=host,device,pinned"
WARNING = r"smipc: (?!rank \d+: \w+ \d)"
OVERRUNS = r"stream_overruns [1-9]"
JOBS = r"stream_jobs [1-9]"
RELEASED = ["rank 0 was released", "rank 1 was released"]
# Those that want no status, and so need no CPU on device memory.
PLAIN = (
    "every_size in_stream_order tags_in_any_order as_many_as_fit unexpected_messages "
    "communicators_of_one_stream datatypes"
)
STATUSES = "self_and_nobody truncation"


def case(name: str, program: str, words: str = "", **settings: Any) -> Case:
    defaults = {"ranks": 2, "needs": ["gpu"], "mca": {**SMALL_BUFFER, **STATS}, "reject": [WARNING]}
    return Case(name, [f"test/stream/{program}", *words.split()], **{**defaults, **settings})


def on_fake(base: Case, setup: str, env: dict[str, Any], **changes: Any) -> Case:
    return replace(base, name=f"{setup}/{base.name}", env=env, needs=["fake"], **changes)


def failing(test: str, *expect: str, words: str = "", **settings: Any) -> Case:
    settings = {"expect": expect, "reject": [], **settings}
    return case(test.replace("_", "-"), "errors", f"{test} {words}", **settings)


def used_both_paths(result: Result) -> None:
    for rank in range(4):
        check(result.counter("stream_jobs", rank) > 0, f"rank {rank} gave its thread no job")
        check(result.counter("ucx_messages", rank) > 0, f"rank {rank} did not use UCX")


NO_CPU = [WARNING, OVERRUNS, JOBS]
MESSAGES = case("messages", "messages", f"{PLAIN} {DEVICE_KINDS}", reject=NO_CPU)
HOST_MESSAGES = case("host-messages", "messages", f"{PLAIN} {STATUSES} {HOST_KINDS}", expect=[JOBS])
COLLECTIVES = case("collectives", "collectives", DEVICE_KINDS, ranks=3, reject=NO_CPU)
GRAPHS = case("graphs", "graphs", DEVICE_KINDS, ranks=3, reject=NO_CPU)
HOST_GRAPHS = case("host-graphs", "graphs", f"{HOST_KINDS} steps=30", ranks=3, expect=[JOBS])
SUITE = [
    MESSAGES,
    HOST_MESSAGES,
    COLLECTIVES,
    GRAPHS,
    HOST_GRAPHS,
    case("statuses", "messages", f"{STATUSES} {DEVICE_KINDS}"),
    case("host-collectives", "collectives", HOST_KINDS, ranks=3),
    case("two-streams", "messages", "two_streams"),
]
FAILURES = [
    failing("nobody_sends", *RELEASED, "has waited 0.3 s", mca=IMPATIENT),
    failing("graph_amid_requests", *RELEASED, "a graph ran while requests"),
    failing("launch_fails", *RELEASED, "cuLaunchKernel", "because a peer has", needs=["fake"]),
    failing("peer_dies", RELEASED[0], "rank 1 of a stream's .* has died", status=NONZERO),
]
MIXED = case("mixed", "messages", f"every_size tags_in_any_order {STATUSES}", ranks=3)
REASONS = ["no wildcards", "no CUDA stream", "1024 requests", "user-defined", "graph capture"]
ONE_LAUNCH = case("one-launch", "costs", "one_launch_for_a_wait one_launch_for_a_small_sum")

CASES = [
    *SUITE,
    *FAILURES,
    failing("refusals", *REASONS),
    failing("truncation_is_fatal", "longer than its buffer", status=NONZERO),
    case("nothing-is-freed", "errors", f"nothing_is_freed {HOST_KINDS}"),
    replace(HOST_MESSAGES, name="ucx/messages", mca={**HOST_MESSAGES.mca, **UCX}),
    across_hosts(case("graphs", "graphs", "replays_among_plain_calls"), used_both_paths),
    across_hosts(case("collectives", "collectives", "exact=1"), used_both_paths, "hosta:3,hostb:1"),
    *internal(
        *(on_fake(each, "mps", MPS) for each in [*SUITE, *FAILURES, ONE_LAUNCH]),
        on_fake(MIXED, "gpu-each", GPU_EACH),
        on_fake(MIXED, "uneven", UNEVEN, reject=[WARNING, OVERRUNS]),
        on_fake(MIXED, "no-peer-access", NO_PEER_ACCESS, expect=["no peer access"], reject=[]),
        on_fake(
            failing("memory_of_another_gpu", "another GPU"), "two-gpus", {"FAKECUDA_DEVICES": 2}
        ),
        failing("setup_fails_on_one_rank", "MiB of device memory", needs=["fake"]),
        replace(
            failing("nobody_sends", *RELEASED, words="memory=host"),
            name="ucx/nobody-sends",
            mca={**IMPATIENT, **UCX},
        ),
        case("no-kernel-polls", "costs", "no_kernel_polls", needs=["fake"]),
        case("memory-comes-back", "costs", "memory_comes_back", needs=["fake"], mca={}),
        case("large", "messages", "every_size largest=50000000", mca=STATS, reject=NO_CPU),
        case("managed", "messages", "every_size memory=managed", reject=NO_CPU),
        case("one-rank", "collectives", ranks=1),
        case("one-queue", "graphs", HOST_KINDS, ranks=3, env={"CUDA_DEVICE_MAX_CONNECTIONS": 1}),
        full_tier(case("many-ranks", "collectives", "bcast alltoall", ranks=11, needs=["fake"])),
    ),
]
