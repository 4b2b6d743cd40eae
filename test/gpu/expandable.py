"""VMM memory whose mappings come and go, as with PyTorch's expandable_segments."""

from __future__ import annotations

from typing import Any

from runner import Case

CHANGING = "each_chunk_is_mapped_once"
UCX_HOOKS = {"LD_PRELOAD": "@BUILD@/test/gpu/.libs/ucx_hooks.so"}
NO_HOOKS = {"pml_smipc_hooks": 0}


def case(name: str, words: str, need: str = "gpu", ranks: int = 2, **settings: Any) -> Case:
    command = ["test/gpu/expandable", *words.split()]
    return Case(name, command, ranks, needs=[need], reject=["smipc"], **settings)


CASES = [
    case("expandable", f"{CHANGING} a_free_closes_what_peers_have_freed threads=1"),
    case(
        "expandable-gpu-each",
        CHANGING,
        "fake",
        ranks=3,
        env={"FAKECUDA_DEVICES": 3, "TEST_GPU_PER_RANK": 1},
    ),
    case("expandable-after-ucx", f"{CHANGING} chunk=2", "fake", env=UCX_HOOKS),
    case(
        "expandable-no-hooks",
        "mappings_beyond_the_kept_descriptors_are_bounced chunk=2",
        mca={**NO_HOOKS, "pml_smipc_tuning": "descriptors_kept=2"},
    ),
    case(
        "expandable-one-entry",
        "a_buffer_spans_many_mappings chunk=2 chunks=20",
        mca={"pml_smipc_ipc_cache_entries": 1},
    ),
    case(
        "expandable-ordinary-user",
        "a_buffer_spans_many_mappings chunk=2 chunks=300",
        ordinary_user=True,
    ),
    case("unmapped-gaps", "gaps_have_no_memory chunk=2 chunks=9"),
    case(
        "unmapped-gaps-by-dma",
        "gaps_have_no_memory chunk=2 chunks=9",
        mca={"pml_smipc_tuning": "kernel_cost=1s,waiter_cost=1s"},
    ),
    *(
        case(
            f"export-amid-unmap{suffix}",
            "another_thread_unmaps_a_gap chunk=2 overlap_us=40000 threads=1",
            "fake",
            env={"FAKECUDA_OVERLAP_US": 40000, **env},
            mca={"pml_smipc_tuning": "descriptor_tries=100000", **mca},
        )
        for suffix, env, mca in [
            ("", {}, {}),
            ("-after-ucx", UCX_HOOKS, {}),
            ("-no-hooks", {}, NO_HOOKS),
        ]
    ),
]
