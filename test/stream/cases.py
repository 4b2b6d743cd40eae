"""Stream-ordered calls. Unless a case names another setup, the fake GPU is shared in turns."""

from __future__ import annotations

import os
import signal
from dataclasses import replace
from functools import partial
from typing import Any

from runner import NONZERO, Case, Context, Result, check, full_tier, internal
from transfer.lanes import STATS, UCX, across_hosts

MPS = {"FAKECUDA_MPS": 1}
GPU_EACH = {"FAKECUDA_DEVICES": 3, "TEST_GPU_PER_RANK": 1}
# Ranks 0 and 2 take turns, and rank 1 has a GPU of its own.
UNEVEN = {"FAKECUDA_DEVICES": 2, "TEST_GPU_PER_RANK": 1}
NO_PEER_ACCESS = {**GPU_EACH, "FAKECUDA_PEER_ACCESS": 0}
# Inboxes of 128 KiB.
SMALL_BUFFER = {"pml_smipc_tuning": "stream_buffer=256k"}
IMPATIENT = {"pml_smipc_tuning": "stream_timeout=100ms,stream_orphan_timeout=100ms"}
STRICT = {"pml_smipc_tuning": "stream_stray_timeout=100ms"}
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


def late_peer(name: str, words: str = "", **settings: Any) -> Case:
    def run(context: Context) -> None:
        job = context.start(["test/stream/delays", "late_peer", *words.split()], 2)
        job.wait(context.case.timeout, "has waited 0.1 s")
        (context.tmp / "warned").touch()
        context.finish(job).require(expect=["has waited 0.1 s"])

    return Case(name, function=run, **{"needs": ["gpu"], "mca": IMPATIENT, **settings})


def await_end(context: Context, test: str, status: int, expect: str) -> None:
    """Judges a job of endings.c by what the fake driver says of its kernels afterwards."""
    job = context.start(["test/stream/endings", *test.split()], 2)
    if test == "is_cancelled":
        # Like a scheduler, and unlike mpirun, whose SIGKILL may follow its SIGTERM at once.
        job.wait(context.case.timeout, expect)
        ranks = [int(file.suffix[1:]) for file in context.tmp.glob("polling.*")]
        for rank in ranks:
            os.kill(rank, signal.SIGTERM)
    context.finish(job).require(status, [expect], ["was released"])
    counts = [file.read_bytes() for file in context.tmp.glob("polling.*")]
    check(counts, "no kernel has polled")
    check(not any(b"".join(counts)), "a process ended while its kernel polled")


def ending(
    name: str, test: str, status: int, expect: str = "the stream waits", tuning: str = ""
) -> Case:
    return Case(
        f"ending/{name}",
        function=partial(await_end, test=test, status=status, expect=expect),
        needs=["fake"],
        env={**MPS, "FAKECUDA_POLLING_DIR": "@TMP@"},
        mca={"pml_smipc_tuning": f"stream_orphan_timeout=100s,stream_abort_delay=100s{tuning}"},
    )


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
STRAY = failing(
    "ordinary_send", *RELEASED, r"rank 1 has sent with an ordinary call \(tag 5", mca=STRICT
)
FAILURES = [
    STRAY,
    failing("failure_is_fatal", "the job ends because", status=NONZERO, reject=["was released"]),
    failing("free_reports_the_failure", "a graph ran while requests"),
    failing("graph_amid_requests", *RELEASED, "a graph ran while requests"),
    failing("launch_fails", *RELEASED, "cuLaunchKernel", "because a peer has", needs=["fake"]),
    failing("peer_dies", RELEASED[0], "rank 1 of a stream's .* has died", status=NONZERO),
]
DELAYS = [
    case("late-beside-ordinary", "delays", "late_beside_ordinary_messages", mca=STRICT),
    late_peer("late-peer"),
    case("stopped", "delays", "stopped_amid_replays", ranks=3, mca=IMPATIENT, reject=["failed"]),
]
ENDINGS = [
    ending("exit", "exits", 42),
    ending("exit-many-blocks", "exits size=4194304", 42),
    ending("exit-handler", "exit_handler_waits", 42, "are skipped", ",stream_exit_timeout=1s"),
    ending("abort", "aborts", 42),
    ending("fatal-error", "makes_fatal_error", NONZERO),
    *(
        ending(number.name, f"gets_signal signal={number.value}", 128 + number)
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1)
    ),
    ending("cancelled", "is_cancelled", 128 + signal.SIGTERM),
    ending("peer-dies", "peer_dies", 1, "has died(.|\n)*the job ends", ",stream_abort_delay=0s"),
    ending("killed", "kernel_outlives_its_process", 42, "the kernel has ended"),
]
SURVIVALS = [
    case(test.replace("_", "-"), "endings", test)
    for test in (
        "outlives_signals_and_children",
        "exit_handler_uses_the_stream",
        "no_waiting_kernel_after_exit",
    )
]
MIXED = case("mixed", "messages", f"every_size tags_in_any_order {STATUSES}", ranks=3)
REASONS = [
    "no CUDA stream",
    "1024 requests",
    "user-defined",
    "graph capture",
    "no topology",
    "differ in size",
    "is NULL",
    "only some blocks",
]
ONE_LAUNCH = case("one-launch", "costs", "one_launch_for_a_wait one_launch_for_a_small_sum")
BLOCKS = case("blocks", "blocks", HOST_KINDS, ranks=3)
NEIGHBOURS = case("neighbours", "neighbours", HOST_KINDS, ranks=4)
SHARES = case("shares", "shares", HOST_KINDS, ranks=3)
PERSISTENT = case("persistent", "persistent", f"sendrecv restarts outlive {HOST_KINDS}", ranks=3)
OBJECTS = case(
    "objects", "objects", "duplicates other_groups multiplex progress unused_duplicate", ranks=3
)
LOANS = case(
    "loans",
    "loans",
    "messages reductions freed_buffers memory=device,vmm-fd",
    ranks=3,
)
VMM_LOANS = case(
    "vmm-loans", "loans", "graph_without_mpi messages reductions replaced_mapping vmm=1"
)
LENT_SCRATCH = case("lent-scratch", "loans", "reductions_beside_a_pool", ranks=3, mca={})
LATE_LOAN = case("late-loan", "loans", "graph_without_mpi")
OUTLIVED = case("outlived-loan", "loans", "graph_outlives_memory")
MATCHING = case(
    "matching", "matching", "any_tag any_source without_a_wait memory=device,pool,host", ranks=3
)
ANY_SOURCE = case("any-source", "matching", "any_source memory=device,pool,host", ranks=4)
REPEATED = case("repeated", "messages", "tags_in_any_order repeats=3 memory=device,device,pool")
ORDINARY_RANK = case(
    "ordinary-rank", "matching", "ordinary_rank", expect=["ANY_SOURCE needs"], reject=[]
)
PATTERNS = [BLOCKS, NEIGHBOURS, SHARES, PERSISTENT, OBJECTS]
# The tests count the launches too.
ONE_WAIT = [
    case("one-wait/blocks", "blocks", "launches=1 rounds=4", ranks=3, reject=NO_CPU),
    case("one-wait/neighbours", "neighbours", "grid launches=1", ranks=4, reject=NO_CPU),
]

CASES = [
    *PATTERNS,
    LOANS,
    VMM_LOANS,
    LENT_SCRATCH,
    LATE_LOAN,
    OUTLIVED,
    REPEATED,
    across_hosts(ANY_SOURCE, lambda result: None, "hosta:1,hostb:3"),
    MATCHING,
    ORDINARY_RANK,
    case(
        "persistent-refusals",
        "persistent",
        "refusals",
        expect=[
            "Give it to MPIX_Start_enqueue",
            "started already",
            "listed twice",
            "1024 requests",
        ],
        reject=[],
    ),
    case(
        "multiplex-refusals",
        "objects",
        "multiplex_refusals",
        expect=["not multiplexed", "no stream of that index"],
        reject=[],
    ),
    *SUITE,
    *FAILURES,
    *DELAYS,
    *ENDINGS,
    failing("refusals", *REASONS),
    failing("truncation_is_fatal", "longer than its buffer", status=NONZERO),
    case("nothing-is-freed", "errors", f"nothing_is_freed {HOST_KINDS}"),
    replace(HOST_MESSAGES, name="ucx/messages", mca={**HOST_MESSAGES.mca, **UCX}),
    across_hosts(case("graphs", "graphs", "replays_among_plain_calls"), used_both_paths),
    across_hosts(case("collectives", "collectives", "exact=1"), used_both_paths, "hosta:3,hostb:1"),
    *internal(
        *(
            on_fake(each, "mps", MPS)
            for each in [*SUITE, *FAILURES, *DELAYS, *SURVIVALS, ONE_LAUNCH]
        ),
        *(on_fake(each, "mps", MPS) for each in [SHARES, PERSISTENT, *ONE_WAIT]),
        *(
            on_fake(each, "mps", MPS)
            for each in [LOANS, VMM_LOANS, LENT_SCRATCH, LATE_LOAN, OUTLIVED, MATCHING]
        ),
        *(on_fake(each, "gpu-each", GPU_EACH) for each in [LOANS, SHARES]),
        on_fake(LOANS, "uneven", UNEVEN),
        replace(LOANS, name="no-hooks/loans", mca={**SMALL_BUFFER, "pml_smipc_hooks": 0}),
        replace(OUTLIVED, name="no-hooks/outlived-loan", mca={"pml_smipc_hooks": 0}),
        case("ucx/matching", "matching", "any_tag any_source without_a_wait", mca=UCX),
        on_fake(MATCHING, "no-peer-access", {**NO_PEER_ACCESS, "FAKECUDA_DEVICES": 2}, reject=[]),
        replace(STRAY, name="ucx/ordinary-send", mca={**STRICT, **UCX}),
        replace(STRAY, name="wild/ordinary-send", command=[*STRAY.command, "wild=1", "size=99999"]),
        failing("free_is_not_told", *RELEASED, "refused to tell its graphs", needs=["fake"]),
        case("last-does-all", "delays", "last_to_arrive_does_all", needs=["fake"]),
        on_fake(case("helpers-leave", "costs", "helpers_leave"), "mps", MPS),
        case("graphs-give-back", "costs", "graphs_give_back", needs=["fake"]),
        replace(BLOCKS, name="ucx/blocks", mca={**BLOCKS.mca, **UCX}),
        case("one-rank/blocks", "blocks", ranks=1),
        case("one-rank/shares", "shares", ranks=1),
        full_tier(case("many-ranks/barrier", "blocks", "barrier", ranks=18, needs=["fake"])),
        on_fake(MIXED, "gpu-each", GPU_EACH),
        full_tier(on_fake(MIXED, "whole-blocks", {**GPU_EACH, "FAKECUDA_THREADS": 1024})),
        on_fake(MIXED, "uneven", UNEVEN, reject=[WARNING, OVERRUNS]),
        on_fake(MIXED, "no-peer-access", NO_PEER_ACCESS, expect=["no peer access"], reject=[]),
        on_fake(
            failing("memory_of_another_gpu", "another GPU"), "two-gpus", {"FAKECUDA_DEVICES": 2}
        ),
        case("duplicate-fails", "objects", "duplicate_fails", needs=["fake"], reject=[]),
        failing("setup_fails_on_one_rank", "MiB of device memory", needs=["fake"]),
        late_peer("ucx/late-peer", "memory=host", mca={**IMPATIENT, **UCX}),
        replace(
            failing("launch_fails", *RELEASED, words="memory=host", needs=["fake"]),
            name="ucx/launch-fails",
            mca=UCX,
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
