"""contrib/compare with two builds or settings of smipc."""

from __future__ import annotations

import json

from runner import Case, Context, check

from .bench_cases import expect
from .compare_cases import (
    compare,
    launches,
    need_matplotlib,
    no_matplotlib,
    plot_texts,
    stand_ins,
    table,
)


def settings(context: Context) -> None:
    """Real launches, in which only B may count."""
    command = compare(context, "--prefix", context.bin.parent, "--only=host-datatypes")
    command += ["--time=0.001", "--rounds=1", "--stall=100", "--mpirun-option=--bind-to"]
    command += ["--mpirun-option=none"]
    context.run(
        [*command, "--b-set", "--mca pml_smipc_stats 1", "--b-set", "btl = self"],
        expect=[r"^A is .* with its defaults", r"^B is .* with pml\\_smipc\\_stats=1, btl=self"],
    )
    logs = {each["transport"]: context.tmp / "out" / each["log"] for each in launches(context)}
    counted = {name: "smipc totals" in log.read_text() for name, log in logs.items()}
    expect(counted, {"smipc": False, "smipc-b": True})
    (row,) = table(context).values()
    check(row["Ratio"].endswith("x") and "B is" not in row, str(row))
    context.run([*command, "--a-set=smipc_stats=1"], status=2, expect=["stats is no parameter"])


def builds(context: Context) -> None:
    """Each side runs its own programs, in turn, and only the tests that both have."""
    old, new = stand_ins(context, name="old"), stand_ins(context, name="new")
    (new / "bin/smipc-bench").write_text("#!/bin/sh\necho '  bcast   MPI_Bcast'\n")
    command = compare(context, "--prefix", old, "--b-prefix", new, "--only=mixed,bcast")
    context.run(
        [*command, "--a-set", "UCX_TLS='sm,self'"], env={"PYTHONPATH": no_matplotlib(context)}
    )
    expect(
        "".join("B" if each["transport"] == "smipc-b" else "A" for each in launches(context)),
        "ABBAABBAAB",
    )
    for launch in launches(context):
        prefix = old if launch["transport"] == "smipc" else new
        programs = [word for word in launch["command"] if "/bin/" in word]
        expect(programs, [str(prefix / "bin/smipc-run"), str(prefix / "bin/smipc-bench")])
        expect(launch["environment"], {"UCX_TLS": "sm,self"} if prefix == old else {})
    expect([row["B is"] for row in table(context).values()], ["within noise"] * 3)
    context.run([*command, "--rounds=1"], env={"CRASH_AT": "smipc"}, status=1)


def verdicts(context: Context) -> None:
    """Less time is better, and so is more bandwidth."""
    need_matplotlib(context)
    rounds = {
        ("latency", 8, "us"): ((10, 11, 12, 11), (5, 6, 5, 6)),
        ("latency", 64, "us"): ((10, 11, 12, 11), (5, 5, 11, 5)),
        ("latency", 512, "us"): ((10, 10, 10, 10), (20, 20, 20, 20)),
        ("bandwidth", 4096, "MB/s"): ((10, 10, 10, 10), (20, 20, 20, 25)),
    }
    fields = {"ranks": 2, "mps": False, "command": [], "environment": {}, "log": "", "status": 0}
    record = {"memory": "host", "baseline": None, "verified": True}
    raw = {
        "schema": 1,
        "date": "2000-01-01",
        "cpu": "CPU",
        "gpu": None,
        "info": {},
        "launches": [
            {
                **fields,
                "transport": name,
                "results": [
                    {
                        **record,
                        "test": test,
                        "bytes": size,
                        "unit": unit,
                        "median": figures[side][turn],
                    }
                    for (test, size, unit), figures in rounds.items()
                ],
            }
            for turn in range(4)
            for side, name in enumerate(("smipc", "smipc-b"))
        ],
    }
    (context.tmp / "raw.json").write_text(json.dumps(raw))
    context.run(compare(context, "--redraw", "raw.json"))
    expect(
        [(row["Ratio"], row["Range"], row["B is"]) for row in table(context).values()],
        [
            ("2.00x", "1.67 to 2.40", "faster"),
            ("2.20x", "0.909 to 2.40", "within noise"),
            ("0.500x", "0.500 to 0.500", "slower"),
            ("2.00x", "2.00 to 2.50", "faster"),
        ],
    )
    check({"smipc", "smipc B"} <= {*plot_texts(context)["host-latency.svg"]}, "a side is not drawn")


def bad_arguments(context: Context) -> None:
    command = compare(context, "--prefix", stand_ins(context))
    complaints = {
        ("--b-set", "pml_smipc_stats"): "is not NAME=VALUE",
        ("--b-set", "pml_smipc_stats=1 pml_smipc_lanes=shm"): "once for each",
        ("--b-set", "pml_smipc_stats=1,pml_smipc_lanes=shm"): "once for each",
        ("--b-prefix", "nowhere"): "smipc-run was not found in nowhere",
        ("--b-set", "A=1", "--transports", "ucx"): "runs no peer",
    }
    for arguments, complaint in complaints.items():
        context.run([*command, *arguments], status=2, expect=[complaint])


CASES = [
    Case("compare-sides-settings", function=settings, timeout=240),
    Case("compare-sides-builds", function=builds),
    Case("compare-sides-verdicts", function=verdicts),
    Case("compare-sides-bad-arguments", function=bad_arguments),
]
