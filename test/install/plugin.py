"""The components on Open MPI's path, without smipc-run."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from runner import NONZERO, Context, check
from runner.case import Settings

from .common import STATS, installed, make_variable, transfer, transfer_by_smipc


def on_path(context: Context, folder: Path) -> Settings:
    """A home directory whose user has linked the components as docs/install.md says."""
    home = Path(tempfile.mkdtemp(dir=context.tmp))
    home.chmod(0o755)  # the job may be an ordinary user's
    (home / ".openmpi").mkdir()
    (home / ".openmpi/components").symlink_to(folder)
    # Naming the default path undoes Debian 13's setting, which hides it.
    return {"HOME": home, "OMPI_MCA_mca_base_component_path": "SYSTEM_DEFAULT:USER_DEFAULT"}


def ours_on_path(context: Context) -> Settings:
    return on_path(context, installed(context, "mca_pml_smipc.so").parent)


def plain_mpirun(context: Context) -> None:
    mpirun = make_variable(context, "MPIRUN")
    transfer_by_smipc(context, [mpirun, "--mca", "pml", "smipc"], ours_on_path(context))


def other_jobs_unaffected(context: Context) -> None:
    command = [make_variable(context, "MPIRUN"), *transfer(context)]
    (context.tmp / "empty").mkdir()
    alone = context.run(command, mca=STATS, env=on_path(context, context.tmp / "empty")).output
    beside = context.run(command, mca=STATS, env=ours_on_path(context)).output
    check(len(beside.splitlines()) == len(alone.splitlines()), "the job printed something else")
    check("smipc:" not in beside, "smipc spoke in a job that did not ask for it")
    context.run(
        command,
        mca={"pml_base_verbose": 10, "coll_base_verbose": 10},
        env=ours_on_path(context),
        expect=["select(ed|:) .*(ob1|ucx|cm)"],
        reject=["selected smipc", "smipc selected", "component available: smipc"],
    )


def parameters_documented(context: Context) -> None:
    command = [make_variable(context, "OMPI_INFO"), "--param", "pml", "smipc", "--level", "9"]
    output = context.run([*command, "--parsable"], env=ours_on_path(context)).output
    names = set(re.findall(r":param:(pml_smipc_\w+):value:", output))
    names -= {name for name in names if name.endswith("_version")}  # Open MPI adds these
    check({"pml_smipc_lanes", "pml_smipc_eager_limit", "pml_smipc_stats"} <= names, f"{names}")
    manual = "".join(page.read_text() for page in context.source.glob("docs/*.md"))
    for name in sorted(names):
        check(re.search(rf":param:{name}:help:.*\w+ \w+", output), f"{name} has no help text")
        short = name.removeprefix("pml_smipc_")
        check(re.search(rf"`(pml_smipc_)?{short}`", manual), f"{name} is not in docs/")


def foreign_open_mpi(context: Context) -> None:
    env = on_path(context, Path(os.environ["SMIPC_TEST_FOREIGN_STAGE"], "lib/openmpi"))
    mpirun = make_variable(context, "MPIRUN")
    crashes = ["Segmentation fault", "Signal:", "supposed to get help"]
    context.run(
        [mpirun, "--mca", "pml", "smipc", *transfer(context)],
        env=env,
        status=NONZERO,
        expect=["smipc", r"4\.1\.\d", r"5\.0\.\d"],
        reject=crashes,
    )
    context.run([mpirun, *transfer(context)], env=env, reject=crashes)


TESTS = [plain_mpirun, other_jobs_unaffected, parameters_documented]
