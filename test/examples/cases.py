"""The programs of examples/."""

from __future__ import annotations

import re
import sys
from functools import partial
from pathlib import Path

from api.building import mpicxx, own_prefix, pkg_config
from install.common import make_variable
from runner import Case, Context, check

SMALL_MODEL = ["--steps", "3", "--layers", "3", "--width", "96", "--batch", "16"]


def train(context: Context, device: str, allocator: str | None = None) -> None:
    """A sum of two is the same in either order, so the modes must agree as well as the ranks."""
    result = context.run(
        [sys.executable, "@SOURCE@/examples/train.py", "--device", device, *SMALL_MODEL],
        2,
        env={"PYTORCH_CUDA_ALLOC_CONF": allocator, "OMP_NUM_THREADS": 1},
        expect=[r"^none +[\d.]+ ms a step$"],
    )
    digests = dict(re.findall(r"^(\w+) .*weights (\w+) on all ranks$", result.output, re.MULTILINE))
    check(list(digests) == ["blocking", "hooks"], f"no weights for a mode: {digests}")
    check(digests["blocking"] == digests["hooks"], f"the modes' weights differ: {digests}")


def build(context: Context, name: str) -> Path:
    """As its first lines say, but for this build's GPUs."""
    program = context.tmp / name
    compiler = [make_variable(context, "NVCC"), "-ccbin", mpicxx(context)]
    options = ["-Werror", "all-warnings", *make_variable(context, "NVCC_GENCODE").split()]
    flags = pkg_config(context, own_prefix(context), "--cflags", "--libs")
    context.run([*compiler, *options, "-o", program, f"@SOURCE@/examples/{name}.cu", *flags])
    return program


def cg_builds(context: Context) -> None:
    """The fake driver cannot run its kernels."""
    context.run([build(context, "cg"), "0"], 1, status=2, expect=["^usage: cg"])


def cg_solves(context: Context) -> None:
    program = build(context, "cg")
    for ranks, edge in ((1, 300), (3, 40), (2, 1)):
        output = context.run([program, edge], ranks).output
        found = re.search(r"^\d+ steps .*; residual (\S+)$", output, re.MULTILINE)
        check(found and float(found[1]) < 2e-8, "the solver has not converged")


def jacobi_builds(context: Context) -> None:
    context.run([build(context, "jacobi"), "100"], 1, status=2, expect=["^usage: jacobi"])


def jacobi_solves(context: Context) -> None:
    program = build(context, "jacobi")
    for ranks, lanes in ((1, None), (3, None), (2, "ucx")):
        mca = {"pml_smipc_lanes": lanes}
        context.run([program, 512, 40], ranks, mca=mca, expect=["the results are the same"])


ALLOCATORS = {
    "native": None,
    "expandable": "expandable_segments:True",
    "pool": "backend:cudaMallocAsync",
}

CASES = [
    Case("cg-builds", function=cg_builds, needs=["cuda"]),
    Case("cg-solves", function=cg_solves, needs=["real"]),
    Case("jacobi-builds", function=jacobi_builds, needs=["cuda"]),
    Case("jacobi-solves", function=jacobi_solves, needs=["real"]),
    Case("train-cpu", function=partial(train, device="cpu"), needs=["pytorch"]),
    *(
        Case(
            f"train-{name}",
            function=partial(train, device="cuda", allocator=allocator),
            needs=["pytorch", "real"],
        )
        for name, allocator in ALLOCATORS.items()
    ),
]
