"""What the installation tests share."""

from __future__ import annotations

import re
import shlex
import shutil
from pathlib import Path

from runner import Context, Skip, check
from runner.case import Result, Settings, Word

MPIRUN_OPTIONS = ["--oversubscribe", "--bind-to", "none"]
STATS = {"pml_smipc_stats": 1}


def make_variable(context: Context, name: str) -> str:
    """A value that configure chose for the build under test."""
    found = re.search(rf"^{name} = ?(.*)$", (context.build / "Makefile").read_text(), re.MULTILINE)
    assert found is not None, name
    return found[1]


def dependency_options(context: Context) -> list[str]:
    """The configure options that chose the Open MPI, UCX and CUDA of the build under test."""
    options = shlex.split(context.run([context.build / "config.status", "--config"]).output)
    return [word for word in options if re.match(r"--with(out)?-(ompi|ucx|cuda)", word)]


def write_script(path: Path, body: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def remote_launch(context: Context, *variables: str) -> list[Word]:
    """mpirun's options for a shell that stands in for ssh, and inherits as little as ssh would."""
    host, named = "127.0.0.2", ""
    if context.setup.open_mpi >= 6:
        # Its mpirun forgets the name that it was given for a node, and takes the node's own.
        named = f"unshare --map-root-user --uts sh -c 'hostname {host} && exec \"$@\"' sh"
        if context.run(["sh", "-c", f"{named} true"], status=None).status != 0:
            raise Skip("needs root or user namespaces")
    kept = " ".join(['PATH="$PATH" HOME="$HOME" TMPDIR="$TMPDIR"', *variables])
    shell = write_script(
        context.tmp / "remote-shell", f'shift; exec {named} env -i {kept} sh -c "$*"'
    )
    # Images without ssh set plm=isolated, under which mpirun starts no daemon, and then calls the
    # node that has none "already filled".
    plm = "rsh" if context.setup.open_mpi == 4 else "ssh"
    return ["--mca", "plm", plm, "--mca", f"plm_{plm}_agent", shell, "--host", host]


def installed(context: Context, name: str) -> Path:
    """A file of the tree under test."""
    prefix = context.setup.smipc_run.resolve().parents[1]
    found = sorted(prefix.glob(f"lib*/*/{name}"))
    if not found and prefix != context.build / "stage":
        raise Skip(f"{prefix} does not have the default layout")
    check(found, f"{name} was not installed")
    return found[0]


def copy_tree(context: Context, name: str) -> Path:
    """Copies the tree under test to another prefix, and returns the smipc-run there."""
    prefix = installed(context, "mca_pml_smipc.so").parents[2]
    if prefix != context.build / "stage":
        raise Skip(f"{prefix} may hold more than smipc")
    shutil.copytree(prefix, context.tmp / name, symlinks=True)
    return context.tmp / name / "bin/smipc-run"


def transfer(context: Context, *wrapper: Word) -> list[Word]:
    """mpirun's arguments for a short job that verifies its messages."""
    program = context.build / "test/transfer/sizes"
    return [*MPIRUN_OPTIONS, "-n", 2, *wrapper, program, "posted", "max=65536"]


def transfer_by_smipc(context: Context, launcher: list[Word], env: Settings) -> Result:
    result = context.run([*launcher, *transfer(context)], mca=STATS, env=env, reject=["ld\\.so"])
    check(result.counter("eager_messages") > 0, "smipc carried no message")
    return result
