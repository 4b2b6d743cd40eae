"""The direct and the hierarchical collectives: their paths, resources, bits and failures."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from runner import NONZERO, Case, Context, Result, check, full_tier, internal
from transfer.lanes import across_hosts, run_on_two_hosts

MPS = {"FAKECUDA_MPS": 1}
ROUNDS = "coll_window=48k"
PATIENT = "kernel_start_timeout=1s,idle_check_timeout=200ms"
UNEVEN = "hosta:3,hostb:1"
ACROSS = "count=70001"
LIBRARY_FAILS = {"FAKECUDA_FAIL_CALLER": "library"}
STAGED = r"smipc: .*staged"


def gpus(count: int) -> dict[str, int]:
    return {"FAKECUDA_DEVICES": count, "TEST_GPU_PER_RANK": 1}


def case(name: str, words: str, ranks: int, tuning: str = "", **env: int | str) -> Case:
    """A case that sets anything for the fake driver needs it."""
    program, *arguments = words.split()
    return Case(
        name,
        [f"test/coll/{program}", *arguments],
        ranks,
        mca={"pml_smipc_tuning": tuning} if tuning else {},
        env=env,
        needs=["fake" if env else "gpu"],
        reject=["smipc:"],
    )


def warning(loud: Case) -> Case:
    return replace(loud, reject=[])


def two_hosts(local: Case, hosts: str = UNEVEN) -> Case:
    def used_ucx(result: Result) -> None:
        check(result.counter("hierarchical_collectives") > 0, "no collective was hierarchical")

    return across_hosts(warning(local), used_ucx, hosts)


def hashes(result: Result) -> list[str]:
    found = re.findall(r"^bits \w+", result.require().output, re.MULTILINE)
    check(found, "no hashes")
    return found


def same_bits_across_hosts(context: Context) -> None:
    command = ["test/coll/bits", "large", "ordered=0"]
    first, second = (hashes(run_on_two_hosts(context, command, UNEVEN)) for _ in range(2))
    check(first == second, f"two runs gave {first} and {second}")


def warns_once(context: Context) -> None:
    output = context.run(["test/coll/paths", "large_staged"], 2).output
    check(len(re.findall(STAGED, output)) == 1, "not exactly one warning")


def path_cases() -> Iterator[Case]:
    calls = "paths every_call layouts"
    pinned = f"{calls} pinned=1"
    yield case("direct", f"{calls} managed scratch reduce_local", 4)
    yield case("direct-operators", "paths operators pairs_in_rounds", 3, ROUNDS)
    yield case("staged-reasons", "paths reasons", 3)
    yield Case("staged-warning", function=warns_once, needs=["gpu"])
    yield from internal(
        case("direct-rounds-mps", "paths every_call", 3, ROUNDS, **MPS),
        case("direct-two-gpus", calls, 3, ROUNDS, **gpus(2)),
        warning(
            case("pinned-no-peer-access", pinned, 3, ROUNDS, **gpus(2), FAKECUDA_PEER_ACCESS=0)
        ),
        warning(case("pinned-no-handles", pinned, 2, FAKECUDA_FAIL="cuIpcOpenMemHandle")),
    )


def bit_cases() -> Iterator[Case]:
    yield case("identical-bits", "bits", 5)
    yield from internal(
        case("identical-bits-gpus", "bits", 4, ROUNDS, **gpus(3)),
        warning(case("identical-bits-pinned", "bits", 3, **gpus(3), FAKECUDA_PEER_ACCESS=0)),
        warning(case("identical-bits-cpu", "bits", 3, FAKECUDA_FAIL="cuModuleLoadData")),
        Case("two-hosts/identical-bits", function=same_bits_across_hosts, needs=["gpu"]),
    )


def started_cases() -> Iterator[Case]:
    unattended = "started unattended unattended_on_new_communicator long_queue"
    orders = "started persistent_in_any_order mixed_with_bystanders"
    yield case("unattended", unattended, 3, ROUNDS)
    yield case("start-orders", orders, 3)
    yield case("start-orders-threads", f"{orders} threads=1", 3)
    yield from internal(full_tier(case("unattended-gpus", unattended, 4, **gpus(2), **MPS)))
    yield two_hosts(case("unattended", f"{unattended} {ACROSS}", 4))
    yield full_tier(two_hosts(case("start-orders", f"{orders} {ACROSS}", 4)))


def resource_cases() -> Iterator[Case]:
    lasting = "bounce_lifetime=3600s"
    yield case("beside-a-kernel", "resources beside_a_kernel", 2, PATIENT, **MPS)
    yield case("without-room", "resources without_room", 2, **MPS)
    yield case("bounded-scratch", "resources bounded_scratch", 2, lasting, FAKECUDA_DEVICES=1)
    yield warning(
        case("bounded-pinned", "resources bounded_scratch", 2, FAKECUDA_FAIL="cuIpcOpenMemHandle")
    )
    yield warning(case("full-gpu", "resources full_gpu", 2, FAKECUDA_MEMORY_MIB=256))
    exact = f"{PATIENT},{ROUNDS},coll_replicate_max=0"
    for count in (2, 4, 8):
        yield case(f"links-{count}", "resources links", count, exact, **gpus(count))
    # Without MPS, ranks that share a GPU fill their scratch by a detour through the host.
    yield case("links-shared", "resources links", 4, exact, **gpus(2), **MPS)


def error_cases() -> Iterator[Case]:
    yield warning(case("mismatched-counts", "errors mismatched_counts", 3, ROUNDS))
    yield from internal(
        warning(case("failing-calls", "errors failing_calls", 3, ROUNDS, **LIBRARY_FAILS, **MPS)),
        two_hosts(case("failing-calls", f"errors failing_calls {ACROSS}", 4, **LIBRARY_FAILS)),
    )


def bad_buffer_cases() -> Iterator[Case]:
    def bad(name: str, words: str, ranks: int = 3) -> Case:
        return warning(case(f"bad-buffers/{name}", f"errors {words}", ranks))

    yield bad("direct", "bad_buffers freed_between_starts bad_local_buffers")
    yield bad("beside-host", "bad_buffers path=beside-host")
    without_ipc = {"pml_smipc_lanes": "shm"}
    yield replace(bad("staged", "bad_buffers path=staged"), mca=without_ipc)
    yield replace(
        bad("beside-host-request", "bad_buffer_beside_host_request", 2),
        status=NONZERO,
        expect=["neither host nor device memory", "cannot return that error, so the job ends"],
        reject=["the job went on", "Signal:"],
    )
    small = bad("small", "bad_buffers freed_between_starts path=staged count=37", 4)
    yield across_hosts(small)
    hierarchical = bad("hierarchical", "bad_buffers freed_between_starts path=hierarchical", 4)
    yield two_hosts(replace(hierarchical, mca={"coll_smipc_across_size": "64k"}))


def user_op_cases() -> Iterator[Case]:
    host = Case("user-ops/host", ["test/coll/user_ops", "layouts", "memory=host"], 4)
    yield host
    yield across_hosts(host)
    yield warning(case("user-ops/device", "user_ops layouts local large_element", 3))
    yield warning(case("user-ops/managed", "user_ops layouts local memory=managed", 2))
    yield warning(case("user-ops/mixed", "user_ops layouts host_ranks=1", 3))
    unpinned = "user_ops local pinned=0"
    yield replace(
        warning(case("user-ops/unpinned", unpinned, 1, FAKECUDA_FAIL="cuMemHostAlloc")),
        expect=["smipc: cannot pin"],
    )


def cases() -> Iterator[Case]:
    yield from path_cases()
    yield from bit_cases()
    yield from started_cases()
    yield from internal(*resource_cases())
    yield from error_cases()
    yield from bad_buffer_cases()
    yield from user_op_cases()
    yield two_hosts(case("uneven", "across", 4))
    spread = case("", "across every_call bytes", 4, ROUNDS)
    yield full_tier(two_hosts(replace(spread, name="even"), "hosta:2,hostb:2"))
    yield two_hosts(replace(spread, name="three-nodes"), "hosta:1,hostb:2,hostc:1")
    ring = case("three-nodes-ring", "across every_call", 3, f"{ROUNDS},coll_doubling_max=0")
    yield two_hosts(ring, "hosta,hostb,hostc")
    yield full_tier(two_hosts(replace(spread, name="four-nodes"), "hosta,hostb,hostc,hostd"))
