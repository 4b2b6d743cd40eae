"""An Open MPI that has no internal headers: making them, and refusing those that do not fit."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from runner import NONZERO, Context, Skip, check
from runner.case import Word

from .common import make_variable, transfer, write_script
from .configure import configure
from .packages import FAST, MAKE
from .plugin import on_path

RECORD = "printf '%s\\n' \"$@\" > given"


def other_structures(context: Context) -> None:
    for name in ("ompi_communicator_t", "opal_convertor_t", "mca_coll_base_module_t"):
        context.run(
            ["test/install/grown_class", f"{name}_class"],
            1,
            status=NONZERO,
            expect=[rf"smipc: this Open MPI's {name} has \d+ bytes, but \d+ .*ompi-headers"],
            reject=["^started", "Segmentation"],
        )


def debug_headers(context: Context) -> None:
    """--enable-debug moves the fields of every object, also of those read before the check."""
    flags = make_variable(context, "OMPI_CPPFLAGS")
    folders = [Path(word) for word in flags.split() if Path(word, "opal_config.h").exists()]
    check(folders, f"no opal_config.h in {flags}")
    headers = shutil.copytree(folders[0], context.tmp / "headers")
    config = headers / "opal_config.h"
    text, count = re.subn(r"(#define OPAL_ENABLE_DEBUG) 0", r"\1 1", config.read_text())
    if count == 0:
        raise Skip("this Open MPI is a debug build")
    config.write_text(text)

    prefix = context.tmp / "prefix"
    options = ["--without-cuda", f"CPPFLAGS=-I{headers}", "CFLAGS=-O0"]
    configure(context, [f"--prefix={prefix}", *options], 0)
    context.run([*MAKE, "install"], env=FAST)
    context.run(
        [prefix / "bin/smipc-run", *transfer(context)],
        status=NONZERO,
        expect=[r"smipc: this Open MPI's opal_object_t has \d+ bytes"],
        reject=["Segmentation"],
    )
    others = on_path(context, prefix / "lib/openmpi")
    context.run([make_variable(context, "MPIRUN"), *transfer(context)], env=others)


def mock_site(context: Context, options: list[str], body: str, release: int = 7) -> list[Word]:
    """The command for Open MPI 5.0.7, and a tarball whose configure is `body`."""
    line = " ".join(f"'{option}'" for option in options).replace('"', '\\"')
    value = f'" {line}"' if ":" in line else f" {line}"
    report = context.tmp / "report"
    report.write_text(f"ompi:version:full:5.0.7\npath:prefix:/site\nconfig:cli:{value}\n")
    write_script(context.tmp / "site/bin/ompi_info", f"cat {shlex.quote(str(report))}")
    source = context.tmp / "source/openmpi"
    write_script(source / "configure", body)
    write_script(source / "ompi/include/mpi.h.in", "")
    write_script(source / "ompi/include/mpi-ext.h", "")
    (source / "VERSION").write_text(f"major=5\nminor=0\nrelease={release}\n")
    archive = shutil.make_archive(str(context.tmp / "a:b c"), "gztar", source.parent, source.name)
    return [context.source / "contrib/ompi-headers", f"--with-ompi={context.tmp}/site", archive]


def recorded_options(context: Context) -> None:
    kept = ["--enable-debug", "--with-rocm=/", 'CFLAGS=-DA="$(touch made)" -g', "CC=sh"]
    gone = [f"--with-cuda={context.tmp}/gone", f"--with-pmix={context.tmp}", "FC=gone", "--host=a"]
    for folder, more in (("plain", []), ("quoted", ["--with-x=a:b"])):
        command = mock_site(context, ["--with-ucx=/", *kept, *more, *gone], RECORD)
        told = [*(f"leaving out {option}: " for option in gone), f"-source=/.*/{folder}$"]
        context.run([*command, folder, "--with-mine=a b"], expect=told)
        given = (context.tmp / folder / "given").read_text().splitlines()
        check(given[: len(kept + more)] == kept + more, f"configure got {given}")
        check(given[-1] == "--with-mine=a b" and not {*gone} & {*given}, f"configure got {given}")
        check("--disable-alt-short-float" in given, "the headers may gain a type")
        check(not (context.tmp / folder / "ompi/include/mpi-ext.h").exists(), "mpi-ext.h is kept")
    check(not [*context.tmp.rglob("made")], "an option was run")


def bad_input(context: Context) -> None:
    command = mock_site(context, [], "exit 0", release=6)
    context.run([*command, "new"], status=1, expect=[r"holds Open MPI 5\.0\.6, but 5\.0\.7 is"])
    context.run([*command[:2], "report", "new"], status=1, expect=["cannot unpack"])
    context.run([*command[:2], "absent", "new"], status=1, expect=["cannot read absent"])
    context.run([command[0], "--with-ompi=.", command[2], "new"], status=1, expect=["info failed"])
    context.run([*command, "site"], status=1, expect=["site exists"])
    context.run(command, status=2, expect=["^usage"])
    check(not (context.tmp / "new").exists(), "a refusal left the folder behind")
    command = mock_site(context, [], "echo no widget; exit 1")
    context.run([*command, "new"], status=1, expect=["^no widget$", "configure failed"])


def tarball(context: Context) -> None:
    """The steps of docs/install.md, on an installation and a tarball that the tester supplies."""
    site = f"--with-ompi={os.environ['SMIPC_TEST_SITE_MPI']}"
    headers, build = context.tmp / "headers", context.tmp / "build"
    source = Path(os.environ["SMIPC_TEST_SITE_TARBALL"])
    context.run([context.source / "contrib/ompi-headers", site, source, headers])
    build.mkdir()
    options = [site, f"--with-ompi-source={headers}", "--without-cuda"]
    context.run([context.source / "configure", "-q", *options], cwd=build, env=FAST)
    context.run([*MAKE, "stage"], cwd=build, env=FAST)
    cases = ["transfer/modes/host", "install/site-mpi/other_structures"]
    context.run([context.source / "test/run", "--build", build, *cases], expect=["^[2-9].* passed"])


TESTS = [other_structures, recorded_options, bad_input]
