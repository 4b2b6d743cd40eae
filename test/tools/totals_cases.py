"""The sums over the ranks that pml_smipc_stats prints, and the times of the paths."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from runner import Case, Context, check
from runner.case import Result
from transfer.lanes import run_on_two_hosts

from .bench_cases import ONCE, expect

RANKS = 4
IMPOSSIBLE_RATE = 200e9  # bytes a second
# Its first argument is a pattern for the ranks that have the counters on.
CHOOSER = 'case $OMPI_COMM_WORLD_RANK in $0) export OMPI_MCA_pml_smipc_stats=1 ;; esac; exec "$@"'


def command_for(context: Context, members: Sequence[int], memory: str) -> list[str]:
    pattern = f"[x{''.join(map(str, members))}]"
    bench = [str(context.bin / "smipc-bench"), *ONCE, f"bibandwidth@{memory}=8,300000"]
    return ["sh", "-c", CHOOSER, pattern, *bench]


def judge(result: Result, members: Sequence[int]) -> None:
    """The totals agree with the lines of the ranks, which keep their form."""
    lines = re.findall(r"^smipc: rank (\d+): (\w+) (\d+)$", result.output, re.MULTILINE)
    expect({int(rank) for rank, _, _ in lines}, {*members})
    rows = [row.split() for row in re.findall(r"^smipc totals: (.*)", result.output, re.MULTILINE)]
    if not members:
        expect(rows, [])
        return
    expect(rows[0], [str(len(members)), "of", str(RANKS), "ranks"])
    totals = {}
    most = {}
    timed = [0, 0]
    for name, *cells in rows[2:]:
        if f"{name}_messages" in result.output and len(cells) == 6:
            totals[f"{name}_messages"], totals[f"{name}_bytes"] = int(cells[0]), int(cells[1])
            for end, (count, seconds) in enumerate((cells[2:4], cells[4:6])):
                timed[end] += int(count)
                check(int(count) == 0 or float(seconds) > 0, f"no time for {name}")
                check(int(count) > 0 or float(seconds) == 0, f"a time for {name}")
        else:
            totals[name] = int(cells[0])
            if len(cells) > 1:
                most[name] = totals.pop(name)
    # A rank may hear of a peer's last free after it has sent its totals, and before its own lines.
    late = result.counter("import_revocations") - totals.pop("import_revocations", 0)
    check(late >= 0, "the totals have more revocations than the ranks")
    for name, value in most.items():
        last = max(result.counter(name, rank) for rank in members)
        has_shrunk = late > 0 and name.startswith("import_") and last < value
        check(last == value or has_shrunk, f"{name} is {value} in the totals, and then {last}")
    # The totals themselves may travel on UCT.
    wanted = {name: result.counter(name) for name in totals.keys() - {"uct_sends"}}
    expect({name: totals[name] for name in wanted}, wanted)
    expect({name for _, name, _ in lines if name.endswith("_messages")} - totals.keys(), set())
    # Each rank has sent and received two windows of four long messages.
    check(min(timed) >= 8 * len(members), f"only {timed} messages were timed")


def on_one_host(context: Context, choices: Sequence[Sequence[int]], memory: str = "host") -> None:
    for members in choices:
        judge(context.run(command_for(context, members, memory), RANKS), members)


def on_two_hosts(context: Context) -> None:
    for members in ((0, 1, 2, 3), (1, 2)):
        result = run_on_two_hosts(context, command_for(context, members, "host"))
        judge(result.require(), members)


def whole_receives(context: Context) -> None:
    """UCX fetches a message after smipc's rendezvous has ended, and that time must count."""
    for test in ("latency", "bandwidth"):
        output = context.run([context.bin / "smipc-bench", *ONCE, f"{test}=32M"], 2).output
        (row,) = re.findall(r"^smipc totals: ucx +(.*)", output, re.MULTILINE)
        receives, seconds = map(float, row.split()[4:])
        check(receives * (32 << 20) < seconds * IMPOSSIBLE_RATE, f"too fast for a CPU: {row}")


ALL = tuple(range(RANKS))

CASES = [
    Case("totals", function=partial(on_one_host, choices=[ALL, (1, 3), (2,), ()])),
    Case(
        "totals-gpu", function=partial(on_one_host, choices=[ALL], memory="device"), needs=["gpu"]
    ),
    Case(
        "totals-ucx",
        function=partial(on_one_host, choices=[ALL, (1, 2)]),
        mca={"pml_smipc_lanes": "ucx"},
    ),
    Case(
        "totals-whole-receives",
        function=whole_receives,
        mca={"pml_smipc_lanes": "ucx", "pml_smipc_stats": 1},
    ),
    Case("totals-two-hosts", function=on_two_hosts),
]
