"""smipc-cc and its kin, under the build systems of programs that know nothing of smipc."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from runner import Context, Skip, check

from .common import MPIRUN_OPTIONS, copy_tree, make_variable, write_script

VERBOSE = {"pml_base_verbose": 10}
SELECTED = "selected smipc|smipc selected"


def project(context: Context) -> Path:
    return shutil.copytree(context.source / "test/install/project", context.tmp / "project")


def sees_support(context: Context, tools: Path, program: Path, bfloat16: int = 2) -> None:
    # Without a GPU the query depends on whether the machine has a driver.
    query = "[01]" if context.gpu == "none" else "1"
    expected = f"^macro {context.setup.cuda:d}, query {query}, bfloat16 {bfloat16}$"
    context.run([tools / "smipc-run", *MPIRUN_OPTIONS, "-n", 1, program], expect=[expected])


def selects_smipc(context: Context, program: Path) -> None:
    """Under an mpirun that is told nothing of smipc."""
    mpirun = [make_variable(context, "MPIRUN"), *MPIRUN_OPTIONS, "-n", 2]
    context.run([*mpirun, program], mca=VERBOSE, expect=[SELECTED])


def makefile(context: Context) -> None:
    folder, programs = project(context), ["in-c", "in-cxx", "by-flags"]
    wrappers = [f"MPICC={context.bin}/smipc-cc", f"MPICXX={context.bin}/smipc-c++"]
    context.run(["make", *wrappers, *programs], cwd=folder, env={"MAKEFLAGS": None})
    for program in programs:
        sees_support(context, context.bin, folder / program)
    selects_smipc(context, folder / "by-flags")


def fortran(context: Context) -> None:
    if not (context.build / "test/transfer/fortran").exists():
        raise Skip("needs gfortran, and an Open MPI with Fortran")
    folder = project(context)
    command = ["make", f"MPIFC={context.bin}/smipc-fort", "in-fortran"]
    context.run(command, cwd=folder, env={"MAKEFLAGS": None})
    context.run([folder / "in-fortran"], 2, expect=["^ranks 2$"])
    selects_smipc(context, folder / "in-fortran")


def cmake_in_moved_tree(context: Context) -> None:
    context.need_program("cmake")
    tools, build = copy_tree(context, "moved here").parent, context.tmp / "build"
    wrappers = [f"-DMPI_C_COMPILER={tools}/smipc-cc", f"-DMPI_CXX_COMPILER={tools}/smipc-c++"]
    context.run(["cmake", "-S", project(context), "-B", build, *wrappers], env={"MAKEFLAGS": None})
    context.run(["cmake", "--build", build], env={"MAKEFLAGS": None})
    for program in ("in-c", "in-cxx"):
        sees_support(context, tools, build / program)
        context.run(["ldd", build / program], expect=[r"libsmipc_api\.so\.0 => .*/moved here/"])
    selects_smipc(context, build / "in-c")


def headers(context: Context) -> None:
    wrapper, program = context.bin / "smipc-cc", context.tmp / "program"
    source = context.source / "test/install/project/detect.c"
    # Ours wins even where the program's own flags name Open MPI's directory.
    theirs = context.run([make_variable(context, "MPICC"), "--showme:compile"]).output.split()
    context.run([wrapper, *theirs, "-DSMIPC_NO_EXTENSIONS", source, "-o", program])
    sees_support(context, context.bin, program, bfloat16=0)
    for header in ("smipc.h", "smipc_stream.h"):
        context.run([wrapper, "-include", header, source, "-o", program])
        sees_support(context, context.bin, program)


def bare_mpirun(context: Context) -> None:
    """The program believes mpi-ext.h, and names nothing of smipc's."""
    source, program = context.source / "test/install/project/detect.c", context.tmp / "program"
    context.run([context.bin / "smipc-cc", "-DSMIPC_NO_EXTENSIONS", source, "-o", program])
    mpirun = [make_variable(context, "MPIRUN"), *MPIRUN_OPTIONS, "-n", 1]
    query = "[01]" if context.gpu == "none" else "1"
    for command in ([*mpirun, program], [*mpirun, "--mca", "pml", "^cm", program], [program]):
        context.run(command, mca=VERBOSE, expect=[SELECTED, f"query {query},"])
    for choice in ("ob1", "^smipc"):
        command = [*mpirun, "--mca", "pml", choice, program]
        context.run(command, mca=VERBOSE, expect=["^macro"], reject=[SELECTED])


def showme(context: Context) -> None:
    prefix = copy_tree(context, "it's $here").parents[1]
    include, lib = f"{prefix}/include/smipc", str(next(prefix.glob("lib*")))
    link = [f"-L{lib}", "-Xlinker", f"-rpath={lib}", "-lsmipc_api"]
    link += ["-Xlinker", "--no-as-needed", "-lsmipc_select"]
    additions = {
        "--showme": [f"-I{include}", *link],
        "-show a.c": [f"-I{include}", *link],
        "--showme -c a.c": [f"-I{include}"],
        "-showme:compile": [f"-I{include}"],
        "--showme:link": link,
        "--showme:incdirs": [include],
        "--showme:libdirs": [lib],
        "--showme:libs": ["smipc_api", "smipc_select"],
        "--showme:command": [],
        "--showme -v": [],
    }
    for name, variable in (("smipc-cc", "MPICC"), ("smipc-c++", "MPICXX")):
        for arguments, added in additions.items():
            shown = context.run([prefix / "bin" / name, *arguments.split()]).output
            ours = context.run(["sh", "-c", f"printf '%s\\n' {shown}"]).output.splitlines()
            theirs = context.run([make_variable(context, variable), *arguments.split()]).output
            check([w for w in ours if w in added] == added, f"{arguments} lacks {added}")
            check([w for w in ours if w not in added] == theirs.split(), f"{arguments} differs")
    context.run([prefix / "bin/smipc-cc", "--showme:version"], expect=[r"Open MPI \d"])
    context.run([prefix / "bin/smipc-cc", "--showme:none"], status=1, expect=["unrecognized"])


def arguments_stay_text(context: Context) -> None:
    compiler = write_script(context.tmp / "compiler", "printf '[%s]\\n' \"$@\"; exit 7")
    link = context.tmp / "cc"
    link.symlink_to(context.bin / "smipc-cc")
    words = ["a b.c", "-DX=$(touch made)", "-DY=\"'`touch made`", "*", ""]
    output = context.run([link, *words], env={"OMPI_CC": compiler}, status=7).output
    check("".join(f"[{word}]\n" for word in words) in output, f"{shlex.join(words)} changed")
    check(not (context.tmp / "made").exists(), "an argument was run")
    context.run([link, "-v"], env={"OMPI_CC": compiler}, status=7, reject=["smipc_api", r"\[-I"])


def incomplete_tree(context: Context) -> None:
    (context.tmp / "bin").mkdir()
    alone = shutil.copy(context.bin / "smipc-cc", context.tmp / "bin")
    context.run([alone, "a.c"], status=1, expect=["^smipc-cc: .*mpi-ext.h is missing"])


TESTS = [
    makefile,
    fortran,
    cmake_in_moved_tree,
    headers,
    bare_mpirun,
    showme,
    arguments_stay_text,
    incomplete_tree,
]
