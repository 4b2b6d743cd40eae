"""The unit suites on 64-bit Arm, as in Grace Hopper nodes, by cross-compiler and emulator."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from runner import Context

COMPILER = "aarch64-linux-gnu-gcc"


def run_suites(context: Context, suites: Sequence[str]) -> None:
    context.need_program(COMPILER)
    context.need_program("qemu-aarch64")
    make = ["make", "-s", f"-j{os.cpu_count()}", "-C", context.build, f"ARM_CC={COMPILER}"]
    context.run([*make, "arm/unit"], env={"MAKEFLAGS": None})
    libc = Path(context.run([COMPILER, "-print-file-name=libc.so.6"]).output.strip()).resolve()
    for suite in suites:
        context.run(["qemu-aarch64", "-L", libc.parents[1], context.build / "arm/unit", suite])
