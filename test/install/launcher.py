"""smipc-run."""

from __future__ import annotations

import os
import re
from pathlib import Path

from runner import NONZERO, Context, Skip, check
from runner.case import Settings, Word

from .common import (
    MPIRUN_OPTIONS,
    copy_tree,
    installed,
    make_variable,
    remote_launch,
    transfer,
    transfer_by_smipc,
    write_script,
)

AWKWARD = [
    "two words",
    " ",
    "tab\there",
    "*",
    "$HOME",
    "$(touch expanded)",
    "`touch expanded`",
    "it's",
    'a "quoted" word',
    "back\\slash",
    ";",
    "caf\u00e9",
    "-x",
    "LD_PRELOAD=argument",
]
THEIR_LIBRARY = "libm.so.6"
PATH_VARIABLE = "OMPI_MCA_mca_base_component_path"


def rank_values(context: Context, name: str, words: list[Word], env: Settings) -> list[str]:
    """The variable's value in each rank of `smipc-run WORDS`, which must run env."""
    output = context.run([context.setup.smipc_run, *MPIRUN_OPTIONS, *words], env=env).output
    return sorted(re.findall(rf"^{name}=(.*)$", output, re.MULTILINE))


def arguments(context: Context) -> None:
    output = context.run(["printf", "[%s]", *AWKWARD], 1).output
    check(output == "".join(f"[{word}]" for word in AWKWARD), "the arguments changed")
    check(not (context.tmp / "expanded").exists(), "an argument was run as a command")
    # Open MPI itself treats empty arguments differently from release to release.
    empty: list[Word] = ["-n", 1, "printf", "[%s]", "", "last"]
    plain = context.run([make_variable(context, "MPIRUN"), *empty]).output
    check(context.run([context.setup.smipc_run, *empty]).output == plain, "an empty one changed")


def preload(context: Context) -> None:
    ours = str(installed(context, "libsmipc_preload.so"))
    both = f"{THEIR_LIBRARY}:{ours}"
    exported: list[Word] = ["-n", 1, "-x", f"LD_PRELOAD={THEIR_LIBRARY}", "env"]
    (context.tmp / "app").write_text(" ".join(map(str, exported)) + "\n")
    clean = {"LD_PRELOAD": None}
    runs: list[tuple[list[Word], Settings, list[str]]] = [
        (["-n", 2, "env"], clean, [ours, ours]),
        (["-n", 1, "env"], {"LD_PRELOAD": THEIR_LIBRARY}, [both]),
        (exported, clean, [both]),
        (["--app", "app"], clean, [both]),
        (["-n", 1, "-x", f"LD_PRELOAD={ours}", "env"], clean, [ours]),
    ]
    for words, env, expected in runs:
        values = rank_values(context, "LD_PRELOAD", words, env)
        check(values == sorted(expected), f"LD_PRELOAD is {values}, expected {expected}")
    maps = "grep -c smipc_preload /proc/$$/maps /proc/$PPID/maps | sed 's/.*://' | xargs"
    context.run(["sh", "-c", maps], 1, expect=["^[1-9][0-9]* 0$"])


def preload_for_each_program(context: Context) -> None:
    ours = str(installed(context, "libsmipc_preload.so"))
    words: list[Word] = ["-n", 1, "env", ":", "-n", 1, "-x", f"LD_PRELOAD={THEIR_LIBRARY}", "env"]
    plain = [make_variable(context, "MPIRUN"), *MPIRUN_OPTIONS, *words]
    if context.run(plain, status=None).status != 0:
        raise Skip("this mpirun cannot start two programs in one job, even without smipc")
    values = rank_values(context, "LD_PRELOAD", words, {"LD_PRELOAD": None})
    check(values == sorted([ours, f"{THEIR_LIBRARY}:{ours}"]), f"LD_PRELOAD is {values}")


def component_path(context: Context) -> None:
    ours = str(installed(context, "mca_pml_smipc.so").parent)
    home = context.tmp / "home"
    (home / ".openmpi").mkdir(parents=True)
    (context.tmp / "theirs").mkdir()
    theirs = f"SYSTEM_DEFAULT:{context.tmp}/theirs"

    def require(words: list[Word], env: Settings, ending: str) -> None:
        (value,) = rank_values(context, PATH_VARIABLE, [*words, "-n", 1, "env"], env)
        first, _, rest = value.partition(":")
        check(os.path.samefile(first, ours) and rest.endswith(ending), f"the path is {value}")

    require([], {"HOME": home}, f":{home}/.openmpi/components")
    require([], {PATH_VARIABLE: theirs}, theirs)
    require(["--mca", "mca_base_component_path", theirs], {}, theirs)
    (home / ".openmpi/mca-params.conf").write_text(f"mca_base_component_path = {theirs}\n")
    require([], {"HOME": home}, theirs)


def finding_programs(context: Context) -> None:
    write_script(context.tmp / "in-working-directory", "echo found; exit 42")
    context.run(["in-working-directory"], 1, status=42, expect=["^found$"])
    context.run(["no-such-program"], 1, status=NONZERO, expect=["no-such-program"])
    # As with a virtual environment: the user's PATH decides, not mpirun's directory.
    write_script(context.tmp / "first/id", "echo mine")
    mpirun_folder = Path(make_variable(context, "MPIRUN")).parent
    path = f"{context.tmp}/first:{mpirun_folder}:{os.environ['PATH']}"
    context.run(["id"], 1, env={"PATH": path}, expect=["^mine$"])


def own_mpirun(context: Context) -> None:
    write_script(context.tmp / "other-mpi/mpirun", "exit 9")
    path = f"{context.tmp}/other-mpi:{os.environ['PATH']}"
    transfer_by_smipc(context, [context.setup.smipc_run], {"PATH": path})


def no_noise(context: Context) -> None:
    mpirun = make_variable(context, "MPIRUN")
    plain = context.run([mpirun, *transfer(context)]).output
    ours = context.run([context.setup.smipc_run, *transfer(context)]).output
    check(len(ours.splitlines()) <= len(plain.splitlines()), "smipc-run printed more than mpirun")


def users_agent(context: Context) -> None:
    agent = write_script(context.tmp / "agent", 'echo "agent $LD_PRELOAD"; exec "$@"')
    env = {make_variable(context, "AGENT_VARIABLE"): agent}
    context.run(["echo", "rank"], 1, env=env, expect=["^agent .*smipc_preload", "^rank$"])


def one_launching_thread(context: Context) -> None:
    """Open MPI's launching threads race in their search for the agent."""
    count = ["sh", "-c", "ls /proc/$PPID/task | wc -l"]
    few, many = (max(map(int, context.run(count, ranks).output.split())) for ranks in (2, 40))
    check(many <= few, f"mpirun had {many} threads for 40 ranks, and {few} for 2")


def one_launching_thread_remotely(context: Context) -> None:
    """Compares two daemons, since hwloc's plugins may start a thread for each core in both."""
    count = ["sh", "-c", "ls /proc/$PPID/task | wc -l"]
    prefix = make_variable(context, "AGENT_VARIABLE").partition("_")[0]
    no_threads = [f"{prefix}_MCA_odls_base_{name}_threads=0" for name in ("num", "max")]

    def threads(ranks: int, *variables: str) -> int:
        launch = remote_launch(context, *variables)
        output = context.run(count, ranks, mpirun_args=launch).output
        return max(map(int, re.findall(r"^\d+$", output, re.MULTILINE)))

    told, many = threads(1, *no_threads), threads(40)
    check(many <= told, f"the daemon had {many} threads, and {told} when told to use none")


def moved_tree(context: Context) -> None:
    smipc_run = copy_tree(context, "it's a (new) place")
    link = context.tmp / "link"
    link.symlink_to(smipc_run)
    result = transfer_by_smipc(context, [link], {"LD_DEBUG": "files"})
    loaded = re.findall(r"calling init: (.*smipc[^/]*\.so)$", result.output, re.MULTILINE)
    names = {Path(path).name for path in loaded}
    check({"libsmipc.so", "libsmipc_preload.so", "mca_pml_smipc.so"} <= names, f"loaded {names}")
    check(all(path.startswith(str(context.tmp)) for path in loaded), f"loaded {loaded}")
    context.run(
        [link, *transfer(context)],
        mca={"pml_smipc_lanes": "none-such"},
        status=NONZERO,
        expect=["pml_smipc_lanes"],
        reject=["supposed to get help"],
    )


def remote_node(context: Context) -> None:
    smipc_run = copy_tree(context, "a prefix")
    launch = remote_launch(context, "REMOTE=yes")
    report = 'echo "$REMOTE $OMPI_MCA_pml $LD_PRELOAD $(grep -c preload /proc/$$/maps)"'
    context.run(
        [smipc_run, *launch, *MPIRUN_OPTIONS, "-n", 1]
        + ["-x", f"LD_PRELOAD={THEIR_LIBRARY}", "sh", "-c", f'{report}; echo "${PATH_VARIABLE}"'],
        env={"OMPI_MCA_plm": "isolated"} if context.setup.open_mpi == 4 else {},
        expect=[f"^yes smipc {THEIR_LIBRARY}:libsmipc_preload.so [1-9]", "^/.*/a prefix/lib"],
    )


def unusable_tree(context: Context) -> None:
    context.run([copy_tree(context, "a:b"), "true"], status=1, expect=["directory without :"])
    smipc_run = copy_tree(context, "incomplete")
    next(smipc_run.parents[1].glob("lib*/*/mca_pml_smipc.so")).unlink()
    context.run([smipc_run, "true"], status=1, expect=[r"mca_pml_smipc\.so is missing"])


TESTS = [
    arguments,
    preload,
    preload_for_each_program,
    component_path,
    finding_programs,
    own_mpirun,
    no_noise,
    users_agent,
    one_launching_thread,
    one_launching_thread_remotely,
    moved_tree,
    remote_node,
    unusable_tree,
]
