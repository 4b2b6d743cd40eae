"""What configure makes of missing and unusual dependencies."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

from runner import NONZERO, Context, Skip, check

from .common import dependency_options, make_variable, write_script


def configure(context: Context, options: list[str], status: int, *expect: str) -> None:
    if (context.source / "config.status").exists():
        raise Skip("the source tree is configured in place")
    command = [context.source / "configure", "--quiet", *dependency_options(context), *options]
    context.run(command, status=status, expect=expect)


def mock_open_mpi(context: Context, version: str | None = None) -> str:
    """The option for an installation that has only the public headers."""
    mpicc = make_variable(context, "MPICC")
    prefix = context.tmp / "ompi"
    public = Path(context.run([mpicc, "--showme:incdirs"]).output.split()[0])
    if not (prefix / "include").exists():
        shutil.copytree(public, prefix / "include", ignore=shutil.ignore_patterns("openmpi"))
    answers = f"--showme:incdirs) echo {prefix}/include ;;"
    if version is not None:
        answers += f" --showme:version) echo Open MPI {version} ;;"
    write_script(prefix / "bin/mpicc", f'case $1 in {answers} *) exec {mpicc} "$@" ;; esac')
    for name in ("mpirun", "ompi_info"):
        write_script(prefix / "bin" / name, "exit 1")
    return f"--with-ompi={prefix}"


def missing_packages(context: Context) -> None:
    empty = context.tmp
    configure(context, [f"--with-ompi={empty}"], NONZERO, "libopenmpi-dev and openmpi-bin")
    configure(context, [f"--with-ucx={empty}"], NONZERO, "libucx-dev")
    configure(context, [f"--with-cuda={empty}"], NONZERO, "nvcc was not found.*cuda-toolkit")


def unsupported_versions(context: Context) -> None:
    configure(context, [mock_open_mpi(context, "4.0.3")], NONZERO, r"4\.1, 5\.0 or 6,.*4\.0\.3")
    nvcc = write_script(context.tmp / "cuda/bin/nvcc", "echo release 11.8, V11.8.89")
    configure(context, [f"--with-cuda={nvcc.parents[1]}"], NONZERO, r"11\.8, older than 12")
    if context.setup.cuda:
        configure(context, ["--with-cuda-arch=90,13"], NONZERO, "does not know 13")


def headers_apart_from_nvcc(context: Context) -> None:
    """As in a conda environment. Another toolkit's cuda.h must not take their place."""
    if not context.setup.cuda:
        raise Skip("this build has no CUDA")
    nvcc = make_variable(context, "NVCC")
    include = make_variable(context, "CUDA_INCLUDE")
    if include == "/usr/include":
        raise Skip("this toolkit's headers are among the system's")
    write_script(context.tmp / "cuda/bin/nvcc", f'exec {nvcc} "$@"')
    configure(context, [f"--with-cuda={context.tmp}/cuda"], 0)
    # The wrapped nvcc may name the same directory through a link.
    makefile = (context.tmp / "Makefile").read_text()
    used = re.search(r"^CUDA_CPPFLAGS = *-isystem (\S+)", makefile, re.MULTILINE)
    check(used and Path(used[1]).samefile(include), f"{include} is not used")


def no_internal_headers(context: Context) -> None:
    include = re.search(r"-isystem (\S+/openmpi) ", make_variable(context, "OMPI_CPPFLAGS"))
    if include is None:
        raise Skip("this Open MPI has no installed internal headers to make a source tree of")
    bare = [mock_open_mpi(context), "--without-cuda"]
    configure(context, bare, NONZERO, "--with-ompi-source=DIR", "--with-devel-headers")

    tree = context.tmp / "source"
    shutil.copytree(include[1], tree)
    (tree / "Makefile").write_text(f"abs_top_srcdir = {tree}\n")
    source = f"--with-ompi-source={tree}"
    configure(context, [*bare, source], NONZERO, "not a configured Open MPI tree")

    for header in [*tree.glob("o*_*.h")]:
        folder = tree / header.name.split("_")[0] / "include"
        folder.mkdir(parents=True, exist_ok=True)
        header.rename(folder / header.name)
    configure(context, [*bare, source], 0, "host-only build")
    mock_open_mpi(context, "4.1.99")
    configure(context, [*bare, source], NONZERO, "belong to another version")


TESTS = [missing_packages, unsupported_versions, headers_apart_from_nvcc, no_internal_headers]
