"""pml_smipc_tuning: what it refuses, that it takes effect, and that its ranges are safe."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from runner import NONZERO, Case, Context, check, internal, on_true_gpus
from transfer.lanes import DEVICE, STATS, UCX, program
from unit.jobs import ARRIVED, LARGE, MESSAGE, from_rank, message

from . import parameters

TUNING = "pml_smipc_tuning"
ENTRY = r"^smipc: +(\w+)=(\w+) \((.*?), from (\w+) to (\w+)\): \w+"


def entries(context: Context) -> list[tuple[str, ...]]:
    """Each one's name, default, unit, least and most, as an unknown name lists them."""
    # mpirun could print Open MPI's own complaint in the middle of the list.
    context.run(["sh", "-c", 'exec "$0" 2>list', MESSAGE], 1, mca={TUNING: "help"}, status=NONZERO)
    found = re.findall(ENTRY, (context.tmp / "list").read_text(), re.MULTILINE)
    table = (context.source / "src/util/tuning.h").read_text()
    check([entry[0] for entry in found] == re.findall(r"^ +X\((\w+),", table, re.M), "not all")
    return found


def listed_defaults_are_accepted(context: Context) -> None:
    defaults = ",".join(f"{name}={default}" for name, default, *_ in entries(context))
    context.run([MESSAGE], 2, mca={TUNING: defaults}, expect=[ARRIVED], reject=["smipc:"])


def extremes(largest: bool, context: Context) -> None:
    """The times stay at their least, since a long wait proves nothing."""
    values = ",".join(
        f"{name}={most if largest and unit != 'a time' else least}"
        for name, _, unit, least, most in entries(context)
    )
    sizes = program("sizes", "posted", "max=4194304")
    mca = {TUNING: values}
    context.run([*sizes, f"memory=host:host,pool:pool,{DEVICE}"], 2, mca=mca)
    context.run(sizes, 2, mca={**mca, "pml_smipc_single_copy": 0})
    context.run([*sizes, "memory=host:host,device:device"], 2, mca={**mca, **UCX})
    bench = [context.bin / "smipc-bench", "-q", "-t", "0.01", "allreduce@device=8,1M"]
    context.run([*bench, "--warmup", "0.01"], 2, mca=mca)


def choice(name: str, tuning: str, used: str, unused: str) -> Case:
    counters = {"expect": [rf"{used} [1-9]"], "reject": [unused]}
    return message(name, LARGE, "device:device", mca={**STATS, TUNING: tuning}, **counters)


def refusals() -> Iterator[Case]:
    for name, value, words in (
        ("name", "away_tim=1us", 'no entry "away_tim"; the nearest is away_time'),
        ("no-unit", "away_time=30", r'set away_time to "30"(.*\n)+.*away_time=30us \(a time'),
        ("range", "poll_batch=9,detour_size=3m", r"detour_size=1m \(bytes, from 4k to 2m\)"),
    ):
        settings = {"status": NONZERO, "expect": [words], "reject": [ARRIVED]}
        yield Case(f"refused/{name}", [MESSAGE], 2, mca={TUNING: value}, **settings)
    yield Case(
        "refused/disagreement",
        from_rank(1, f"OMPI_MCA_{TUNING}=ring_size_max=64k", MESSAGE),
        2,
        status=NONZERO,
        expect=[f"smipc: ranks . and . differ in {TUNING}"],
        reject=[ARRIVED],
    )


CASES = [
    *parameters.cases(),
    *refusals(),
    *internal(
        Case("defaults", function=listed_defaults_are_accepted),
        choice("dear-kernel", "kernel_cost=1s", "engine_copies", "kernel_launches"),
        on_true_gpus(
            choice(
                "dear-dma", "dma_call_cost=1s,kernel_wait_max=1s", "kernel_launches", "engine_cop"
            )
        ),
        Case("least", function=partial(extremes, False), needs=["gpu"]),
        Case("most", function=partial(extremes, True), needs=["gpu"]),
    ),
]
