"""The choice of a collective's algorithm, and coll_smipc_algorithms."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from runner import NONZERO, Case, Context, check, internal
from transfer.lanes import STATS, run_on_two_hosts
from unit.jobs import ARRIVED, MESSAGE, from_rank

from .paths import MPS, ROUNDS, case, gpus

PARAMETER = "coll_smipc_algorithms"
TRACE = {"pml_smipc_verbose": 3}
CHOICE = r"algorithm (\w+) for (\d+) bytes"
SIZES = [256, 1024, 4096, 16384]


def chosen(context: Context, memory: str, override: str) -> dict[int, set[str]]:
    """For allreduces of four sizes, whose results the benchmark verifies."""
    sizes = ",".join(map(str, SIZES))
    command = [context.bin / "smipc-bench", "allreduce", "-m", memory, "-s", sizes, "-t", "0.001"]
    output = context.run([*command, "--warmup=0"], 2, mca={**TRACE, PARAMETER: override}).output
    choices = re.findall(CHOICE, output)
    return {size: {name for name, length in choices if int(length) == size} for size in SIZES}


def by_size(context: Context) -> None:
    one, two = {"one_shot"}, {"two_shot"}
    for memory, override, expected in (
        ("device", "", [two, two, two, two]),
        ("pool", "", [one, one, one, two]),
        ("device", " One_Shot : 1 KiB - 4k ", [two, one, one, two]),
        ("pool", "pull; two_shot:-1k, one_shot:1k-inf,", [two, two, one, one]),
    ):
        found = list(chosen(context, memory, override).values())
        check(found == expected, f"{memory} memory with '{override}' got {found}")


def forced(name: str, algorithm: str, words: str, tuning: str = "", **env: int) -> Case:
    """Calls that the algorithm cannot do, such as those in place, must take another."""
    plain = case(f"algorithms/{name}", words, 3, tuning, **env)
    mca = {**plain.mca, **TRACE, PARAMETER: algorithm}
    return replace(plain, mca=mca, expect=[f"algorithm {algorithm} for"], reject=[])


def refusals() -> Iterator[Case]:
    for name, value in (
        ("name", "oneshot"),
        ("one-size", "one_shot:64k"),
        ("backwards", "one_shot:2k-1k"),
        ("unit", "one_shot:0-4 pages"),
        ("too-many", "pull," * 17),
    ):
        words = f'{PARAMETER} is "{value}".* The names are one_shot, push_reduction, two_shot'
        yield Case(
            f"algorithms/refused/{name}",
            [MESSAGE],
            1,
            mca={PARAMETER: value},
            status=NONZERO,
            expect=[words],
            reject=[ARRIVED],
        )
    yield Case(
        "algorithms/refused/disagreement",
        from_rank(1, f"OMPI_MCA_{PARAMETER}=one_shot", MESSAGE),
        2,
        status=NONZERO,
        expect=[f"smipc: ranks . and . differ in {PARAMETER}"],
        reject=[ARRIVED],
    )


def nodes_that_differ(context: Context) -> None:
    """The vote finds that out, and the calls take another path."""
    command = from_rank(2, f"OMPI_MCA_pml_smipc_tuning={ROUNDS}", "@BUILD@/test/coll/bits", "large")
    result = run_on_two_hosts(context, [*command, "ordered=0"]).require()
    check(result.counter("fallback_coll_form") > 0, "no call was staged")
    check(result.counter("hierarchical_collectives") == 0, "a call was hierarchical")


def cases() -> list[Case]:
    limit = {"pml_smipc_tuning": "coll_replicate_max=8k,pool_min_uses=1m"}
    return internal(
        Case("algorithms/by-size", function=by_size, mca=limit, env=MPS, needs=["fake"]),
        forced("one-shot", "one_shot", "paths every_call layouts"),
        forced("one-shot-gpus", "one_shot", "paths every_call", ROUNDS, **gpus(2), **MPS),
        Case("algorithms/nodes-that-differ", function=nodes_that_differ, mca=STATS, needs=["gpu"]),
        *refusals(),
    )
