"""The MCA parameters as people type them: in the environment, in files, and misspelt."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from runner import NONZERO, Case, Context, check
from unit.jobs import ARRIVED, MESSAGE

SHOWN = ["test/tuning/shown"]
# How each is typed, and what it means.
TYPED = {
    "pml_smipc_eager_limit": ("16 k", "16384"),
    "pml_smipc_ucx_eager_limit": ("16KiB", "16384"),
    "pml_smipc_staging_size": ("1.5 MB", "1572864"),
    "pml_smipc_single_copy": ("Off", "0"),
    "pml_smipc_hooks": ("FALSE", "0"),
    "pml_smipc_stats": ("on", "1"),
    "pml_smipc_lanes": ("'SHM, ucx'", "SHM, ucx"),
    "pml_smipc_tuning": ("Away_Time = 50 us, poll_batch=9", "Away_Time = 50 us, poll_batch=9"),
    "coll_smipc_large_size": ("1M", "1048576"),
    "coll_smipc_algorithms": ('"One_Shot: 0-1 k"', "One_Shot: 0-1 k"),
    "coll_smipc_priority": ("0x65", "101"),
    "osc_smipc_host_windows": ("True", "1"),
}


def parameter_file(context: Context, text: str) -> Path:
    """The file that Open MPI reads if HOME is the case's folder."""
    path = context.tmp / ".openmpi/mca-params.conf"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def check_meanings(context: Context, mca: Mapping[str, str]) -> None:
    """The counters show that the values have taken effect, too."""
    lines = [f"^{name} is {re.escape(meaning)}$" for name, (_, meaning) in TYPED.items()]
    context.run(
        SHOWN,
        2,
        mca=mca,
        env={"HOME": context.tmp},
        expect=[*lines, r"smipc: rank 0: eager_messages [1-9]"],
        reject=["is no parameter", "(?i)invalid value"],
    )


def in_the_environment(context: Context) -> None:
    check_meanings(context, {name: typed for name, (typed, _) in TYPED.items()})


def in_capitals(context: Context) -> None:
    """The environment overrides a file, however the name is written."""
    parameter_file(context, "pml_smipc_eager_limit = 1k\n")
    check_meanings(context, {name.upper(): typed for name, (typed, _) in TYPED.items()})


def in_a_file(context: Context) -> None:
    endings = ["\r\n", "  # why\r\n", "\t// why\n"]
    lines = [f"{name} = {TYPED[name][0]}{endings[i % 3]}" for i, name in enumerate(TYPED)]
    parameter_file(context, "# smipc\r\n" + "".join(lines))
    check_meanings(context, {})


def ompi_info_shows_them(context: Context) -> None:
    """It lists what the manual does."""
    command = [context.bin / "smipc-exec", "ompi_info", "--all", "--parsable"]
    output = context.run(command, mca={name: typed for name, (typed, _) in TYPED.items()}).output
    shown = dict(re.findall(r'^mca:\w+:smipc:param:(\w+_smipc_\w+):value:"?(.*?)"?$', output, re.M))
    for name, (_, meaning) in TYPED.items():
        check(shown.get(name) == meaning, f"{name} is {shown.get(name)}")
    manual = (context.source / "docs/parameters.md").read_text()
    listed = {*re.findall(r"^\| `(\w+_smipc_\w+)`", manual, re.M), "pml_smipc_tuning"}
    check(listed <= set(shown), f"not shown: {listed - set(shown)}")


def refusals_say_where(context: Context) -> None:
    path = parameter_file(context, "# smipc\n\nosc_smipc_host_windows = perhaps # why\n")
    context.run(
        [MESSAGE],
        2,
        mpirun_args=["--mca", "coll_smipc_across_size", "16 kg"],
        env={"HOME": context.tmp},
        status=NONZERO,
        expect=[
            f'osc_smipc_host_windows must be 0 or 1.*"perhaps" in {re.escape(str(path))}, line 3',
            'coll_smipc_across_size must be .*"16 kg" in the environment or on the command line',
        ],
        reject=[ARRIVED],
    )


def typos_get_one_warning(context: Context) -> None:
    path = parameter_file(context, "pml_smipc_eagerlimit = 1k\nosc_smipc_host_window = 1\n")
    mca = {"pml_smipc_eagerlimit": "2k", "pml_smpic_stats": 1, "pml_smipc_large_size": 1}
    result = context.run([MESSAGE], 2, mca=mca, env={"HOME": context.tmp}, expect=[ARRIVED])
    warnings = re.findall(r"smipc: (\w+), in (.*), is no param.* nearest is (\w+)", result.output)
    environment = "the environment or on the command line"
    expected = [
        ("osc_smipc_host_window", f"{path}, line 2", "osc_smipc_host_windows"),
        ("pml_smipc_eagerlimit", environment, "pml_smipc_eager_limit"),
        ("pml_smipc_large_size", environment, "coll_smipc_large_size"),
        ("pml_smpic_stats", environment, "pml_smipc_stats"),
    ]
    check(sorted(warnings) == expected, f"the warnings are {warnings}")


def in_a_tune_file(context: Context) -> None:
    path = context.tmp / "tune"
    path.write_text("--mca pml_smipc_eager_limit 2KiB\n--mca pml_smipc_stat 1\n")
    expect = ["^pml_smipc_eager_limit is 2048$", "pml_smipc_stat, in .* nearest is pml_smipc_stats"]
    context.run(SHOWN, 1, mpirun_args=["--tune", path], expect=expect)


def cases() -> Iterator[Case]:
    for function in (
        in_the_environment,
        in_capitals,
        in_a_file,
        in_a_tune_file,
        ompi_info_shows_them,
        refusals_say_where,
        typos_get_one_warning,
    ):
        yield Case(f"parameters/{function.__name__.replace('_', '-')}", function=function)
