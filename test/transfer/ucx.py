"""What only the UCX lane has: addresses, UCX's caches, and an order of its own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from runner import Case, Result, check, internal

from .lanes import DEVICE, SUITE, UCX, across_hosts, on_memory, over_ucx, program

UNORDERED = "@BUILD@/test/transfer/.libs/unordered.so"
UNEVEN = "hosta:1,hostb:3"


def check_only_ucx(result: Result) -> None:
    check(result.counter("ucx_messages") > 0, "no rank used UCX")
    check(result.counter("eager_messages") == 0, "a rank used the shm lane")


def check_last_host_shares(result: Result) -> None:
    for rank in (1, 2, 3):
        check(result.counter("eager_messages", rank) > 0, f"rank {rank} did not use the shm lane")


def address_cases() -> Iterator[Case]:
    matching = Case("matching", SUITE["matching"].command)
    # In these two the addresses hold UCX's shared memory too, for the processes that it reaches.
    alone = Case("ucx-alone", SUITE["modes"].command, mca=UCX)
    yield across_hosts(alone, check_only_ucx, UNEVEN)
    # Open MPI 5's launcher often hangs in a spawn across hosts, under ob1 too.
    yield across_hosts(Case("spawn", program("dynamic", "spawn"), needs=["ompi4"]))
    # Open MPI 4.1 then takes the last host's ranks for those of every host.
    hashed = replace(matching, name="pmix-hash", env={"PMIX_MCA_gds": "hash"})
    yield across_hosts(hashed)
    yield across_hosts(replace(hashed, name="pmix-hash/uneven"), check_last_host_shares, UNEVEN)
    yield over_ucx(Case("slow-lookup", program("lookups", "threads=1"), 2, timeout=30))


def memory_cases() -> Iterator[Case]:
    told = Case("told", program("ucx_memory", "size_of_job", "unmapping"), 3)
    yield over_ucx(told)
    yield across_hosts(replace(told, command=[*told.command, "on_node=2"]), lambda result: None)
    no_hooks = Case("own-hooks", program("ucx_memory", "unmapping"), 2, mca={"memory": "^patcher"})
    yield over_ucx(no_hooks)
    tests = program("ucx_memory", "device_rendezvous", "capture_survives")
    cuda_aware = Case("cuda-aware", tests, 2, needs=["gpu"])
    yield from internal(over_ucx(cuda_aware))
    for name, words, rdma in (
        ("flush", "flush", 1),
        ("no-flush", "cannot_flush", 2),
        ("vmm", "vmm minor=19", 1),
        ("old-vmm", "vmm minor=18", 1),
        ("lone-sends", "lone_sends", 1),
        ("late-lone-sends", "lone_sends cuinit=1", 1),
    ):
        case = Case(
            f"cuda-aware/{name}",
            program("ucx_memory", *words.split()),
            2,
            mca={"osc": "^ucx"},
            env={"FAKECUDA_RDMA": rdma},
            needs=["fake"],
        )
        yield from internal(over_ucx(case))
    pairs = "memory=vmm-fd:vmm-fd,vmm-fd:device,host:vmm-fd"
    real = Case("cuda-aware/real-vmm", program("sizes", pairs), 2, needs=["real", "other-ucx"])
    yield from internal(over_ucx(real))
    options = {"both": "early=0", "one": "early=1", "threads": "threads=1", "busy": "busy=1"}
    for name, option in options.items():
        late = Case(
            f"late-visible-devices/{name}",
            program("ucx_memory", "late_visible_devices", "cuinit=1", option),
            2,
            mca={"osc": "^ucx"},  # some releases of it start UCX, and so CUDA, by themselves
            env={"FAKECUDA_DEVICES": 2},
            needs=["fake"],
        )
        yield over_ucx(late)


def order_cases() -> Iterator[Case]:
    for name in ("sizes", "matching", "communicators", "truncation"):
        part = SUITE[name]
        case = Case(
            f"unordered/{name}",
            part.command,
            part.ranks,
            env={"LD_PRELOAD": UNORDERED},
            expect=["overtook another: [1-9]"],
        )
        yield over_ucx(case)
    for name, test, memory, needs in (
        ("batched", "batched", "device:host", []),
        ("in-order", "in_order", DEVICE, []),
        ("failed-copy", "failed_copy", "device:host", ["fake"]),
        ("let-go", "let_go", "device:device", []),
    ):
        mca = {"pml_smipc_waiting_kernel": 0} if name == "batched" else {}
        case = Case(f"small-sends/{name}", program("small_sends", test), 2, mca=mca, needs=needs)
        yield over_ucx(on_memory(case, memory))


def burst_cases() -> Iterator[Case]:
    def bursts(name: str, tests: str, tuning: str = "", ranks: int = 2) -> Case:
        mca = {"pml_smipc_tuning": tuning} if tuning else {}
        return Case(f"bursts/{name}", program("ucx_bursts", *tests.split()), ranks, mca=mca)

    tcp = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"}
    for case in (
        bursts("default", "lone_messages every_size in_order pieces"),
        bursts("threads", "in_order threads=1", ranks=3),
        bursts("small-pieces", "pieces_are_sent pieces in_order", "ucx_eager_piece=1k"),
        bursts("let-go", "let_go"),
        bursts("off", "stays_on_ucp", "ucx_direct=0"),
        bursts("no-peers", "stays_on_ucp", "ucx_direct_peers=0"),
        replace(bursts("unordered", "in_order pieces"), env={"LD_PRELOAD": UNORDERED}),
        replace(bursts("tcp", "stays_on_ucp"), env=tcp),
        # TCP connects endpoint to endpoint, as InfiniBand's rc does.
        replace(bursts("tcp-as-fast", "in_order pieces", "ucx_direct=2"), env=tcp),
        on_memory(bursts("device", "in_order pieces"), "host:device,device:host"),
    ):
        yield over_ucx(case)
    at_once = {"pml_smipc_tuning": "ucx_direct_after=1,burst_length=1"}
    for name in ("matching", "communicators", "pressure"):
        part = SUITE[name]
        used = ["uct_sends [1-9]"]
        yield over_ucx(Case(f"bursts/{name}", part.command, part.ranks, mca=at_once, expect=used))


def cases() -> list[Case]:
    return [*address_cases(), *memory_cases(), *internal(*order_cases(), *burst_cases())]
