"""The fake driver itself."""

from runner import NONZERO, Case, internal

from . import planted

PROGRAM = "test/fakecuda/selftest"
RULES = [
    "addresses_repeat_and_ids_do_not",
    "only_plain_memory_has_handles",
    "a_stale_mapping_keeps_the_old_bytes",
    "a_reset_gives_a_new_id",
]
WORST_CASES = [
    "handles_are_refused",
    "plain_copies_land_late",
    "work_ends_outside_the_driver",
    "a_full_gpu_holds_up_device_copies",
    "files_cannot_be_registered",
    "calls_fail_on_demand",
    "product_kernels_run",
    "errors_stick",
]
MISUSES = {
    "cpu_access": "Segmentation fault",
    "kernel_overrun": "fakecuda: .* outside any allocation",
    "kernel_on_pageable_memory": "fakecuda: .* not registered",
    "dead_stream": "fakecuda: .* use of a stream after its context was destroyed",
    "close_in_use": "fakecuda: .* while queued work uses it",
}

CASES = internal(
    *planted.CASES,
    Case("rules", [PROGRAM, *RULES], ranks=2, needs=["gpu"]),
    Case(
        "worst-cases",
        [PROGRAM, *WORST_CASES],
        ranks=2,
        needs=["fake"],
        env={"FAKECUDA_LATE_US": 10**9},
    ),
    *(
        Case(name, [PROGRAM, name], ranks=2, needs=["fake"], status=NONZERO, expect=[message])
        for name, message in MISUSES.items()
    ),
    Case(
        "export_amid_unmap",
        [PROGRAM, "export_amid_unmap"],
        ranks=2,
        needs=["fake"],
        env={"FAKECUDA_OVERLAP_US": 10**8},
        status=NONZERO,
        expect=["fakecuda: .* while another thread unmaps it"],
    ),
)
