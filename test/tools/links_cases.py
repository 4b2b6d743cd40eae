"""smipc-links."""

from __future__ import annotations

import re

from runner import Case, Context, check
from runner.case import Settings
from unit.jobs import from_rank

# No rank then steps in for one that has lost its CPU.
PATIENT = {"pml_smipc_tuning": "away_time=1s,ipc_owner_timeout=1s"}


def paths(context: Context, ranks: int, env: Settings, hides: bool = False) -> list[list[str]]:
    """The rows of the first matrix."""
    command = [str(context.bin / "smipc-links"), "--size", "256 KiB"]
    if hides:
        command = from_rank(1, "CUDA_VISIBLE_DEVICES=1", *command)
    expect = [
        f"^0 of {ranks * (ranks - 1)} directions",
        r"^rank 1: .*, GPU-\w{8}(-\w{4}){3}-\w{12}$",
    ]
    output = context.run(command, ranks, env=env, mca=PATIENT, expect=expect).output
    rows = re.findall(r"^ +\d+ +(.*)$", output, re.MULTILINE)
    check(len(rows) == 3 * ranks, "not three matrices")
    return [row.split() for row in rows[:ranks]]


def any_gpu(context: Context) -> None:
    found = paths(context, 2, {})
    check({found[0][1], found[1][0]} <= {"read", "write"}, f"the paths are {found}")


def by_link(context: Context) -> None:
    found = paths(context, 3, {"FAKECUDA_DEVICES": 3, "FAKECUDA_MISSING_LINKS": "0-2"})
    expected = [["-", "read", "host"], ["read", "-", "read"], ["host", "read", "-"]]
    check(found == expected, f"with a missing link the paths are {found}")
    for links, path in (("pcie", "write"), ("mesh", "read")):
        env: Settings = {"FAKECUDA_DEVICES": 2, "FAKECUDA_LINKS": links, "CUDA_VISIBLE_DEVICES": 0}
        found = paths(context, 2, env, hides=True)
        check(found == [["-", path], [path, "-"]], f"hidden on {links}, the paths are {found}")


def failed_open(context: Context) -> None:
    """Only each rank's first open fails, so a second would succeed."""
    env: Settings = {"FAKECUDA_FAIL": "cuIpcOpenMemHandle:1"}
    command = [context.bin / "smipc-links", "-s", "256k"]
    for retry, path in (("3600s", "host"), ("0ns", "(read|write)")):
        mca = {"pml_smipc_tuning": f"open_retry={retry}", "pml_smipc_bounce_size": 0}
        context.run(command, 2, env=env, mca=mca, expect=[f"^ +0 +- +{path}$"])


def refusals(context: Context) -> None:
    command = context.bin / "smipc-links"
    context.run([command, "--help"], expect=["^Usage"])
    context.run([command], 1, status=2, expect=["two ranks"])
    context.run([command, "--size", "2G"], 2, status=2, expect=["from 8 to 1G"])


CASES = [
    Case("links/any-gpu", function=any_gpu, needs=["gpu"]),
    Case("links/by-link", function=by_link, needs=["fake"]),
    Case("links/failed-open", function=failed_open, needs=["fake"]),
    Case("links/refusals", function=refusals, needs=["gpu"]),
]
