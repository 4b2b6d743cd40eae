"""smipc-exec: alone, under mpirun and under Slurm."""

from __future__ import annotations

import os
import re
from pathlib import Path

from runner import Context, Skip, check
from runner.case import Settings, Word

from .common import STATS, copy_tree, installed, make_variable, transfer, write_script
from .launcher import AWKWARD, PATH_VARIABLE, THEIR_LIBRARY


def smipc_exec(context: Context) -> Path:
    return context.setup.smipc_run.resolve().with_name("smipc-exec")


def environment_of(context: Context, words: list[Word], env: Settings) -> dict[str, str]:
    """What a program gets from `words`, which get little but `env`."""
    given = [f"{name}={value}" for name, value in {"PATH": os.environ["PATH"], **env}.items()]
    output = context.run(["env", "-i", "HOME=@TMP@", *given, *words, "env"]).output
    return dict(re.findall(r"^(?!_=)(\w+)=(.*)", output, re.MULTILINE))


def packing(context: Context) -> list[Word]:
    """A program that needs smipc, if there is a GPU."""
    memory = "host" if context.gpu == "none" else "device"
    return [
        context.build / "test/calls/buffer_calls",
        "sendrecv_replace",
        "pack",
        f"memory={memory}",
    ]


def arguments(context: Context) -> None:
    words = [*AWKWARD, "", "--help"]
    output = context.run([smipc_exec(context), "printf", "[%s]", *words]).output
    check(output == "".join(f"[{word}]" for word in words), "the arguments changed")
    check(not (context.tmp / "expanded").exists(), "an argument was run as a command")


def becomes_the_program(context: Context) -> None:
    write_script(context.tmp / "-dashed", 'read -r line; echo "$$ $line"; exit 42')
    (context.tmp / "input").write_text("first line\n")
    job = context.start(["sh", "-c", 'exec "$0" -- -dashed <input', smipc_exec(context)])
    context.finish(job).require(42, [f"^{job.pid} first line$"])


def environment(context: Context) -> None:
    theirs = f"SYSTEM_DEFAULT:{context.tmp}"
    env = {
        "LD_PRELOAD": THEIR_LIBRARY,
        PATH_VARIABLE: theirs,
        "OMPI_MCA_pml": "ob1",
        "path": "kept",
    }
    before = environment_of(context, ["bash", "-c", 'exec "$@"', "bash"], env)
    after = environment_of(context, [smipc_exec(context)], env)
    changed = {name for name in {*before, *after} if before.get(name) != after.get(name)}
    ours = {"LD_PRELOAD", PATH_VARIABLE, "OMPI_MCA_pml", "OMPI_MCA_smipc_run_component_path"}
    ours |= {"PYTHONPATH", "JULIA_MPI_HAS_CUDA"} if context.setup.cuda else {"PYTHONPATH"}
    check(changed == ours, f"it changed {changed}")
    check(after["OMPI_MCA_pml"] == "smipc", "it did not select smipc")
    twice = environment_of(context, [smipc_exec(context)] * 2, env)
    for found in (after, twice):
        preload = f"{THEIR_LIBRARY}:{installed(context, 'libsmipc_preload.so')}"
        check(found["LD_PRELOAD"] == preload, f"LD_PRELOAD is {found['LD_PRELOAD']}")
        python = installed(context, "python")
        check(found["PYTHONPATH"] == str(python), f"PYTHONPATH is {found['PYTHONPATH']}")
        first, _, rest = found[PATH_VARIABLE].partition(":")
        is_ours = installed(context, "mca_pml_smipc.so").parent.samefile(first)
        check(is_ours and rest == theirs, f"the path is {found[PATH_VARIABLE]}")


def bad_commands(context: Context) -> None:
    program = smipc_exec(context)
    context.run([program, "--help"], expect=["^usage: smipc-exec PROGRAM"])
    for words in ([], ["--"], [""]):
        context.run([program, *words], status=2, expect=["no program to run"])
    context.run([program, "-n", 2, "true"], status=2, expect=["unknown option '-n'.*srun"])
    context.run([program, "no-such-program"], status=127, expect=["no-such-program"])
    context.run([program, context.tmp], status=126)
    for name in ("mca_pml_smipc.so", "smipc-run-rank", "smipc-run-select"):
        incomplete = copy_tree(context, f"no-{name}").with_name("smipc-exec")
        next(incomplete.parents[1].glob(f"lib*/*/{name}")).unlink()
        context.run([incomplete, "true"], status=1, expect=[f"^smipc-exec: .*{name} is missing"])


def singleton(context: Context) -> None:
    link = context.tmp / "link"
    link.symlink_to(copy_tree(context, "it's a (new) place").with_name("smipc-exec"))
    context.run(
        [link, *packing(context)], mca=STATS, expect=["smipc: rank 0: "], reject=["ld\\.so"]
    )


def under_mpirun(context: Context) -> None:
    mpirun = make_variable(context, "MPIRUN")
    result = context.run([mpirun, *transfer(context, smipc_exec(context))], mca=STATS)
    check(result.counter("eager_messages") > 0, "smipc carried no message")


def under_slurm(context: Context) -> None:
    for program in ("srun", "sinfo", "slurmctld", "slurmd", "munged", "ip", "unshare"):
        context.need_program(program)
    private = ["unshare", "--net", "--mount-proc", "--pid", "--fork", "true"]
    if os.geteuid() != 0 or context.run(private, status=None).status != 0:
        raise Skip("needs root, and namespaces")
    memory = "host" if context.gpu == "none" else "device"
    collectives = [context.build / "test/coll/collectives", "plain", f"memory={memory}"]
    # Variables of a Slurm job around the tests would steer this srun.
    env: Settings = {name: None for name in os.environ if re.match("SLURM|SRUN", name)}
    for index, command in enumerate([packing(context), collectives]):
        (folder := context.tmp / str(index)).mkdir()
        srun = ["@SOURCE@/test/install/one-node-slurm", "srun", "--mpi=pmix", "-n", 3]
        result = context.run([*srun, smipc_exec(context), *command], mca=STATS, env=env, cwd=folder)
        for rank in range(3):
            check(result.counter("eager_messages", rank) > 0, f"rank {rank} did not share memory")
        check(result.counter("ucx_messages") == 0, "ranks of one node used UCX")


TESTS = [arguments, becomes_the_program, environment, bad_commands, singleton, under_mpirun]
