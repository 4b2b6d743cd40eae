"""Schedules and paths on a switch, a mesh and PCIe."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from runner import Case, internal

from .algorithms import TRACE
from .paths import LIBRARY_FAILS, MPS, PATIENT, ROUNDS, case, gpus, warning

# Kernels wait while the driver holds them back, and no rank steps in for a slow one.
HELD = (
    "kernel_start_timeout=1s,kernel_stuck_timeout=600s,dma_rate=1,"
    "host_reduce_latency=1s,away_time=1s,ipc_owner_timeout=1s"
)
# Kilobytes then go the way of megabytes.
SMALL = "coll_round_cost=8k,pcie_push_min=1k"
BY_DMA = "dma_size_min=128"
ISLANDS = "0-2,0-3,1-2,1-3"
PCIE = {"FAKECUDA_LINKS": "pcie"}


def timed(name: str, links: str, ranks: int, tuning: str, words: str = "", **env: str) -> Case:
    cost = f"coll_round_cost={(8 if links == 'pcie' else 1) * ranks}k"
    tuning = f"{HELD},{cost},pcie_push_min=1k,{tuning}"
    settings = {**gpus(ranks), "FAKECUDA_LINKS": links, **env}
    plain = case(f"schedules/{name}", f"schedules {words}", ranks, tuning, **settings)
    mca = {"pml_smipc_waiting_kernel": 0, "pml_smipc_ipc_min_uses": 1}
    return replace(plain, mca={**plain.mca, **mca})


def schedule_cases() -> Iterator[Case]:
    for links in ("switch", "mesh", "pcie"):
        for ranks in (2, 4, 8):
            yield timed(f"{links}-{ranks}", links, ranks, BY_DMA)
    yield timed("mesh-4-kernels", "mesh", 4, "", "first=1")
    # The ranks then keep asking whether they may close the mappings of their test copies.
    tidying = f"{BY_DMA},unmap_timeout=0ns,unmap_interval=0ns,launch_time=0ns"
    yield timed("pcie-4-tidying", "pcie", 4, tidying, FAKECUDA_DELAY_US="1000")
    # Messages between such a pair are staged, and only the GPUs that reach all can reduce.
    for ranks, percent in ((4, 170), (8, 130)):
        words = f"first=1 missing=1 allreduce={percent} reduce_scatter=200"
        gap = timed(f"gap-{ranks}", "mesh", ranks, BY_DMA, words, FAKECUDA_MISSING_LINKS="0-1")
        yield warning(gap)


def using(plain: Case, *algorithms: str) -> Case:
    expected = [f"algorithm {name} for" for name in algorithms]
    return replace(plain, mca={**plain.mca, **TRACE}, expect=expected, reject=[])


def result_cases() -> Iterator[Case]:
    """Every call, form, layout and kind of memory, by the algorithms that such links get."""
    calls = "paths every_call layouts"
    small = f"{SMALL},{ROUNDS}"
    plain = "collectives plain derived_types"
    yield using(case("on/pcie", plain, 3, small, **gpus(3), **PCIE), "push", "push_reduction")
    yield using(case("on/pcie-shared", calls, 4, small, **gpus(2), **PCIE, **MPS), "push")
    yield using(case("on/pcie-bits", "bits", 4, small, **gpus(4), **PCIE), "push_reduction")
    yield using(case("on/switch-shared", plain, 5, small, **gpus(3), **MPS), "forward")
    for name, missing, ranks in (("gap", "0-2", 4), ("islands", ISLANDS, 4)):
        settings = {**gpus(ranks), "FAKECUDA_MISSING_LINKS": missing}
        gap = case(f"on/{name}", f"{calls} pinned=1", ranks, small, **settings)
        yield using(gap, "bypass" if name == "gap" else "pull")


def path_cases() -> Iterator[Case]:
    lingering = "waiter_timeout=20ms,waiter_linger=20ms,waiter_lifetime=20ms"
    yield case("on/small-calls", "resources small_calls", 2, lingering, **gpus(2))
    patient = "away_time=1s,ipc_owner_timeout=1s"
    yield case("on/pcie-strided", "resources strided_end_copies", 2, patient, **gpus(2), **PCIE)
    apart = {**gpus(4), "FAKECUDA_MISSING_LINKS": ISLANDS}
    yield warning(case("on/islands-traffic", "resources islands", 4, PATIENT, **apart))
    failing = {**gpus(3), **PCIE, **LIBRARY_FAILS}
    yield warning(
        case("on/failing-calls", "errors failing_calls", 3, f"{SMALL},{BY_DMA}", **failing)
    )
    # Every link passes for PCIe, so that a real GPU under --apart runs its algorithms too.
    assumed = f"{SMALL},{ROUNDS},{BY_DMA},assume_pcie=1"
    yield case("on/assumed-pcie", "collectives plain", 4, assumed)
    yield case("on/short-rounds", "collectives plain", 4, f"{SMALL},{BY_DMA}")


def cases() -> list[Case]:
    return internal(*schedule_cases(), *result_cases(), *path_cases())
