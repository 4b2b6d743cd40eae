"""The suite, and the ways to run it: on each lane, and across two hosts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from runner import Case, Context, Result, Skip, check

STATS = {"pml_smipc_stats": 1}
UCX = {"pml_smipc_lanes": "ucx"}
SANDBOX = "@BUILD@/test/transfer/.libs/sandbox.so"
DEVICE = "device:device,host:device,device:host"
EVEN = "hosta:2,hostb:2"
LOCAL_PATHS = ["eager", "single_copy", "pipeline", "ipc", "bounce", "staged"]


def program(name: str, *arguments: str) -> list[str]:
    return [f"test/transfer/{name}", *arguments]


@dataclass(frozen=True)
class Part:
    """A program of the suite, and the ranks that it needs on one host."""

    command: Sequence[str]
    ranks: int


PRESSURE = ["sleeping_receiver", "blocked_senders", "backlog_keeps_order", "many_rendezvous"]
SUITE = {
    "sizes": Part(program("sizes"), 2),
    "modes": Part(program("modes"), 2),
    "truncation": Part(program("truncation"), 2),
    "matching": Part(program("matching"), 3),
    "communicators": Part(program("communicators"), 3),
    "threads": Part(program("threads", "threads=1"), 2),
    "pressure": Part(program("pressure", *PRESSURE), 2),
    "datatypes": Part(program("datatypes"), 2),
}


def on_memory(case: Case, pairs: str) -> Case:
    """The case on other memory than the host's."""
    return replace(case, command=[*case.command, f"memory={pairs}"], needs=[*case.needs, "gpu"])


def counted(case: Case, used: Sequence[str] = (), unused: Sequence[str] = ()) -> Case:
    """The case, which must also show by the counters that it took some paths and not others."""

    def lines(paths: Sequence[str]) -> list[str]:
        return [rf"smipc: rank \d+: {path}_messages [1-9]" for path in paths]

    return replace(
        case,
        mca={**case.mca, **STATS},
        expect=[*case.expect, *lines(used)],
        reject=[*case.reject, *lines(unused)],
    )


def over_ucx(case: Case) -> Case:
    case = replace(case, name=f"ucx/{case.name}", mca={**case.mca, **UCX})
    return counted(case, ["ucx"], LOCAL_PATHS) if case.command and case.status == 0 else case


def run_on_two_hosts(context: Context, command: Sequence[str], hosts: str = EVEN) -> Result:
    """Four ranks. The hosts share a kernel and an IPC namespace, as containers may."""
    script = "@SOURCE@/test/transfer/two-hosts"
    probe = context.run([script, "true"], status=None)
    if probe.status != 0:
        raise Skip(f"network namespaces cannot be made: {probe.output.strip()}")
    mpirun = [*context.launcher(4), "--host", hosts]
    job = context.start([script, *mpirun, *context.words(command)])
    return context.finish(job)


def check_both_lanes(result: Result) -> None:
    for rank in range(4):
        for path in ("eager", "ucx"):
            check(result.counter(f"{path}_messages", rank) > 0, f"rank {rank} did not use {path}")


def across_hosts(
    case: Case, judge: Callable[[Result], None] = check_both_lanes, hosts: str = EVEN
) -> Case:
    def run(context: Context) -> None:
        result = run_on_two_hosts(context, [str(word) for word in case.command], hosts)
        judge(result.require(case.status, case.expect, case.reject))

    return replace(
        case, name=f"two-hosts/{case.name}", command=(), function=run, mca={**case.mca, **STATS}
    )
