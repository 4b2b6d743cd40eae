"""Programs that are built against an installed tree, as docs/interface.md says."""

from __future__ import annotations

import re
import shlex
import shutil
from pathlib import Path

from install.common import MPIRUN_OPTIONS, copy_tree, installed, make_variable
from runner import NONZERO, Context, check

STRICT = ["-Wall", "-Wextra", "-Werror"]
TWO_ONES = ["^sums 4000 4000$"]


def pkg_config(context: Context, prefix: Path, *options: str) -> list[str]:
    folder = next(prefix.glob("lib*/pkgconfig"))
    env = {"PKG_CONFIG_PATH": folder}
    return shlex.split(context.run(["pkg-config", *options, "smipc"], env=env).output)


def own_prefix(context: Context) -> Path:
    return installed(context, "libsmipc_preload.so").parents[2]


def build(context: Context, prefix: Path, suffix: str, *compiler: str) -> Path:
    source, program = context.tmp / f"program{suffix}", context.tmp / "program"
    shutil.copy(context.source / "test/api/user_program.c", source)
    flags = pkg_config(context, prefix, "--cflags", "--libs")
    context.run([*compiler, "-o", program, source, *flags])
    return program


def build_c(context: Context, prefix: Path) -> Path:
    mpicc = make_variable(context, "MPICC")
    return build(context, prefix, ".c", mpicc, "-std=c99", "-Wpedantic", *STRICT)


def mpicxx(context: Context) -> str:
    return make_variable(context, "MPICC").replace("mpicc", "mpicxx")


def cxx(context: Context) -> None:
    # Open MPI 4.1's own C++ bindings draw warnings.
    options = ["-std=c++11", "-DOMPI_SKIP_MPICXX", *STRICT]
    program = build(context, own_prefix(context), ".cc", mpicxx(context), *options)
    context.run([program], 2, expect=TWO_ONES)


def cuda(context: Context) -> None:
    nvcc = make_variable(context, "NVCC")
    program = build(context, own_prefix(context), ".cu", nvcc, "-ccbin", mpicxx(context))
    context.run([program], 2, expect=TWO_ONES)


def moved_tree(context: Context) -> None:
    smipc_run = copy_tree(context, "elsewhere")
    prefix = smipc_run.parents[1]
    program = build_c(context, prefix)
    context.run([smipc_run, *MPIRUN_OPTIONS, "-n", 2, program], expect=TWO_ONES)
    linked = context.run(["ldd", program], expect=[r"libsmipc_api\.so\.0 ", r"libsmipc\.so "])
    outside = [line for line in linked.output.splitlines() if "libsmipc" in line]
    check(all(f"=> {prefix}/" in line for line in outside), f"the program loads {outside}")
    (python,) = pkg_config(context, prefix, "--variable=pythondir")
    check(Path(python, "smipc/py.typed").exists(), f"no typed package in {python}")


def exports(context: Context) -> None:
    """All that the library exports is in the headers, which users may rely on."""
    prefix = own_prefix(context)
    library = next(prefix.glob("lib*/libsmipc_api.so"))
    names = context.run(["nm", "-D", "--defined-only", library]).output.split()[2::3]
    headers = "".join(path.read_text() for path in prefix.glob("include/smipc*.h"))
    strays = [name for name in names if not re.search(rf"[ *]{name}\(", headers)]
    check(names and not strays, f"the headers do not declare {strays}")


def without_plugin(context: Context) -> None:
    program = build_c(context, own_prefix(context))
    context.run(
        [make_variable(context, "MPIRUN"), *MPIRUN_OPTIONS, "-n", 2, program],
        status=NONZERO,
        expect=["smipc: MPIX_BFLOAT16 needs pml/smipc"],
        reject=["^sums", "Segmentation"],
    )
    context.run([program, "early"], 1, expect=["smipc: MPIX_BFLOAT16 can be used only between"])


def another_build(context: Context) -> None:
    """The job is started by a tree whose engine names other sources."""
    smipc_run = copy_tree(context, "newer")
    engine = next(smipc_run.parents[1].glob("lib*/smipc/libsmipc.so"))
    digest = (context.build / "src/source_digest.h").read_text().split('"')[1].encode()
    engine.write_bytes(engine.read_bytes().replace(digest, b"0" * len(digest)))
    context.run(
        [smipc_run, *MPIRUN_OPTIONS, "-n", 1, build_c(context, own_prefix(context)), "early"],
        expect=[r"smipc: MPIX_BFLOAT16 comes from smipc .*, but this job runs \S+ \(0+\)"],
    )


TESTS = [cxx, moved_tree, exports, without_plugin, another_build]
