"""Jobs of one message: what smipc reports about it, and ranks that do not agree."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from runner import NONZERO, Case, Context, Failure, Skip, check, internal
from transfer.lanes import SANDBOX, STATS, UCX, across_hosts, run_on_two_hosts

ARRIVED = "the message arrived"
LARGE = 3_000_001
HUGE = 20_000_003  # dozens of fragments
MESSAGE = "@BUILD@/test/unit/message"
SIZES = ["@BUILD@/test/transfer/sizes", "posted", "unexpected", "max=2097152"]
WRAPPED_DLOPEN = {"LD_PRELOAD": "@BUILD@/test/unit/.libs/wrap_dlopen.so"}
NVTX_TOOL = {"NVTX_INJECTION64_PATH": "@BUILD@/test/unit/.libs/nvtx_log.so"}


def message(name: str, size: int, memory: str = "host:host", *words: str, **settings: Any) -> Case:
    source, target = memory.split(":")
    command = [MESSAGE, f"size={size}", f"from={source}", f"to={target}", *words]
    settings = {"needs": [] if memory == "host:host" else ["gpu"], **settings}
    return Case(name, command, 2, **{**settings, "expect": [ARRIVED, *settings.get("expect", [])]})


def traced(path: str, size: int, memory: str = "host:host", **mca: Any) -> Case:
    lines = [
        f"smipc: rank 0: sent {size} bytes to rank 1, path {path}$",
        f"smipc: rank 1: received {size} bytes from rank 0, path {path}$",
    ]
    mca["pml_smipc_verbose"] = 2
    return message(f"verbose/{path}", size, memory, mca=mca, expect=lines)


def verbose_cases() -> Iterator[Case]:
    yield traced("eager", 101)
    yield traced("pipeline", LARGE, pml_smipc_single_copy=0)
    yield traced("ucx", LARGE, **UCX)
    yield traced("ipc", LARGE, "device:device")
    yield traced("bounce", LARGE, "pool:pool")
    yield traced("staged", LARGE, "host:device")
    yield Case("verbose/single_copy", function=trace_agrees_with_counters)
    yield message("verbose/level-1", LARGE, mca={"pml_smipc_verbose": 1}, reject=[", path "])


def trace_agrees_with_counters(context: Context) -> None:
    """Whether single copy is allowed is up to the machine."""
    result = context.run([MESSAGE, f"size={LARGE}"], 2, mca={"pml_smipc_verbose": 2, **STATS})
    path = "single_copy" if result.counter("single_copy_messages") else "pipeline"
    check(path == "single_copy" or result.counter("fallback_single_copy"), "no reason to stream")
    check(len(re.findall(rf" {LARGE} bytes .*, path {path}\b", result.output)) == 2, f"not {path}")


def reason(fallback: str, words: str) -> str:
    return rf"smipc: rank (\d+): fallback_{fallback} [1-9](?:.*\n)+?smipc: rank \1: +\(.*{words}"


def fallback_cases() -> Iterator[Case]:
    def case(name: str, words: str, memory: str, env: dict[str, Any], **settings: Any) -> Case:
        settings = {"env": env, "mca": STATS, "expect": [reason(name, words)], **settings}
        return message(f"stats/{name}", LARGE, memory, **settings)

    denied = {"LD_PRELOAD": SANDBOX, "TEST_DENY_SINGLE_COPY": 0}
    yield case("single_copy", "process_vm_readv", "host:host", denied)
    apart = {"LD_PRELOAD": SANDBOX, "TEST_ISLAND_SIZE": 1}
    yield case("no_shared_memory", "share no memory", "host:host", apart)
    yield case("no_handle", "no cudaIpc handle", "pool:pool", {})
    no_bounce = {**STATS, "pml_smipc_bounce_size": 0}
    yield case("bounce", "bounce buffer", "pool:pool", {}, mca=no_bounce)
    refused = {"FAKECUDA_FAIL": "cuIpcOpenMemHandle"}
    yield case("ipc_open", "would not open", "device:device", refused, needs=["fake"])
    unreachable = {"FAKECUDA_DEVICES": 2, "FAKECUDA_PEER_ACCESS": 0, "TEST_GPU_PER_RANK": 1}
    yield case("hidden_gpu", "hidden or unreachable", "device:device", unreachable, needs=["fake"])


def nvtx_ranges(memory: str, context: Context) -> None:
    command = message("", LARGE, memory).command
    context.run(command, 2, expect=[ARRIVED], reject=[r"range \d+ (starts: smipc|ends)"])
    texts = [f"starts: smipc: {LARGE} bytes {way}$" for way in ("to rank 1", "from rank 0")]
    output = context.run(command, 2, mca={"pml_smipc_nvtx": 1}, expect=texts).output
    started = sorted(re.findall(r"range (\d+) starts", output))
    ended = sorted(re.findall(r"range (\d+) ends", output))
    check(started == ended, f"ranges {started} started, but {ended} ended")


def nvtx_cases() -> Iterator[Case]:
    host = Case("nvtx/host", function=partial(nvtx_ranges, "host:host"), env=NVTX_TOOL)
    yield replace(host, needs=["cuda"])
    yield replace(host, name="nvtx/ucx", needs=["cuda"], mca=UCX)
    device = partial(nvtx_ranges, "device:device")
    yield replace(host, name="nvtx/device", function=device, needs=["fake"])


def denial_cases() -> Iterator[Case]:
    """Between host and device, the device end copies some fragments itself. Rank 1 is denied."""
    for memory, device_sends in (("host:device", False), ("device:host", True)):
        for end, calls in (("device", 0), ("device", 5), ("host", 0)):
            yield message(
                f"single-copy-denied/{memory.replace(':', '-to-')}/{end}-end-after-{calls}",
                HUGE,
                memory,
                f"sender={int(device_sends == (end == 'device'))}",
                env={"LD_PRELOAD": SANDBOX, "TEST_DENY_SINGLE_COPY": 1, "TEST_DENY_AFTER": calls},
                mca=STATS,
                expect=[r"fallback_single_copy [1-9]"] if end == "device" else [],
            )


def copy_with_other_digest(context: Context) -> Path:
    prefix = context.setup.smipc_run.resolve().parents[1]
    installed = [*prefix.glob("lib*/smipc/libsmipc.so"), *prefix.glob("lib/*/smipc/libsmipc.so")]
    check(installed, f"no libsmipc.so under {prefix}")
    shutil.copytree(installed[0].parent, context.tmp / "other")
    library = context.tmp / "other/libsmipc.so"
    code = library.read_bytes()
    text = re.search(rb"\d+\.\d+\.\d+ \([0-9a-f]{12}\)", code)
    if text is None:
        raise Failure("the library holds no digest")
    # The compiler may also have put the text into instructions, eight bytes at a time.
    library.write_bytes(code.replace(text[0][8:16], b"x" * 8))
    return library


def from_rank(first: int, setting: str, *command: str) -> list[str]:
    """The command, with one more environment variable on the ranks from `first` on."""
    script = '[ "$OMPI_COMM_WORLD_RANK" -lt "$0" ] || export "$1"; shift; exec "$@"'
    return ["sh", "-c", script, str(first), setting, *command]


def other_build(on_two_hosts: bool, context: Context) -> None:
    """On two hosts each agrees in itself, so only the UCX addresses tell."""
    setting = f"LD_PRELOAD={copy_with_other_digest(context)}"
    if on_two_hosts:
        result = run_on_two_hosts(context, from_rank(2, setting, *SIZES))
    else:
        result = context.run(from_rank(1, setting, *SIZES), 2, status=None)
    if re.search(r"rank (\d) runs build .*, but rank \1 runs", result.output):
        raise Skip("the digest cannot be changed in this compiler's code")
    both = r"smipc: rank \d runs build (?=.*x{8})(?=.*\([0-9a-f]{12}\)).*same build"
    result.require(NONZERO, [both], ["FAIL:", "Segmentation fault"])


def disagreement_cases() -> Iterator[Case]:
    yield Case("other-build/one-host", function=partial(other_build, False))
    yield Case("other-build/ucx", function=partial(other_build, False), mca=UCX)
    yield Case("other-build/two-hosts", function=partial(other_build, True))
    yield Case(
        "other-lanes",
        from_rank(1, "OMPI_MCA_pml_smipc_lanes=shm", MESSAGE),
        2,
        status=NONZERO,
        expect=["smipc: ranks . and . differ in pml_smipc_lanes"],
        reject=[ARRIVED],
    )
    # Only the ranks of one node must agree.
    limits = from_rank(2, "OMPI_MCA_pml_smipc_eager_limit=1m", *SIZES)
    yield across_hosts(Case("other-eager-limits", limits, mca={"pml_smipc_eager_limit": 64}))


CASES = [
    *verbose_cases(),
    *internal(*fallback_cases(), *nvtx_cases(), *denial_cases()),
    *disagreement_cases(),
    message("wrapped-dlopen", LARGE, mca=UCX, env=WRAPPED_DLOPEN),
]
