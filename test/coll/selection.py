"""coll/smipc among the other collective components, and its parameters."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from runner import NONZERO, Case, Context, Skip, check
from runner.case import Word

GPU = ["gpu"]
COLLECTIVES = "test/coll/collectives"
SHORT = [COLLECTIVES, "first_calls", "memory=host"]
VERBOSE = {"coll_base_verbose": 9}
SIMPLE_HAN = {
    f"coll_han_use_simple_{name}": 1
    for name in ("allgather", "allreduce", "bcast", "gather", "reduce")
}


def stacks(output: str) -> list[list[str]]:
    """The modules of each communicator of each rank, from the top down."""
    by_rank: dict[str, list[list[str]]] = defaultdict(list)
    lines = r"(\[\S+\]) coll:base:comm_select: (?:new communicator|selecting +(\w+),.* Enabled)"
    for rank, component in re.findall(lines, output):
        if component:
            by_rank[rank][-1].insert(0, component)
        else:
            by_rank[rank].append([])
    return [stack for each in by_rank.values() for stack in each]


def check_beneath(output: str, *components: str) -> None:
    """smipc is on top everywhere, and each of the components is next somewhere."""
    found = stacks(output)
    check(all(stack[0] == "smipc" for stack in found), f"smipc is not on top in all of {found}")
    for component in components:
        check(["smipc", component] in (stack[:2] for stack in found), f"no {component} beneath")


def beneath(component: str, context: Context) -> None:
    mca = {**VERBOSE, f"coll_{component}_priority": 100}
    check_beneath(context.run([COLLECTIVES, "plain"], 2, mca=mca).output, component)


def preferences(context: Context) -> None:
    output = context.run([COLLECTIVES, "preferences"], 2, mca=VERBOSE).output
    check_beneath(output, "basic", "tuned")
    check(
        any("basic" in s and "self" not in s and "tuned" not in s for s in stacks(output)), "^tuned"
    )


def lowered(context: Context) -> None:
    mca = {**VERBOSE, "coll_smipc_priority": 90, "coll_tuned_priority": 100}
    found = stacks(context.run(SHORT, 2, mca=mca).output)
    check(["tuned", "smipc"] in (stack[:2] for stack in found), f"tuned is not on top in {found}")


def over_han(ranks: tuple[int, int], own: list[str], context: Context) -> None:
    """`own`: the components that han prefers on the communicators that it makes."""
    script = "@SOURCE@/test/transfer/two-hosts"
    probe = context.run([script, "true"], status=None)
    if probe.status != 0:
        raise Skip(f"network namespaces cannot be made: {probe.output.strip()}")
    mpirun = [*context.launcher(sum(ranks)), "--host", "hosta:{},hostb:{}".format(*ranks)]
    memory = "host" if context.gpu == "none" else "device"
    command = context.words([COLLECTIVES, "first_calls", "plain", f"memory={memory}"])
    mca = {**VERBOSE, "coll_han_priority": 100}
    result = context.run([script, *mpirun, *command], mca=mca)
    check_beneath(result.output, "han", *own)


def refused(name: str, value: Word, context: Context) -> None:
    judged = partial(
        context.run, SHORT, 2, status=NONZERO, expect=[f"smipc: {name} must be"], reject=["Signal:"]
    )
    judged(mca={name: value})
    (context.tmp / ".openmpi").mkdir()
    (context.tmp / ".openmpi/mca-params.conf").write_text(f"{name} = {value}\n")
    judged(env={"HOME": context.tmp})


def accepted(context: Context) -> None:
    for priority, size, is_used in [(1000, "1m", True), ("0x64", 0, True), (-1, "64K", False)]:
        mca = {**VERBOSE, "coll_smipc_priority": priority, "coll_smipc_large_size": size}
        tops = {stack[0] for stack in stacks(context.run(SHORT, 1, mca=mca).output)}
        check(tops == {"smipc" if is_used else "self"}, f"{tops} on top at priority {priority}")


def left_out(framework: str, names: str, command: list[str], context: Context) -> None:
    """The list is given on the command line, in the environment, and in a parameter file."""
    context.run(command, 2, mpirun_args=["--mca", framework, names])
    context.run(command, 2, env={f"OMPI_MCA_{framework}": names})
    (context.tmp / ".openmpi").mkdir()
    (context.tmp / ".openmpi/mca-params.conf").write_text(f"{framework} = {names}\n")
    context.run(command, 2, env={"HOME": context.tmp})


def list_chooses_beneath(context: Context) -> None:
    mca = {**VERBOSE, "coll": "basic,libnbc,self"}
    found = stacks(context.run(SHORT, 2, mca=mca).output)
    check(["smipc", "basic", "libnbc"] in ([s[0], *sorted(s[1:])] for s in found), f"{found}")


def left_out_cases() -> Iterator[Case]:
    calls = [COLLECTIVES, "first_calls"]
    puts = ["test/rma/model", "windows=2", "memory=device", "origin=device"]
    for name, framework, names, command in [
        ("coll-include", "coll", "basic,libnbc,self,tuned", calls),
        ("coll-exclude", "coll", "^smipc", calls),
        ("osc-include", "osc", "rdma,sm", puts),
        ("osc-exclude", "osc", "^smipc,ucx", puts),
    ]:
        test = partial(left_out, framework, names, command)
        yield Case(f"left-out/{name}", function=test, needs=GPU)
    yield Case("left-out/beneath", function=list_chooses_beneath)


def cases() -> Iterator[Case]:
    for component, needs in {"tuned": [], "basic": [], "adapt": [], "sm": ["ompi4"]}.items():
        yield Case(f"on-top/{component}", function=partial(beneath, component), needs=GPU + needs)
    yield Case("on-top/preferences", function=preferences, needs=GPU)
    yield Case("on-top/lowered", function=lowered)
    yield from left_out_cases()
    for ranks, own in {
        (1, 1): [],
        (2, 1): ["tuned", "libnbc"],
        (2, 2): ["tuned", "libnbc"],
    }.items():
        name = "two-hosts/han/{}+{}".format(*ranks)
        yield Case(name, function=partial(over_han, ranks, own), timeout=300)
    simple = partial(over_han, (1, 2), [])
    yield Case("two-hosts/han/1+2-simple", function=simple, mca=SIMPLE_HAN, timeout=300)

    bad = {"priority": ["abc", "90%", 1 << 40], "large_size": ["lots", "8 KX", -1]}
    for name, values in bad.items():
        for index, value in enumerate(values):
            test = partial(refused, f"coll_smipc_{name}", value)
            yield Case(f"parameters/bad-{name}-{index}", function=test)
    yield Case("parameters/accepted", function=accepted)
    yield Case(
        "parameters/other-pml",
        SHORT,
        2,
        mca={"coll_smipc_priority": "abc"},
        mpirun_args=["--mca", "pml", "ob1"],
        reject=["smipc:"],
    )
    by_rank = 'OMPI_MCA_coll_smipc_large_size=${OMPI_COMM_WORLD_RANK}m exec "$@"'
    yield Case(
        "parameters/different-large-size",
        ["sh", "-c", by_rank, "sh", f"@BUILD@/{COLLECTIVES}", *SHORT[1:]],
        2,
        status=NONZERO,
        expect=["coll_smipc_large_size is 1048576 on this rank, but 0"],
    )

    twice = partial(Case, ranks=1, status=NONZERO)
    yield twice(
        "context-twice/world",
        ["test/coll/context_twice"],
        expect=["smipc: Open MPI gave the context id 0 "],
        reject=["session", "went on"],
    )
    yield twice(
        "context-twice/session",
        ["test/coll/context_twice", "from=session"],
        needs=["ompi5"],
        expect=["smipc: Open MPI gave the context id "],
        reject=["went on"],
    )
