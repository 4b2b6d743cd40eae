"""The predefined operators at the extreme values of every type, on each path."""

from __future__ import annotations

from dataclasses import replace

from rma.cases import COUNTERS, by_engine, counts, given, on_two_hosts
from runner import Case, full_tier
from transfer.lanes import across_hosts


def job(name: str, test: str, *options: str, ranks: int = 2) -> Case:
    needs = ["gpu"] if any("device" in option for option in options) else []
    return Case(name, ["test/ops/extremes", test, *options], ranks, needs=needs)


def collectives(name: str, memory: str, *options: str, ranks: int = 2) -> Case:
    return job(f"collectives/{name}", "collectives", f"origin={memory}", *options, ranks=ranks)


def accumulates(name: str, window: str, origin: str, *options: str) -> Case:
    return job(
        f"accumulates/{name}", "accumulates", f"memory={window}", f"origin={origin}", *options
    )


def beneath(case: Case) -> Case:
    """The case, which must also show that Open MPI's component has carried the window."""
    return counts(case, unused=COUNTERS)


CASES = [
    job("local/host", "local", "origin=host", ranks=1),
    job("local/device", "local", "origin=device", ranks=1),
    collectives("host", "host", ranks=3),
    collectives("device", "device"),
    collectives("staged", "host,device"),
    across_hosts(collectives("device", "device")),
    full_tier(collectives("long-host", "host", "repeats=50", ranks=3)),
    full_tier(collectives("long-device", "device", "repeats=50", ranks=3)),
    full_tier(across_hosts(collectives("long-device", "device", "repeats=50"))),
    counts(accumulates("device", "device", "device"), ["rma_gpu_accumulates"]),
    counts(by_engine(accumulates("host-by-engine", "host", "host")), ["rma_by_target"]),
    beneath(accumulates("host", "host", "host")),
    beneath(accumulates("host-window", "host", "device")),
    beneath(accumulates("allocated", "host", "host", "flavor=allocate")),
    beneath(
        given(accumulates("allocated-in-sm", "host", "host", "flavor=allocate"), osc="smipc,sm")
    ),
    # As where no BTL has RDMA, and the site leaves out no component.
    replace(
        counts(given(accumulates("no-rdma", "host", "host"), osc="^rdma"), ["rma_by_target"]),
        needs=["ompi4"],
    ),
    full_tier(on_two_hosts(accumulates("device", "device", "device,host"))),
]
