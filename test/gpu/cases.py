"""What is particular to GPUs: caches, kinds of memory, ordering, contexts and failures."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from runner import NONZERO, Case, Context, check, internal, on_true_gpus

from . import expandable, sites, sweeps
from .sweeps import CRASH

MIB = 1 << 20
TWO_GPUS = {"FAKECUDA_DEVICES": 2}
MPS = {"FAKECUDA_MPS": 1}
# The fake's kernels are a thread's work, so they need far longer than a GPU's.
PATIENT = {"pml_smipc_tuning": "waiter_timeout=2ms,waiter_linger=1ms,waiter_lifetime=5ms"}
OLD_DRIVER = {"FAKECUDA_VERSION": 12040}
NO_HOOKS = {"pml_smipc_hooks": 0}
STATS = {"pml_smipc_stats": 1}
STICKY = [r"CUDA_ERROR_ILLEGAL_ADDRESS", r"earlier"]


def case(name: str, program: str, words: str, need: str = "gpu", **settings: Any) -> Case:
    """Two ranks and no word from smipc, unless the settings say otherwise."""
    settings = {"ranks": 2, "reject": ["smipc"], **settings}
    return Case(name, [f"test/gpu/{program}", *words.split()], needs=[need], **settings)


def fake_case(name: str, function: Callable[[Context], None], **settings: Any) -> Case:
    return Case(name, function=function, needs=["fake"], **settings)


def takes_path(
    context: Context, words: str, paths: Sequence[str], fallback: str = "", cause: str = ""
) -> None:
    """The large messages take one of the paths. A fallback is counted, and reported once."""
    command = ["test/gpu/lifetime", "chosen_devices", *words.split()]
    result = context.run(command, ranks=2, mca=STATS)
    moved = sum(result.counter(f"{path}_bytes") for path in paths)
    check(moved >= 2 * 6 * 9 * MIB, f"only {moved} bytes went by {paths}")
    remarks = re.sub(r"smipc(: rank \d+| totals): .*", "", result.output)
    if fallback:
        check(result.counter(f"fallback_{fallback}") > 0, f"no fallback_{fallback} was counted")
        if fallback == "hidden_gpu":
            opens = [int(n) for n in re.findall(r"^opened (\d+) handles", result.output, re.M)]
            check(len(opens) == 2 and max(opens) <= 1, f"the ranks tried {opens} handles")
        warnings = [line for line in remarks.splitlines() if re.search(cause, line)]
        check(1 <= len(warnings) <= 2, f"{len(warnings)} lines of 2 ranks name /{cause}/")
    else:
        check("smipc" not in remarks, "an unexpected warning")


def path_case(name: str, words: str, env: dict[str, Any], *paths: str, **fallback: str) -> Case:
    return fake_case(name, partial(takes_path, words=words, paths=paths, **fallback), env=env)


def beside_kernel(name: str, options: str) -> Case:
    return case(f"beside-{name}", "ordering", f"a_kernel_runs_meanwhile {options}")


STALE = "same_address_again overlapping_allocations overlapping_blocks"
CACHES = [
    case("stale-mappings", "caches", STALE),
    case("many-exports", "caches", "overlapping_blocks_among_many", "fake"),
    case(
        "freed-memory",
        "caches",
        "mappings_are_reused a_barrier_returns_freed_memory memory_stays_flat "
        "small_messages_open_nothing",
    ),
    case("crowd-of-buffers", "caches", "a_crowd_of_buffers"),
    case(
        "entry-limit",
        "caches",
        "more_in_flight_than_entries limits_hold small_allocations_stay_bounded entries=2",
        mca={"pml_smipc_ipc_cache_entries": 2, "pml_smipc_ipc_min_uses": 1},
    ),
    case(
        "byte-limit",
        "caches",
        f"limits_hold bytes={20 * MIB}",
        mca={"pml_smipc_ipc_cache_bytes": 20 * MIB},
    ),
    case(
        "cache-off",
        "caches",
        "closed_before_completion more_in_flight_than_entries overlapping_allocations",
        "fake",
        mca={"pml_smipc_ipc_cache": 0},
    ),
]

MEMORY = [
    case(
        "memory-kinds",
        "memory",
        "pool_and_vmm_stay_on_the_device kinds_take_turns vmm_chunks managed_against_every_kind "
        "the_program_can_pin_what_it_sent a_partly_pinned_buffer a_send_to_self_is_one_copy",
    ),
    case("managed-on-cpu", "memory", "managed_memory_stays_with_the_cpu"),
    case(
        "managed-on-gpu",
        "memory",
        "managed_memory_stays_with_the_cpu managed_against_every_kind on_cpu=0",
        mca={"pml_smipc_managed_on_cpu": 0},
    ),
    case("vmm-on-the-host", "memory", "vmm_on_the_host"),
    case(
        "vmm-on-the-host-two-gpus",
        "memory",
        "host_vmm_goes_to_the_ranks_gpu threads=1",
        "fake",
        env={**TWO_GPUS, "TEST_GPU_PER_RANK": 1},
    ),
    case(
        "pointer-queries",
        "memory",
        "a_host_buffer_costs_one_query a_device_buffer_costs_one_query",
        "fake",
    ),
]

DESCRIPTORS = (
    "freed_memory_comes_back every_layout_goes_by_ipc a_collective_maps_them_at_once "
    "short_lived_pool_memory_is_not_mapped many_requests_at_once"
)
SHARING = [
    case("descriptors", "sharing", DESCRIPTORS),
    case(
        "descriptors-two-gpus",
        "sharing",
        DESCRIPTORS,
        "fake",
        env={**TWO_GPUS, "TEST_GPU_PER_RANK": 1},
    ),
    case(
        "descriptors-one-entry",
        "sharing",
        "a_collective_maps_them_at_once many_requests_at_once",
        mca={"pml_smipc_ipc_cache_entries": 1},
    ),
    *(
        case(
            f"descriptors-{step}-fails",
            "sharing",
            "a_refusal_means_the_bounce_buffer",
            "fake",
            env={"FAKECUDA_FAIL": call},
            expect=[f"smipc: {call} failed"],
            reject=[],
        )
        for step, call in [
            ("export", "cuMemExportToShareableHandle"),
            ("import", "cuMemImportFromShareableHandle"),
        ]
    ),
]

SERVES = "it_serves_where_it_may"
ALL_WAITING = f"{SERVES} it_sees_new_bytes_at_an_old_address it_ends_with_a_receive_pending"
WHOLE_BLOCKS = {**MPS, "FAKECUDA_THREADS": 1024}
LEADS = "it_starts_as_the_programs_kernel_ends"
LEADING = {"pml_smipc_tuning": "waiter_timeout=20ms,waiter_lifetime=20ms,waiter_lead=1s"}
WAITING = [
    case("waiter-leads", "waiting", LEADS, env=MPS, mca=LEADING),
    case("waiter-leads-threads", "waiting", f"{LEADS} threads=1", env=MPS, mca=LEADING),
    case(
        "waiter-leads-no-hooks",
        "waiting",
        f"{LEADS} allowed=0",
        env=MPS,
        mca={**LEADING, **NO_HOOKS},
    ),
    case("waiter", "waiting", ALL_WAITING, env=MPS, mca=PATIENT),
    case("waiter-strided", "waiting", f"{SERVES} strided=1", env=MPS, mca=PATIENT),
    case("waiter-whole-block", "waiting", SERVES, "fake", env=WHOLE_BLOCKS, mca=PATIENT),
    case("waiter-closing", "waiting", f"{SERVES} pause=30", env=MPS),
    case("waiter-taking-turns", "waiting", SERVES, mca=PATIENT),
    case(
        "waiter-two-gpus",
        "waiting",
        SERVES,
        "fake",
        env={**TWO_GPUS, "TEST_GPU_PER_RANK": 1},
        mca=PATIENT,
    ),
    case(
        "waiter-blocking-launches",
        "waiting",
        f"{SERVES} allowed=0",
        env={**MPS, "CUDA_LAUNCH_BLOCKING": 1},
        mca=PATIENT,
    ),
    case("waiter-threads", "waiting", f"{SERVES} threads=1", env=MPS, mca=PATIENT),
    case(
        "waiter-threads-settings-of-0.2.0",
        "waiting",
        f"{SERVES} threads=1",
        env=MPS,
        mca={**PATIENT, "pml_smipc_waiting_kernel": 2, "pml_smipc_whole_context": 2},
    ),
    case(
        "waiter-off", "waiting", f"{SERVES} allowed=0", env=MPS, mca={"pml_smipc_waiting_kernel": 0}
    ),
]

ORDERING = [
    case("first-send", "ordering", "a_first_send_needs_no_progress"),
    on_true_gpus(case("crowded", "crowded", "")),
    case("crowded-mps", "crowded", "", "fake", env=MPS),
    case("neighbouring-ints", "ordering", "neighbouring_ints", ranks=4),
    case(
        "ordering",
        "ordering",
        "a_send_follows_a_plain_copy completion_holds_on_any_stream small_sends_head_to_head",
        env={"FAKECUDA_DELAY_US": 2000, "FAKECUDA_LATE_US": 200000},
    ),
    case(
        "ordering-new-flags",
        "ordering",
        "a_send_follows_a_plain_copy_after_new_flags",
        env={"FAKECUDA_LATE_US": 200000},
        mca={"pml_smipc_managed_on_cpu": 0},
    ),
    *(
        case(
            f"ordering-threads{suffix}",
            "ordering",
            "a_send_follows_a_plain_copy threads=1",
            env={"FAKECUDA_DELAY_US": 2000, "FAKECUDA_LATE_US": 200000},
            mca=mca,
        )
        for suffix, mca in [
            ("", {}),
            ("-no-hooks", {**NO_HOOKS, "pml_smipc_tuning": "slow_wait_warning=3600s"}),
        ]
    ),
    case(
        "stream-aware", "ordering", "a_send_follows_the_streams", mca={"pml_smipc_stream_aware": 1}
    ),
    case("absent-senders", "ordering", "senders_compute_outside_mpi", ranks=3),
    case("absent-sender", "ordering", "senders_compute_outside_mpi", "fake"),
    beside_kernel("kernel", ""),
    case("beside-kernel-stale", "ordering", "stale_mappings_beside_a_kernel"),
    case("beside-kernel-irregular", "ordering", "first_irregular_layout_beside_a_kernel"),
    case(
        "beside-kernel-irregular-cold", "ordering", "first_irregular_layout_beside_a_kernel cold=1"
    ),
    *(
        case(
            f"lossy-peer-beside-{name}",
            "ordering",
            f"first_peer_message_beside_a_kernel {options}",
            "fake",
            env={**TWO_GPUS, "TEST_GPU_PER_RANK": 1, "FAKECUDA_PEER_LOSS": 2},
            reject=["smipc: (?!.*came back wrong)"],
        )
        for name, options in [("kernel", ""), ("kernel-cold", "cold=1"), ("full-gpu", "fill_gpu=1")]
    ),
    case("beside-kernel-sum", "ordering", "sums_beside_a_kernel"),
    case("beside-full-gpu-sum", "ordering", "sums_beside_a_kernel fill_gpu=1", "fake"),
    beside_kernel("kernel-on-default-stream", "default_stream=1"),
    case("old-driver", "ordering", "blocking_streams_stay_apart", "fake", env=OLD_DRIVER),
    beside_kernel("kernel-threads", "threads=1"),
    beside_kernel("kernel-pool-threads", "memory=pool threads=1"),
    case("beside-kernel-stale-threads", "ordering", "stale_mappings_beside_a_kernel threads=1"),
    case("beside-kernel-no-hooks", "ordering", "a_kernel_runs_meanwhile", mca=NO_HOOKS),
    case(
        "unseen-kernel-is-named",
        "ordering",
        "a_first_message_waits_for_an_unseen_kernel threads=1",
        mca={**NO_HOOKS, "pml_smipc_tuning": "blocked_warning=5ms"},
        expect=["waiting for the program's kernels.*pml_smipc_hooks"],
        reject=[],
    ),
    beside_kernel("kernel-on-default-stream-threads", "default_stream=1 threads=1"),
    replace(beside_kernel("kernel-by-ucx", "threads=1"), mca={"pml_smipc_lanes": "ucx"}),
    beside_kernel("kernel-vmm", "memory=vmm"),
    on_true_gpus(beside_kernel("full-gpu", "fill_gpu=1")),
    on_true_gpus(beside_kernel("full-gpu-pool", "fill_gpu=1 memory=pool")),
    replace(
        beside_kernel("full-gpu-each", "fill_gpu=1"),
        needs=["fake"],
        env={**TWO_GPUS, "TEST_GPU_PER_RANK": 1},
    ),
]

CONTEXTS = [
    # The driver lets only one context of a device open a peer's handles.
    case("two-contexts", "contexts", "two_contexts", reject=["smipc: (?!.*INVALID_HANDLE)"]),
    case("two-devices", "contexts", "two_devices", "fake", env=TWO_GPUS),
    case("green-context", "contexts", "a_green_context"),
    *(
        case(
            f"host-functions-{level}",
            "host_functions",
            f"level={level}",
            expect=["smipc: .* called from a CUDA host function"],
            reject=["smipc: (?!.*CUDA host function)"],
        )
        for level in ["serialized", "multiple"]
    ),
    case("dying-contexts", "contexts", "contexts_come_and_go reset_in_mid_run"),
    case("threads", "contexts", "threads_without_a_context threads=1"),
    replace(
        case("sticky-error", "contexts", "a_sticky_error warm=1", expect=STICKY, reject=CRASH),
        needs=["gpu", "no-mps"],
    ),
    case("sticky-error-first", "contexts", "a_sticky_error", "fake", expect=STICKY, reject=CRASH),
    case(
        "sticky-error-fatal",
        "contexts",
        "a_sticky_error fatal=1",
        "fake",
        status=NONZERO,
        expect=STICKY,
        reject=CRASH,
    ),
]

CAPTURES = [
    *(case(f"capture-elsewhere-{n}", "captures", f"threads=1 first={n}") for n in range(4)),
    case("capture-elsewhere-mps", "captures", "threads=1", "fake", env=MPS),
    case("capture-elsewhere-old-driver", "captures", "threads=1", "fake", env=OLD_DRIVER),
    case("capture-blocking-streams", "captures", "blocking=1", env=MPS),
    case("capture-blocking-streams-old-driver", "captures", "blocking=1", "fake", env=OLD_DRIVER),
    case("capture-any-stream", "captures", "", env=MPS),
    case("capture-any-stream-ptsz", "captures", "first=1 ptsz=1"),
    case("capture-any-stream-old-driver", "captures", "first=1", "fake", env=OLD_DRIVER),
    case("capture-elsewhere-no-hooks", "captures", "threads=1", mca=NO_HOOKS),
    case("capture-blocking-streams-no-hooks", "captures", "blocking=1", mca=NO_HOOKS),
]

HEARD = (
    "every_kind_is_heard a_free_is_announced_at_once a_context_wait_closes_stale_mappings "
    "memory_comes_back_outside_mpi the_program_opens_a_handle_at_a_stale_address "
    "a_barrier_passes_a_waiting_stream pool_memory_overlaps_after_a_context_wait"
)
RETURNS = "any_collective_returns_freed_memory"
SMALL_GPU = {"FAKECUDA_MEMORY_MIB": 256}
# The peer's context is idle, but the fake needs a turn of the CPU to show that.
LONG_FENCE = {"pml_smipc_tuning": "fence_timeout=60s"}
LONG_UNMAP = {"pml_smipc_tuning": "stale_mapping_timeout=1s"}
HOOKS = [
    case("hooks", "hooks", HEARD, mca=LONG_UNMAP),
    case("hooks-threads", "hooks", f"{HEARD} threads=1", mca=LONG_UNMAP),
    case("hooks-other-thread", "hooks", "another_thread_launches_during_a_wait threads=1"),
    case("hooks-collectives", "hooks", RETURNS, "fake", env=SMALL_GPU, mca=LONG_FENCE),
    case("hooks-absent-peer", "hooks", "a_peer_that_has_left_holds_up_nothing", "fake"),
    case(
        "hooks-no-search",
        "hooks",
        "a_barrier_does_not_search",
        "fake",
        mca={"pml_smipc_tuning": "reclaim_interval=60s"},
    ),
    case("hooks-fork", "hooks", "a_child_frees_in_peace", "fake", mca={"mpi_warn_on_fork": 0}),
    case(
        "hooks-after-ucx",
        "hooks",
        f"every_kind_is_heard {RETURNS}",
        "fake",
        env={**SMALL_GPU, **expandable.UCX_HOOKS},
        mca=LONG_FENCE,
        reject=["smipc", "UCX"],
    ),
    # As with a UCX that is linked with -z now, and that no component of Open MPI's has loaded.
    case(
        "hooks-bound-at-load",
        "hooks",
        "every_kind_is_heard signals_stay_the_programs",
        env={"LD_BIND_NOW": 1},
        mca={"osc": "sm", "btl": "self", "mtl": "^ofi", "coll": "basic,libnbc"},
    ),
    case("hooks-off", "hooks", "every_kind_is_heard missing=4", mca=NO_HOOKS),
    case(
        "hooks-unproven",
        "hooks",
        "every_kind_is_heard missing=4",
        "fake",
        env={"FAKECUDA_FAIL": "cuGetProcAddress"},
    ),
    case("stale-mappings-no-hooks", "caches", STALE, mca=NO_HOOKS),
    case("freed-memory-no-hooks", "caches", "a_barrier_returns_freed_memory", mca=NO_HOOKS),
    case("crowd-of-buffers-no-hooks", "caches", "a_crowd_of_buffers", mca=NO_HOOKS),
]


def without_kernels(name: str, error: int, advice: str, words: str = "", **env: int) -> Case:
    """Loading fails with this CUresult, and the one piece of advice fits it."""
    return case(
        f"no-kernels-{name}",
        "exhausted",
        f"every_layout_goes_without_kernels {words}",
        "fake",
        env={"FAKECUDA_FAIL": f"cuModuleLoadData:1+:{error}", **env},
        expect=[f"smipc: .*{advice}"],
        reject=[f"smipc: (?!.*{advice})"],
    )


RESOURCES = [
    case(
        "no-memory-left",
        "exhausted",
        "a_full_gpu_delivers",
        "fake",
        env={"FAKECUDA_MEMORY_MIB": 256},
        reject=["Rebuild", "failed with"],
    ),
    case(
        "no-kernels-under-nsight-compute",
        "exhausted",
        "no_kernel_is_launched",
        env={**MPS, "NV_COMPUTE_PROFILER_PERFWORKS_DIR": "@TMP@"},
    ),
    without_kernels("for-now", 999, "until a later try", "passes=1"),
    without_kernels("for-want-of-memory", 2, "until some is freed", "passes=1"),
    without_kernels("for-this-gpu", 209, "--with-cuda-arch"),
    without_kernels("for-this-driver", 200, r"CUDA 11\.8, is older", FAKECUDA_VERSION=11080),
    case(
        "narrow-stream-writes",
        "crowded",
        "",
        "fake",
        env={**MPS, "FAKECUDA_WIDE_WRITES": 0},
    ),
    case(
        "refused-bounces-are-staged-within-the-limit",
        "memory",
        "staging_stays_within_its_limit",
        "fake",
        env={"FAKECUDA_FAIL": "cuIpcOpenMemHandle"},
        reject=[],
    ),
    case(
        "host-messages-with-failing-driver",
        "memory",
        "host_messages_outlast_a_failing_driver",
        "fake",
        expect=["smipc: cuPointerGetAttributes failed", "smipc: cuCtxGetId failed"],
        reject=[],
    ),
    case("freed-buffer", "bad_buffers", "a_freed_buffer", expect=["Has it been freed"], reject=[]),
    case(
        "overrun",
        "bad_buffers",
        "a_count_that_overruns",
        expect=["runs 1 bytes past the end of its allocation"],
        reject=["both host and device"],
    ),
]

LIFETIME = [
    case("cuda-before-mpi", "lifetime", "cuda_before_mpi"),
    case("cuda-after-mpi", "lifetime", "cuda_after_mpi", env=TWO_GPUS),
    case("no-visible-device", "lifetime", "host_only", env={"CUDA_VISIBLE_DEVICES": ""}),
    case("no-driver", "lifetime", "host_only", "fake", env={"LD_LIBRARY_PATH": None}),
    case("one-rank-without-cuda", "lifetime", "one_rank_without_cuda"),
    case("reset-before-finalize", "lifetime", "reset_before_finalize"),
    case("finalize-beside-kernel", "lifetime", "finalize_beside_a_kernel", "fake"),
    case("finalize-at-exit", "lifetime", "finalize_at_exit"),
    case("program-maps-too", "lifetime", "the_program_maps_the_buffer_too"),
    case("static-runtime", "static_runtime", "", "real"),
]

PATHS = [
    path_case("two-gpus", "visible0=0,1 visible1=1,0", TWO_GPUS, "ipc"),
    path_case("two-gpus-pool", "visible0=0,1 visible1=1,0 memory=pool", TWO_GPUS, "bounce"),
    path_case("one-gpu-two-ordinals", "visible0=1 visible1=1,0", TWO_GPUS, "ipc"),
    path_case("one-visible-gpu-each", "visible0=0 visible1=1", TWO_GPUS, "ipc"),
    path_case("one-visible-gpu-each-vmm", "visible0=0 visible1=1 memory=vmm-fd", TWO_GPUS, "ipc"),
    *(
        path_case(
            f"peer-{what}-are-lost",
            "visible0=0 visible1=1",
            {**TWO_GPUS, "FAKECUDA_PEER_LOSS": loss},
            "staged",
            fallback="hidden_gpu",
            cause="came back wrong",
        )
        for what, loss in [("copies", 1), ("loads", 2)]
    ),
    path_case(
        "hidden-gpu",
        "visible0=0 visible1=1",
        {**TWO_GPUS, "FAKECUDA_HIDDEN_IPC": 0},
        "staged",
        fallback="hidden_gpu",
        cause="CUDA_VISIBLE_DEVICES.*--gres-flags=allow-task-sharing",
    ),
    path_case(
        "no-peer-access",
        "visible0=0,1 visible1=1,0",
        {**TWO_GPUS, "FAKECUDA_PEER_ACCESS": 0},
        "staged",
        fallback="hidden_gpu",
        cause="no peer access",
    ),
    path_case(
        "handle-does-not-open",
        "",
        {"FAKECUDA_FAIL": "cuIpcOpenMemHandle"},
        "staged",
        fallback="ipc_open",
        cause="cuIpcOpenMemHandle",
    ),
    path_case(
        "no-handle",
        "",
        {"FAKECUDA_FAIL": "cuIpcGetMemHandle"},
        "staged",
        fallback="no_handle",
        cause="cuIpcGetMemHandle",
    ),
]

CASES = [
    *internal(*CACHES, *MEMORY, *SHARING, *WAITING, *ORDERING, *CONTEXTS),
    *internal(*CAPTURES, *HOOKS, *RESOURCES),
    *LIFETIME,
    *internal(*PATHS, *expandable.CASES, *sites.CASES, *sweeps.CASES),
]
