"""Point-to-point transfers, verified byte by byte."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from runner import NONZERO, Case, Context, Skip, full_tier, internal

from . import faults, gdrcopy, ucx
from .lanes import (
    DEVICE,
    SANDBOX,
    SUITE,
    UCX,
    across_hosts,
    counted,
    on_memory,
    over_ucx,
    program,
)

KINDS = ["host", "pinned", "registered", "device", "pool", "vmm", "managed"]
UNEXPORTABLE = "pool:vmm,vmm:device,device:pool,managed:managed"
BY_DESCRIPTOR = "vmm-fd:vmm-fd,pool-fd:pool-fd,vmm-fd:pool"
HUGE_NEEDS_KIB = 10 << 20
# The default tier runs these on device memory by one path, and the other programs by every path.
SLOW_ON_DEVICE = ("sizes", "threads", "pressure", "datatypes")
QUICK = program("sizes", "posted", "unexpected", "max=2097152")


def suite_cases() -> Iterator[Case]:
    """Each program of the suite on each path."""
    for name, part in SUITE.items():
        host = Case(f"{name}/host", part.command, part.ranks, timeout=300)
        device = on_memory(replace(host, name=f"{name}/device"), DEVICE)
        device_only = on_memory(replace(host, name=f"{name}/device"), "device:device")
        slow = name in SLOW_ON_DEVICE
        yield counted(host, ["eager"], ["ucx"])
        yield counted(device, ["ipc"], ["ucx"])
        yield replace(device_only, name=f"{name}/mps", env={"FAKECUDA_MPS": 1}, full=slow)
        yield on_memory(replace(host, name=f"{name}/descriptors", full=slow), BY_DESCRIPTOR)
        yield replace(host, name=f"self/{name}/host", ranks=1)
        yield over_ucx(host)
        yield replace(over_ucx(device), full=slow)
        yield across_hosts(host)
        if name in ("sizes", "matching", "datatypes"):
            yield replace(across_hosts(device_only), full=slow)
        if name in ("sizes", "truncation", "datatypes"):
            yield replace(device, name=f"self/{name}/device", ranks=1)
        if name in ("modes", "truncation", "pressure", "datatypes", "threads"):
            pipeline = replace(host, name=f"{name}/pipeline", mca={"pml_smipc_single_copy": 0})
            yield counted(pipeline, ["pipeline"], ["single_copy"])
            staged = replace(device_only, name=f"{name}/staged", mca={"pml_smipc_lanes": "shm"})
            yield counted(staged, ["staged"], ["ipc", "bounce"])
            yield on_memory(replace(host, name=f"{name}/unexportable", full=slow), UNEXPORTABLE)


def memory_cases() -> Iterator[Case]:
    for source in KINDS:
        pairs = ",".join(f"{source}:{target}" for target in KINDS)
        yield on_memory(Case(f"memory/{source}", program("sizes", "posted"), 2, full=True), pairs)
    each_once = ",".join(f"{source}:{KINDS[index - 3]}" for index, source in enumerate(KINDS))
    yield on_memory(Case("memory/each-kind", program("sizes", "posted"), 2), each_once)
    # Short forms of what SLOW_ON_DEVICE leaves to the full tier.
    layouts = program("datatypes", "styles", "partial", "truncated", "random", "rounds=5")
    yield on_memory(Case("memory/unexportable-layouts", layouts, 2), UNEXPORTABLE)
    yield over_ucx(on_memory(Case("memory/layouts", layouts, 2), DEVICE))
    others = "pinned:pool,pool:registered,vmm:vmm,managed:host,host:managed"
    yield over_ucx(on_memory(Case("memory", QUICK, 2), others))
    yield on_memory(Case("self/memory", QUICK, 1), others)
    two_gpus = Case("memory/two-gpus", QUICK, 2, env={"TEST_GPU_PER_RANK": 1}, needs=["fake"])
    yield on_memory(two_gpus, f"{DEVICE},{UNEXPORTABLE}")


def mixed_memory_cases() -> Iterator[Case]:
    mixed = partial(Case, ranks=2, needs=["gpu"], expect=["both host and device"])
    tests = ["device_amid_host", "neighbours", "one_kind"]
    yield mixed("mixed-memory/messages", program("mixed_memory", *tests))
    for call in ("pack", "allgather", "put"):
        command = program("mixed_memory", "other_call", f"call={call}")
        yield mixed(f"mixed-memory/{call}", command, status=NONZERO, reject=["Signal:", "FAIL:"])


def eager_limit_case(limit: int) -> Case:
    """Past its eager limit, on a node with no InfiniBand, another MPI hung."""

    def run(context: Context) -> None:
        memory = "host:host" if context.gpu == "none" else f"host:host,{DEVICE}"
        largest = max(4 << limit.bit_length() >> 1, 32768)
        sizes = program("sizes", "posted", "unexpected", "blocking", f"max={largest}")
        dense = ["dense", f"around={limit}"] if limit < 32768 else []
        context.run([*sizes, *dense, f"memory={memory}"], 2)

    mca = {"pml_smipc_eager_limit": limit}
    return Case(f"eager-limit/{limit}", function=run, mca=mca, full=limit > 131072)


def require_huge_memory() -> None:
    free = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    if free is None or int(free[1]) < HUGE_NEEDS_KIB:
        raise Skip("needs 10 GiB of free memory")


def huge_case(name: str, test: str, memory: str = "host:host", lanes: str | None = None) -> Case:
    def run(context: Context) -> None:
        require_huge_memory()
        context.run(program("huge", test, f"memory={memory}"), 2)

    needs = [] if memory == "host:host" else ["gpu"]
    mca = {"pml_smipc_lanes": lanes}
    case = Case(f"huge/{name}", function=run, mca=mca, needs=needs, timeout=600, lock="memory")
    return full_tier(case)


def load_cases() -> Iterator[Case]:
    outstanding = Case("outstanding/host", program("pressure", "outstanding"), 2)
    starvation = Case("starvation", program("pressure", "no_starvation"), 3)
    limit = Case(
        "unexpected-limit",
        program("pressure", "unexpected_limit", "limit=400000"),
        2,
        mca={"pml_smipc_unexpected_limit": 400000},
    )
    for case in (outstanding, starvation, limit):
        yield case
        yield over_ucx(case)
    for at_once in (0, 1):
        stall = Case(
            f"all-send-first-{at_once}",
            program("pressure", "all_send_first", f"at_once={at_once}"),
            2,
            mca={"pml_smipc_tuning": "stall_timeout=100ms"},
            expect=["pml_smipc_unexpected_limit .* The job goes on"],
            reject=[r"(?s)(The job goes on.*){3}"],
        )
        yield stall
        yield replace(stall, name=f"self/{stall.name}", ranks=1)
        yield replace(stall, name=f"ucx/{stall.name}", mca={**stall.mca, "pml_smipc_lanes": "ucx"})
        yield on_memory(replace(stall, name=f"{stall.name}/device"), "device:device")
    yield Case("stall-at-a-set-limit", function=faults.stalls_at_a_set_limit)
    yield on_memory(replace(outstanding, name="outstanding/device"), "device:device")
    # With no setting, so that Open MPI and smipc must see for themselves that cores are short.
    yield Case(
        "64-ranks",
        program("resources", "all_pairs", "footprint"),
        64,
        mca={"mpi_yield_when_idle": None},
        timeout=300,
    )


def burst_cases() -> Iterator[Case]:
    tests = ["few_control_messages", "mixed", "reallocated", "full_ring"]
    ring = {"pml_smipc_tuning": "ring_size_max=32k"}
    turns = Case("bursts/taking-turns", program("bursts", *tests), 2, mca=ring)
    mps = replace(turns, name="bursts/mps", env={"FAKECUDA_MPS": 1})
    yield on_memory(turns, "device:device")
    yield on_memory(mps, "device:device")
    faked = program("bursts", "few_driver_calls", "failed_launch")
    driver = replace(mps, name="bursts/driver", command=faked, needs=["fake"])
    yield on_memory(driver, "device:device")


def sandbox_cases() -> Iterator[Case]:
    for name, first, calls, path in (
        ("everywhere", "0", "0", "pipeline"),
        ("on-one-rank", "1", "0", "single_copy"),
        ("in-mid-message", "0", "20", "pipeline"),
    ):
        env = {"LD_PRELOAD": SANDBOX, "TEST_DENY_SINGLE_COPY": first, "TEST_DENY_AFTER": calls}
        denied = Case(f"single-copy-denied/{name}", QUICK, 2, env=env)
        yield counted(replace(denied, expect=["fallback_single_copy [1-9]"]), [path])
    for size in (1, 2):
        apart = Case(
            f"no-shared-memory/groups-of-{size}",
            program("matching"),
            4,
            env={"LD_PRELOAD": SANDBOX, "TEST_ISLAND_SIZE": size},
            expect=["fallback_no_shared_memory [1-9]", "smipc.*UCX"],
        )
        yield counted(apart, ["ucx"], ["eager"]) if size == 1 else counted(apart, ["ucx", "eager"])
    yield Case(
        "no-shared-memory/and-no-ucx",
        QUICK,
        2,
        mca={"pml_smipc_lanes": "shm,ipc"},
        env={"LD_PRELOAD": SANDBOX, "TEST_ISLAND_SIZE": 1},
        status=NONZERO,
        expect=["pml_smipc_lanes"],
        reject=["Segmentation fault"],
    )
    yield Case("small-dev-shm", function=faults.small_dev_shm)
    yield Case("descriptors/low", function=faults.low_descriptor_limit)
    yield Case("descriptors/run-out", function=faults.descriptors_run_out)
    yield Case("descriptors/none-left", program("resources", "no_descriptors_left"), 3)


def unreceived_late(context: Context) -> None:
    """It is a race, hence the rounds. Printing the counters would make the ranks meet."""
    for _ in range(4):
        context.run(program("endings", "unreceived_late"), 2,
                    mca={**UCX, "async_mpi_finalize": 1}, reject=["UCX +WARN"])


def ending_cases() -> Iterator[Case]:
    unreceived = Case("unreceived/host", program("endings", "unreceived"), 3,
                      reject=["UCX +WARN"])
    late = Case("late-receiver/host", program("endings", "late_receiver"), 2)
    killed = Case(
        "peer-killed/host",
        program("endings", "death", "how=kill"),
        3,
        status=NONZERO,
        expect=["dying"],
        reject=["FAIL:"],
    )
    for host in (unreceived, late, killed):
        device = on_memory(replace(host, name=host.name.replace("host", "device")), "device:device")
        yield from (host, device, over_ucx(host))
    yield Case("ucx/unreceived/late", function=unreceived_late)
    departed = Case(
        "departed-sender", program("endings", "departed_sender"), 2, mca={"async_mpi_finalize": 1}
    )
    yield counted(on_memory(departed, "host:device"), used=["staged"])
    yield replace(killed, name="peer-exits", command=program("endings", "death", "how=exit"))
    yield across_hosts(unreceived)
    yield across_hosts(killed, judge=lambda result: None)
    for number in (signal.SIGKILL, signal.SIGINT):
        yield Case(f"leaves-nothing/{number.name}", function=partial(faults.leaves_nothing, number))
    yield Case("leaves-nothing/abort", function=faults.abort_leaves_nothing)


def ulfm_declined(context: Context) -> None:
    ways = ["--mca mpi_ft_enable 1"]
    # With --with-ft, Open MPI 6's mpirun hangs or reports success when every rank has failed.
    if context.setup.open_mpi == 5:
        ways += ["--with-ft ulfm", "--with-ft ulfm --mca pml_smipc_eager_limit many"]
    expect = ["smipc: fault tolerance"]
    for options in ways:
        # A lone rank that aborted would always lose its status. With more it is a race.
        for ranks in (1, 2, 4):
            context.run(QUICK, ranks, mpirun_args=options.split(), status=NONZERO, expect=expect)


def fortran(context: Context) -> None:
    if not (context.build / "test/transfer/fortran").exists():
        raise Skip("needs a Fortran compiler")
    context.run(program("fortran"), 3)
    context.run(program("fortran"), 2, mca=UCX)


def reopening_cases() -> Iterator[Case]:
    """Open MPI stops altogether when the last session closes, and starts again for the next."""
    host = Case("sessions-alone", program("mpi4", "only_sessions=3"), 3, needs=["ompi5"])

    def variant(name: str, *arguments: str) -> Case:
        return replace(host, name=f"{host.name}/{name}", command=[*host.command, *arguments])

    yield from (host, over_ucx(host), across_hosts(host))
    yield replace(variant("device", "kind=device"), needs=[*host.needs, "gpu"])
    yield variant("after-world", "after_world=1")
    yield variant("threads", "threaded=1")
    yield replace(
        variant("accelerator"),
        mca={"accelerator": "mock"},
        env={"OMPI_MCA_mca_base_component_path": "@BUILD@/test/transfer/.libs"},
    )
    yield replace(variant("osc-ucx-loaded"), mca={"osc": "^pt2pt"})
    yield variant("one-rank-is-silent", "silent_rank=1")
    ended = ["smipc: .* rank 1 has ended"]
    yield replace(variant("one-rank-ends", "ending_rank=1"), status=NONZERO, expect=ended)
    yield Case(
        "sessions-alone/reconnect",
        program("reconnect"),
        1,
        mca={"pml_smipc_tuning": "ucx_close_timeout=1s"},
        needs=host.needs,
    )
    islands = {"LD_PRELOAD": SANDBOX, "TEST_ISLAND_SIZE": 1}
    yield counted(replace(variant("no-shared-memory"), env=islands), ["ucx"], ["eager"])


def rest_of_mpi_cases() -> Iterator[Case]:
    for name in ("spawn", "connect"):
        host = Case(f"{name}/host", program("dynamic", name), 2)
        yield counted(host, ["ucx", "eager"])
        yield over_ucx(host)
    yield on_memory(Case("spawn/device", program("dynamic", "spawn"), 2), "device:device")
    # It waits out a timeout.
    yield Case("spawn/absent-parents", program("dynamic", "absent_parents"), 2, full=True)
    neighbours = Case("windows-and-files", program("neighbours"), 3)
    # osc/pt2pt sends through the PML, and calls it again from completion callbacks.
    pt2pt = replace(neighbours, name="windows-on-the-pml", mca={"osc": "pt2pt"}, needs=["ompi4"])
    yield from (neighbours, over_ucx(neighbours), pt2pt, across_hosts(pt2pt))
    yield Case("fortran", function=fortran)
    mpi4 = Case("sessions-and-partitioned/host", program("mpi4"), 3, needs=["ompi5"])
    yield from (mpi4, over_ucx(mpi4), across_hosts(mpi4))
    yield from reopening_cases()
    yield on_memory(replace(mpi4, name="sessions-and-partitioned/device"), "device:device")
    yield Case("ulfm-declined", function=ulfm_declined, needs=["ompi5"])


def refusal(name: str, expect: str, ranks: int = 2, **parameters: str) -> Case:
    """A job that must end in MPI_Init, and say why."""
    return Case(
        f"refused/{name}",
        QUICK,
        ranks,
        mca={f"pml_smipc_{key}": value for key, value in parameters.items()},
        status=NONZERO,
        expect=[expect],
        reject=["Segmentation fault", "host to host"],
    )


def refusal_cases() -> Iterator[Case]:
    numbers = [
        ("eager_limit", "1048577"),
        ("eager_limit", "many"),
        ("eager_limit", "8KX"),
        ("ucx_eager_limit", "-1"),
        ("unexpected_limit", "99999999999999999999"),
        ("staging_size", "1"),
        ("bounce_size", "-1"),
        ("ipc_cache_entries", "0"),
        ("ipc_min_uses", "1.5"),
    ]
    for name, value in numbers:
        yield refusal(f"{name}={value}", rf"pml_smipc_{name} .* \d+ to \d+", 1, **{name: value})
    for value in ("", ",", "shm,nvlink"):
        yield refusal(f"lanes={value}", "pml_smipc_lanes.*shm, ipc and ucx", 1, lanes=value)
    yield refusal("stats=maybe", "pml_smipc_stats.*0 or 1", 1, stats="maybe")
    yield refusal("rings-too-large", r"pml_smipc_eager_limit.*\d+ or less", 17, eager_limit="1m")
    built = ["@BUILD@/" + QUICK[0], *QUICK[1:]]
    by_rank = 'OMPI_MCA_pml_smipc_eager_limit=$((4096 << OMPI_COMM_WORLD_RANK)) exec "$@"'
    disagree = refusal("ranks-disagree", "smipc.*eager_limit", 2)
    yield replace(disagree, command=["sh", "-c", by_rank, "sh", *built])
    # Too small for the rings. Open MPI's own shared memory is kept out of the way.
    limited = replace(refusal("file-size-limit", "smipc: cannot reserve"), mca={"btl": "self"})
    yield replace(limited, command=["prlimit", "--fsize=500000", *built])


def faces_mpi(case: Case) -> bool:
    """Of the suite, Open MPI sees the same calls whichever path smipc takes below them."""
    return bool(re.fullmatch(r"\w+/(host|device)|two-hosts/\w+/host", case.name))


CASES = [
    *internal(huge_case("contiguous/host", "contiguous")),
    *(replace(case, faces_mpi=faces_mpi(case)) for case in suite_cases()),
    huge_case("strided/host", "strided"),
    *internal(
        *memory_cases(),
        huge_case("contiguous/device", "contiguous", "device:device"),
        *map(eager_limit_case, [0, 5001, *(4096 << shift for shift in range(9))]),
        huge_case("strided/device", "strided", "device:device"),
    ),
    *mixed_memory_cases(),
    *load_cases(),
    *internal(*burst_cases()),
    Case(
        "yielding",
        program("waits", "only_blocking_calls_yield"),
        2,
        mca={"mpi_yield_when_idle": 0, "pml_smipc_tuning": "spins_before_yield=1"},
    ),
    Case(
        "yielding-in-barriers",
        program("waits", "short_waits_do_not_add_up"),
        2,
        mca={"mpi_yield_when_idle": 0, "pml_smipc_tuning": "spins_before_yield=4"},
    ),
    Case("barrier", program("waits", "nobody_leaves_a_barrier_early"), 5),
    *internal(huge_case("contiguous/ucx", "contiguous", lanes="ucx")),
    *ucx.cases(),
    *gdrcopy.cases(),
    *sandbox_cases(),
    *internal(huge_case("strided/ucx", "strided", "host:device", lanes="ucx")),
    *ending_cases(),
    *rest_of_mpi_cases(),
    *refusal_cases(),
]
