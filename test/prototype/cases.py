"""docs/prototyping.md: its examples, each in place of what it competes with, and its steps."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from coll import paths
from runner import Case, internal
from transfer.lanes import DEVICE, counted, on_memory, program

from . import in_tree, page

EXAMPLES = {"LD_PRELOAD": "@BUILD@/test/prototype/.libs/libsmipc.so"}
SIZES = program("sizes", "posted", "unexpected", "max=2097152")
LONE_COPY = ["test/unit/message", "size=30000001", "from=device", "to=device"]


def example(name: str, command: list[str], choice: str, **mca: int) -> Case:
    """A verifying program, whose trace must show that the example was chosen."""
    mca["pml_smipc_verbose"] = 3
    return Case(name, command, 2, env=EXAMPLES, mca=mca, expect=[rf"smipc: rank \d: {choice}\b"])


def lane(name: str, command: list[str]) -> Case:
    case = example(f"lane/{name}", command, "lane socket")
    case = replace(case, env={**EXAMPLES, "SOCKET_LANE_DIR": "@TMP@"})
    return counted(case, ["staged"], ["single_copy", "pipeline", "ipc", "ucx"])


def protocol(name: str, command: list[str]) -> Case:
    return example(f"protocol/{name}", command, "protocol bcopy", pml_smipc_single_copy=0)


def algorithms() -> list[Case]:
    """The first is chosen by size, and the second by name."""
    trace = {"pml_smipc_verbose": 3}
    by_size = Case(
        "algorithm/within-node",
        ["test/coll/paths", "every_call"],
        3,
        env={**EXAMPLES, **paths.gpus(2)},
        mca=trace,
        needs=["fake"],
        expect=["algorithm one_gpu for", "algorithm two_shot for"],
        reject=[r"algorithm one_gpu for \d{5}"],
    )
    by_name = Case(
        "algorithm/across-nodes",
        ["test/coll/across", "every_call"],
        4,
        env=EXAMPLES,
        mca={**trace, "coll_smipc_algorithms": "chain", "pml_smipc_tuning": paths.ROUNDS},
        needs=["gpu"],
        expect=["algorithm chain for"],
    )
    return [by_size, paths.two_hosts(by_name, "hosta:1,hostb:2,hostc:1")]


def real_tree(name: str, option: str = "") -> Case:
    function = partial(in_tree.builds_and_runs, option=option)
    return Case(f"open-mpi/{name}", function=function, needs=["source"], timeout=7200, full=True)


CASES = internal(
    lane("host", SIZES),
    on_memory(lane("device", SIZES), DEVICE),
    lane("truncation", program("truncation")),
    protocol("sizes", SIZES),
    protocol("truncation", program("truncation")),
    replace(example("copy-engine", LONE_COPY, "copy engine memcpy"), needs=["gpu"]),
    *algorithms(),
    Case("page/quotes", function=page.quotes_the_examples),
    Case("page/followed", function=page.followed, needs=["fake"], timeout=600),
    Case("add-to-ompi/components", function=in_tree.adds_the_components),
    Case("add-to-ompi/changes", function=in_tree.follows_changes),
    Case("add-to-ompi/edits", function=in_tree.keeps_edits),
    Case("add-to-ompi/bad-input", function=in_tree.bad_input),
    real_tree("default"),
    real_tree("no-dlopen", "--disable-dlopen"),
    real_tree("plugins", "--enable-mca-dso"),
)
