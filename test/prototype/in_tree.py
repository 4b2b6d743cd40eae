"""contrib/add-to-ompi: on a stub of Open MPI's tree, and on a real one that the tester supplies."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from install.common import MPIRUN_OPTIONS, STATS, make_variable
from install.packages import MAKE
from runner import NONZERO, Context, check
from runner.case import Settings, Word

COMMAND = "contrib/add-to-ompi"
COMMON = "ompi/mca/common/smipc"
FRAMEWORKS = ["coll", "osc", "part", "pml"]
# The test programs to run, with the libraries of test/ that each links beside the support library.
PROGRAMS = {
    "calls/buffer_calls": ["coll_libcoll_la"],
    "calls/file_calls": ["coll_libcoll_la"],
    "coll/collectives": ["coll_libcoll_la"],
    "coll/paths": ["coll_libcoll_la"],
    "part/host": [],
    "rma/model": ["rma_libcommon_la"],
    "transfer/sizes": ["transfer_libtransfer_la"],
}


def stub_tree(context: Context, major: int = 5) -> Path:
    tree = context.tmp / f"Open MPI's {major}"
    (tree / "ompi/mca/pml").mkdir(parents=True)
    (tree / "ompi/mca/pml/pml.h").touch()
    (tree / "autogen.pl").touch()
    (tree / "VERSION").write_text(f"major={major}\nminor=1\n")
    return tree


def copy_of_smipc(context: Context) -> Path:
    copy = context.tmp / "smipc"
    for folder in ("contrib", "m4", "src"):
        shutil.copytree(context.source / folder, copy / folder)
    for name in ("Makefile.am", "configure.ac"):
        shutil.copy(context.source / name, copy)
    return copy


def times(tree: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in tree.rglob("*") if path.is_file()}


def adds_the_components(context: Context) -> None:
    tree = stub_tree(context)
    before = times(tree)
    context.run([context.source / COMMAND, tree], expect=[r"autogen\.pl"])
    added = [str(path.relative_to(tree)) for path, _ in times(tree).items() - before.items()]
    folders = {"/".join(name.split("/")[:4]) for name in added}
    check(folders == {COMMON, *(f"ompi/mca/{f}/smipc" for f in FRAMEWORKS)}, f"wrote to {folders}")

    rules = (tree / COMMON / "smipc.am").read_text()
    for framework in FRAMEWORKS:
        macros = (tree / f"ompi/mca/{framework}/smipc/configure.m4").read_text()
        check(f"AC_DEFUN([MCA_ompi_{framework}_smipc_CONFIG]" in macros, f"{framework}: no macro")
        check(f"noinst_LTLIBRARIES += src/mca_{framework}_smipc.la" in rules, f"no {framework}")
    check("MPI_LIBS" not in rules, "a library links libmpi, which is not built by then")

    named = set(re.findall(r"\bsrc/[\w/-]+\.(?:c|cu|cuh|h|txt)\b", rules))
    for name in added:
        if name.endswith((".c", ".cu", ".cuh", ".h")):
            headers = re.findall(r'^#include "(.*)"', (tree / name).read_text(), re.MULTILINE)
            named |= {f"src/{h}" for h in headers if (context.source / "src" / h).exists()}
    missing = {name for name in named if not (tree / COMMON / name).exists()}
    check(missing <= {"src/source_digest.h"}, f"the tree lacks {missing}")


def follows_changes(context: Context) -> None:
    tree, smipc = stub_tree(context), copy_of_smipc(context)
    command: list[Word] = [smipc / COMMAND, tree]
    context.run(command)
    before = times(tree)
    context.run(command, expect=["up to date"])
    check(times(tree) == before, "a second run touched a file")

    (smipc / "src/lane/shm.c").rename(smipc / "src/lane/renamed.c")
    rules = smipc / "src/Makefile.inc"
    rules.write_text(rules.read_text().replace("src/lane/shm.c", "src/lane/renamed.c"))
    foreign = tree / COMMON / "src/lane/shm.o"
    foreign.touch()
    context.run(command, expect=["Changed 3 "], reject=["autogen"])
    touched = {path.name for path, _ in times(tree).items() ^ before.items()}
    check(touched == {"shm.c", "shm.o", "renamed.c", "smipc.am", "added.json"}, f"{touched}")
    check(foreign.exists() and not foreign.with_suffix(".c").exists(), "the wrong file went")
    check("src/lane/renamed.c" in (tree / COMMON / "smipc.am").read_text(), "it is not listed")


def keeps_edits(context: Context) -> None:
    tree = stub_tree(context)
    command: list[Word] = [context.source / COMMAND, tree]
    context.run(command)
    edited = tree / COMMON / "src/lane/shm.c"
    original = edited.read_text()
    edited.write_text("an edit")
    context.run(command, status=1, expect=["src/lane/shm.c$", "--force"])
    check(edited.read_text() == "an edit", "the edit was lost")
    context.run([*command, "--force"])
    check(edited.read_text() == original, "--force kept the edit")


def bad_input(context: Context) -> None:
    command, old, tree = context.source / COMMAND, stub_tree(context, 4), stub_tree(context)
    (tree / COMMON).mkdir(parents=True)
    (tree / COMMON / "added.json").write_text("<<<<<<< a conflict")
    before = times(context.tmp)
    context.run([command], status=2, expect=["^usage"])
    for wrong in (context.tmp, context.tmp / "absent", old / "VERSION", old / "ompi"):
        context.run([command, wrong], status=1, expect=["not a source tree of Open MPI"])
    context.run([command, old], status=1, expect=[r"5\.0 or later"])
    context.run([command, tree], status=1, expect=["added.json is damaged"])
    check(times(context.tmp) == before, "a refusal wrote a file")


def compile_programs(context: Context, mpicc: Path) -> None:
    """Into the working directory. Those of the build under test may be for another Open MPI."""
    folders = ["test", "src", "src/api", "src/part/device"]
    flags = [f"-I{context.build}", *(f"-I{context.source / folder}" for folder in folders)]
    flags += shlex.split(make_variable(context, "CUDA_CPPFLAGS"))
    # An Open MPI without Fortran lacks these types.
    flags += [f"-DMPI_INTEGER{size}=MPI_INT{8 * size}_T" for size in (1, 2, 4, 8)]
    flags += ["-DMPI_REAL4=MPI_FLOAT", "-DMPI_REAL8=MPI_DOUBLE"]
    for program, libraries in PROGRAMS.items():
        parts = [program.replace("/", "_"), "support_libsupport_la", *libraries]
        rule = "sources: ; @echo " + " ".join(f"$(test_{part}_SOURCES)" for part in parts)
        names = context.run(
            ["make", "-s", "--old-file=Makefile", f"--eval={rule}", "sources"],
            cwd=context.build,
            env={"MAKEFLAGS": None},
        ).output.split()
        sources = [context.source / name for name in names if name.endswith(".c")]
        context.run([mpicc, *flags, *sources, "-ldl", "-lm", "-o", Path(program).name])


def run_jobs(context: Context, prefix: Path) -> None:
    compile_programs(context, prefix / "bin/mpicc")

    launcher: list[Word] = [prefix / "bin/mpirun", *MPIRUN_OPTIONS, "-n", 2]
    # Debian's PMIx would point the ranks' search path for plugins at its own.
    for plugin in prefix.glob("lib/*/mca_pml_smipc.so"):
        launcher[:0] = ["env", f"OMPI_MCA_mca_base_component_path={plugin.parent}"]

    def mpirun(words: str, *options: Word) -> list[Word]:
        return [*launcher, *options, *f"./{words}".split()]

    def carried(words: str, counter: str, mca: Settings | None = None) -> None:
        command = mpirun(words, "--mca", "pml", "smipc")
        result = context.run(command, mca={**STATS, **(mca or {})})
        check(result.counter(counter) > 0, f"{words} left {counter} at 0")

    sizes = "sizes posted max=2097152"
    collectives = "collectives plain memory=host"
    window = "model windows=2 memory={0} origin={0}"
    pack = "buffer_calls pack sendrecv_replace"
    carried(sizes, "eager_messages")
    carried(sizes, "ucx_messages", {"pml_smipc_lanes": "ucx"})
    carried(window.format("host"), "rma_served", {"osc_smipc_host_windows": 1})
    carried(f"{pack} memory=host", "eager_messages")
    carried("host every_shape memory=host", "part_messages")
    carried(collectives, "eager_messages")
    if context.gpu != "none":
        carried(f"{sizes} memory=device:device", "ipc_messages")
        carried("paths every_call", "direct_collectives")
        carried(window.format("device"), "rma_direct")
        carried(pack, "kernel_launches")
        carried("file_calls every_call", "engine_copies")
        carried("host every_shape memory=device", "part_messages")

    # Jobs that do not ask for smipc.
    verbose = {**STATS, "pml_base_verbose": 10, "part_base_verbose": 10}
    selected = ["component ob1 selected", "component persist selected"]
    for words in (sizes, collectives, window.format("host"), f"{pack} memory=host"):
        context.run(mpirun(words), mca=verbose, expect=selected, reject=["smipc: "])

    # This message comes from the help file.
    context.run(
        mpirun(sizes, "--mca", "pml", "smipc", "--mca", "pml_smipc_lanes", "wrong"),
        status=NONZERO,
        expect=["smipc: .*wrong"],
        reject=["could not be read"],
    )


def builds_and_runs(context: Context, option: str) -> None:
    """The steps of docs/prototyping.md.

    SMIPC_TEST_OMPI_AUTOGEN and SMIPC_TEST_OMPI_CONFIGURE may hold more options for those two.
    """
    given = Path(os.environ["SMIPC_TEST_OMPI_SOURCE"]).resolve()
    tree, build, prefix = (context.tmp / name for name in (given.name, "build", "prefix"))
    if given.is_dir():
        shutil.copytree(given, tree, symlinks=True)
    else:
        tree.mkdir()
        context.run(["tar", "--strip-components=1", "--no-same-owner", "-xf", given], cwd=tree)
    context.run([context.source / COMMAND, tree])

    autogen, configure = (
        shlex.split(os.environ.get(f"SMIPC_TEST_OMPI_{step}", ""))
        for step in ("AUTOGEN", "CONFIGURE")
    )
    quick = ["CFLAGS=-O0", "--disable-mpi-fortran", "--disable-oshmem", "--disable-io-romio"]
    # The case's own settings are for jobs, and would put the fake driver before the linker.
    env = dict.fromkeys(["LD_LIBRARY_PATH", "MAKEFLAGS"])
    context.run([tree / "autogen.pl", "--force", *autogen], cwd=tree, env=env)
    build.mkdir()
    options = [f"--prefix={prefix}", *quick, *option.split(), *configure]
    # By a relative path, so that a compiler's cache can serve the next case.
    context.run(["sh", f"../{tree.name}/configure", *options], cwd=build, env=env)
    context.run([*MAKE, f"fatbins_from={context.build}", "install"], cwd=build, env=env)
    for folder in (tree, build):
        shutil.rmtree(folder)
    run_jobs(context, prefix)
