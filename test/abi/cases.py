"""Programs of MPI's standard ABI. Most are the cases of other folders, by name."""

from __future__ import annotations

import importlib
import re
import shlex
from dataclasses import replace
from pathlib import Path

from api.building import STRICT, TWO_ONES, own_prefix
from calls.cases import run_plainly
from install.common import make_variable
from runner import NONZERO, Case, Context, check

NEEDS = ["standard-abi"]
LIBRARIES = ["test/abi/abi/libraries"]

LAUNCHED = """
    api/datatypes/host api/datatypes/device
    calls/attached-buffer calls/buffers calls/buffers-host calls/failed-pack calls/failed-replace
    calls/files calls/files-host calls/large-counts/buffers calls/large-counts/files
    calls/owned-buffers
    coll/communicators coll/corners coll/host coll/large-counts/collectives coll/operators
    coll/ranks-3 coll/always-staged coll/start-orders
    coll/user-ops/device coll/user-ops/host coll/user-ops/mixed
    part/direct part/host part/host-kinds part/refusals part/stream-fails
    rma/atomics/device rma/atomics/host-window rma/errors/device rma/model/every-kind
    rma/model/host rma/model/host-window rma/reach/host rma/windows/device
    stream/blocks stream/collectives stream/graphs stream/host-messages stream/matching
    stream/messages stream/multiplex-refusals stream/neighbours stream/objects stream/persistent
    stream/persistent-refusals stream/refusals stream/statuses stream/truncation-is-fatal
    transfer/communicators/device transfer/datatypes/device transfer/matching/device
    transfer/matching/host transfer/modes/device transfer/modes/host
    transfer/sessions-and-partitioned/device transfer/sizes/device transfer/threads/device
    transfer/truncation/device
"""
PLAIN = """
    calls/attached-buffer calls/buffers calls/files coll/user-ops/device rma/windows/device
    stream/statuses transfer/modes/device
"""


def ported(name: str) -> Case:
    folder, _, rest = name.partition("/")
    (case,) = (c for c in importlib.import_module(f"{folder}.cases").CASES if c.name == rest)
    program, *arguments = case.command
    command = [str(program).replace("test/", "test/abi/", 1), *arguments]
    return replace(case, name=name, command=command, needs=[*case.needs, *NEEDS])


def plainly(case: Case) -> Case:
    """Under mpirun --mca pml smipc, in place of smipc-run."""

    def run(context: Context) -> None:
        run_plainly(context, case.command, case.ranks).require(0, case.expect, case.reject)

    return replace(case, name=f"plain/{case.name}", command=(), function=run)


def link(context: Context, compiler: str, package: str) -> list[str | Path]:
    """The command that builds a user's program."""
    env = {"PKG_CONFIG_PATH": next(own_prefix(context).glob("lib*/pkgconfig"))}
    flags = context.run(["pkg-config", "--cflags", "--libs", package], env=env).output
    source = context.source / "test/api/user_program.c"
    options = ["-std=c99", *STRICT, "-o", context.tmp / "program"]
    return [make_variable(context, compiler), *options, source, *shlex.split(flags)]


def user_program(context: Context) -> None:
    context.run(link(context, "MPICC_ABI", "smipc-abi"))
    context.run([context.tmp / "program"], 2, expect=TWO_ONES)


def other_library(context: Context) -> None:
    for compiler, package, name in [
        ("MPICC_ABI", "smipc", "smipc_abi_bfloat16_type"),
        ("MPICC", "smipc-abi", "smipc_bfloat16_type"),
    ]:
        context.run(link(context, compiler, package), status=NONZERO, expect=[f"undefined.*{name}"])


def other_library_loaded(context: Context) -> None:
    library = next(own_prefix(context).glob("lib*/libsmipc_api.so"))
    context.run(
        LIBRARIES,
        env={"LD_PRELOAD": library},
        status=1,
        expect=["smipc: this process uses MPI's standard ABI"],
    )


def nothing_missing(context: Context) -> None:
    """Reads the sources, since only a build for Open MPI 6 would notice what the lists lack."""

    def found(pattern: str, files: str) -> set[str]:
        paths = (context.source / "src").glob(files)
        return {name for path in paths for name in re.findall(pattern, path.read_text(), re.M)}

    public = found(r"^int MPIX_(\w+)\(", "api/smipc*.h")
    used = found(r"\bPMPI_(\w+)\(", "api/*.c")
    check(public and used, "the patterns find no calls")
    for names, pattern, file in [
        (public, r"^#define MPIX_(\w+) ", "api/smipc_abi.h"),
        (public, r"^(?:ENTRY|EXPORT)\((\w+)", "api/standard/entries.c"),
        (used, r"^(?:FORWARD|HIDDEN)\((\w+)", "api/standard/beneath.c"),
    ]:
        missing = sorted(names - found(pattern, file))
        check(not missing, f"src/{file} lacks {missing}")
    direct = found(r"\bPMPI_(\w+)\(", "mca/**/*.c")
    check(not direct, f"the components call {direct}, which src/mca/bindings.h rules out")


OURS = [f"/mca_{framework}_smipc\\.so" for framework in ("pml", "coll", "osc", "part")]
ONE_LIBRARY = Case(
    "libraries",
    LIBRARIES,
    1,
    needs=NEEDS,
    expect=[r"^ABI 1\.", r"/libmpi_abi\.so", r"/smipc_calls\.so", *OURS],
    reject=[r"/libmpi\.so"],
)

CASES = [
    *map(ported, LAUNCHED.split()),
    *(plainly(ported(name)) for name in PLAIN.split()),
    ONE_LIBRARY,
    plainly(ONE_LIBRARY),
    Case(
        "local-library",
        ["test/calls/load_library", "local", "@BUILD@/test/abi/calls/counted_calls.so"],
        2,
        needs=["gpu", *NEEDS],
    ),
    Case("user-program", function=user_program, needs=NEEDS),
    Case("other-library", function=other_library, needs=NEEDS),
    Case("other-library-loaded", function=other_library_loaded, needs=NEEDS),
    Case("nothing-missing", function=nothing_missing, faces_mpi=False),
]
