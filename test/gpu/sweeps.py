"""Fault sweeps: each driver call on a tour of smipc's paths fails in a job of its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from runner import Case, Context, Failure, check

CALLED = r"^rank (\d+) called (\w+) (\d+) times"
CRASH = [r"^FAIL:", r"fakecuda: process", r"Process received signal", r"exited on signal"]
# The program could not go on in the right context.
FATAL = {"cuCtxPopCurrent"}
# Nor can a collective whose input cannot be read.
INPUT_LOST = "could not stage its GPU data"
# FAKECUDA_DELAY_US for each try. smipc makes some calls only while it waits for a slow copy.
DELAYS = [None, None, 3000, 3000, 10000, 10000]
# A waiting kernel is launched behind the program's stream only if timings within microseconds say
# that it pays. With these values they always do, so that every job makes the same calls.
ALWAYS_LEAD = "waiter_cover=0ns,waiter_lead=1s,waiter_backoff_max=0"


@dataclass(frozen=True)
class Way:
    """Where a call fails."""

    rank: int | None  # None: both
    occurrence: Callable[[int], str]  # as FAKECUDA_FAIL has it, given how often the call is made


@dataclass(frozen=True)
class Tour:
    """A program of two ranks that takes every path, and prints its driver calls."""

    command: Sequence[str]
    complaint: str  # what it prints for an MPI error
    judge: Callable[[str, int, str], str | None]  # the fault, given the call, status and output


WAYS = {
    "first-on-rank-0": Way(0, lambda count: "1"),
    "first-on-rank-1": Way(1, lambda count: "1"),
    "once-midway": Way(None, lambda count: str(count // 2 + 1)),
    "from-midway-on": Way(None, lambda count: f"{count // 3 + 1}+"),
}


def call_counts(output: str, rank: int | None = None) -> dict[str, int]:
    """How often this rank made each call. Without a rank, the greater of the two counts."""
    counts: dict[str, int] = {}
    for caller, name, count in re.findall(CALLED, output, re.MULTILINE):
        if rank in (None, int(caller)) and int(count) > 0:
            counts[name] = max(counts.get(name, 0), int(count))
    return counts


def judge_messages(name: str, status: int, said: str) -> str | None:
    if (status != 0 or "a transfer failed" in said) and name not in said:
        return "an error that does not name the call"
    if name in FATAL:
        return None
    if said.count("messages recovered") != 2:
        return "messages did not recover"
    recovered = said.count("collectives recovered") == 2
    return None if recovered or INPUT_LOST in said else "collectives did not recover"


MESSAGES = Tour(["test/gpu/failures"], "a transfer failed", judge_messages)


def inject(context: Context, tour: Tour, name: str, count: int, way: Way) -> None:
    """Counts vary with timing, so a rule that misses is aimed anew by that job's counts."""
    for delay in DELAYS:
        rule = f"{name}:{way.occurrence(count)}"
        env = {
            "FAKECUDA_FAIL": rule,
            "FAKECUDA_FAIL_RANK": way.rank,
            "FAKECUDA_FAIL_CALLER": "library",
            "FAKECUDA_DELAY_US": delay,
        }
        result = context.run(tour.command, ranks=2, env=env, status=None)
        said = re.sub(CALLED, "", result.output, flags=re.MULTILINE)
        crashed = any(re.search(pattern, said, re.MULTILINE) for pattern in CRASH)
        check(not crashed, f"{rule}: a crash or wrong bytes")
        fault = tour.judge(name, result.status, said)
        check(fault is None, f"{rule}: {fault}")
        if "fakecuda: injecting" in said:
            return
        count = min(count, call_counts(result.output, way.rank).get(name, 1))
    raise Failure(f"{name}: no failure was injected in {len(DELAYS)} tries")


def sweep(tour: Tour, ways: Sequence[Way], context: Context) -> None:
    """The calls take the ways in turn."""
    output = context.run(tour.command, ranks=2, reject=[tour.complaint]).output
    calls = call_counts(output)
    check("cuIpcOpenMemHandle" in calls and "cuLaunchKernel" in calls, f"only {calls} were called")
    faults = []
    for index, name in enumerate(sorted(calls)):
        try:
            inject(context, tour, name, calls[name], ways[index % len(ways)])
        except Failure as failure:
            faults.append(str(failure))
    check(not faults, "; ".join(faults))


def sweep_case(name: str, *ways: Way, full: bool) -> Case:
    function = partial(sweep, MESSAGES, ways)
    case = Case(f"fail-{name}", function=function, needs=["fake"], timeout=60, full=full)
    # Under MPS the tour makes every call; managed memory must stay on the GPU to add its own.
    mca = {
        "pml_smipc_managed_on_cpu": 0,
        "pml_smipc_tuning": f"pool_min_uses=1,module_retry_max=1ms,open_retry=0ns,{ALWAYS_LEAD}",
    }
    return replace(case, env={"FAKECUDA_MPS": 1}, mca=mca)


EACH_CALL = sweep_case("each-call-one-way", *WAYS.values(), full=False)
CASES = [EACH_CALL, *(sweep_case(name, way, full=True) for name, way in WAYS.items())]
