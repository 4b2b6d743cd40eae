"""MPI jobs with the plugin under sanitizers. Most are the cases of other folders, by name."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from calls import cases as calls
from coll import cases as coll
from gpu import cases as gpu
from runner import Case, Context, check, full_tier
from soak import cases as soak
from stream import cases as stream
from transfer import cases as transfer
from transfer.lanes import UCX, over_ucx

from .variants import asan, tsan

FOLDERS = {
    "calls": calls,
    "coll": coll,
    "gpu": gpu,
    "soak": soak,
    "stream": stream,
    "transfer": transfer,
}
PLAIN = {f"{name}/{case.name}": case for name, folder in FOLDERS.items() for case in folder.CASES}

ASAN = [
    "calls/attached-buffer",
    "calls/buffers",
    "calls/files",
    "coll/corners",
    "coll/direct-two-gpus",
    "coll/failing-calls",
    "coll/ranks-2",
    "gpu/cache-off",
    "gpu/crowded-mps",
    "gpu/descriptors-two-gpus",
    "gpu/handle-does-not-open",
    "gpu/hooks",
    "gpu/no-memory-left",
    "gpu/waiter",
    "stream/host-graphs",
    "stream/refusals",
    "transfer/all-send-first-1",
    "transfer/communicators/host",
    "transfer/datatypes/pipeline",
    "transfer/departed-sender",
    "transfer/matching/host",
    "transfer/modes/device",
    "transfer/pressure/host",
    "transfer/truncation/staged",
    "transfer/ucx/modes/device",
    "transfer/ucx/truncation/host",
    "transfer/unreceived/device",
]
ASAN_FULL = [
    "coll/always-staged",
    "coll/communicators",
    "coll/constructors",
    "coll/create-group",
    "coll/direct",
    "coll/duplicates",
    "coll/megabytes",
    "coll/memory-kinds",
    "coll/mismatched-counts",
    "coll/never-staged",
    "coll/operators",
    "coll/pinned-no-peer-access",
    "coll/start-orders",
    "coll/two-gpus",
    "coll/two-hosts/collectives",
    "coll/two-hosts/failing-calls",
    "coll/two-hosts/uneven",
    "coll/without-room",
    "gpu/dying-contexts",
    "gpu/entry-limit",
    "gpu/fail-each-call-one-way",
    "gpu/memory-kinds",
    "gpu/stale-mappings",
    "gpu/two-contexts",
    "soak/collectives",
    "soak/device",
    "soak/two-hosts/host",
    "stream/mps/collectives",
    "stream/late-peer",
    "stream/ucx/messages",
    "transfer/datatypes/device",
    "transfer/datatypes/unexportable",
    "transfer/matching/device",
    "transfer/modes/staged",
    "transfer/pressure/device",
    "transfer/self/datatypes/device",
    "transfer/sizes/device",
    "transfer/sizes/host",
    "transfer/spawn/device",
    "transfer/threads/device",
    "transfer/truncation/device",
    "transfer/ucx/datatypes/device",
    "transfer/ucx/matching/device",
    "transfer/ucx/pressure/host",
    "transfer/ucx/sizes/host",
]
TSAN = [
    "coll/threads",
    "coll/unattended",
    "gpu/hooks-other-thread",
    "gpu/threads",
    "stream/host-graphs",
    "transfer/threads/host",
    "transfer/ucx/threads/host",
]
TSAN_FULL = [
    "coll/create-group-threads",
    "coll/duplicates-threads",
    "coll/start-orders",
    "coll/start-orders-threads",
    "coll/two-hosts/unattended",
    "soak/device-threads",
    "soak/host-threads",
    "soak/ucx/host-threads",
    "stream/late-peer",
    "stream/statuses",
    "transfer/sessions-alone/threads",
    "transfer/threads/device",
    "transfer/threads/descriptors",
    "transfer/threads/mps",
    "transfer/threads/pipeline",
    "transfer/threads/staged",
    "transfer/threads/unexportable",
    "transfer/ucx/threads/device",
]

SHORT_SOAK = Case(
    "soak/short",
    [*soak.SOAK, "laps=4", "messages=10000", "threads=2", "kinds=host,pinned,device,pool,vmm"],
    2,
    needs=["gpu"],
)
SOAKS = [SHORT_SOAK, replace(over_ucx(SHORT_SOAK), name="soak/ucx/short")]
PARTS = {
    "libsmipc",
    "libsmipc_preload",
    "smipc_calls",
    "smipc_ucx",
    "mca_pml_smipc",
    "mca_coll_smipc",
    "mca_osc_smipc",
}


def plain(name: str) -> Case:
    return replace(PLAIN[name], name=name, full=False)


def instrumented(hook: bytes, context: Context) -> None:
    """Every part of the plugin that a job loads calls the sanitizer."""
    command = ["test/calls/buffer_calls", "pack", "memory=host"]
    output = context.run(command, 2, mca=UCX, env={"LD_DEBUG": "files"}).output
    loaded = {Path(path) for path in re.findall(r"calling init: (/\S*smipc\w*\.so)$", output, re.M)}
    check({path.stem for path in loaded} >= PARTS, f"loaded only {loaded}")
    for path in loaded:
        check(hook in path.read_bytes(), f"{path} is not instrumented")


CASES = [
    asan(Case("instrumented", function=partial(instrumented, b"__asan_report_"))),
    *map(asan, [*map(plain, ASAN), *SOAKS]),
    *(full_tier(asan(plain(name))) for name in ASAN_FULL),
    tsan(Case("instrumented", function=partial(instrumented, b"__tsan_func_entry"))),
    *map(tsan, [*map(plain, TSAN), *SOAKS]),
    *(full_tier(tsan(plain(name))) for name in TSAN_FULL),
]
