"""contrib/compare across hosts. Only stand-ins and network namespaces ever get the names."""

from __future__ import annotations

from runner import Case, Context, Skip, check

from .bench_cases import expect
from .compare_cases import compare, launches, stand_ins, table

TYPED = [
    "n01,n02,n03",
    " n01 , n02 ; n03, ",
    "n01 n02\tn03",
    "n01:4,n02 : 4,n03:4",
    "n[01-03]",
    "n[01,02-03]",
    "n01,n0[2-3]:8",
    "'n01', \"n02\", n03",
]
FILES = [
    b"\xef\xbb\xbf# ours\r\nn01 slots=4 max_slots=8\r\n\r\nn02 slots = 4 # new\r\nn03",
    b"n01\nn01\nn02\nn02\nn03\nn03\n",
    b"n01 4\nn02 4\nn03 4\n",
]


def word_after(command: list[str], option: str) -> str:
    return command[command.index(option) + 1]


def lists(context: Context) -> None:
    prefix = stand_ins(context)
    command = compare(context, "--prefix", prefix, "--only=alltoall", "--transports=smipc")
    arguments = [("--hosts", text) for text in TYPED]
    for index, content in enumerate(FILES):
        (context.tmp / f"file{index}").write_bytes(content)
        arguments.append(("--hostfile", f"file{index}"))
    for each in arguments:
        context.run([*command, *each], expect=["on each of 3 hosts"])
        expect(word_after(launches(context)[0]["command"], "--host"), "n01:2,n02:1,n03:1")

    (context.tmp / "wide").write_text("n01\n", encoding="utf-16")
    complaints = {
        ("--hosts", " , "): "names no host",
        ("--hosts", "n[3-1]"): "bad range '3-1'",
        ("--hosts", "n[1-999][1-999]"): "bad range",
        ("--hosts", "n[1-3"): "is not the name of a host",
        ("--hosts", "n01,-v"): "'-v' is not the name",
        ("--hosts", "n01:4x"): "'n01:4x' is not the name",
        ("--hosts", "$NODES"): "is not the name",
        ("--hosts", "file0"): "give it to --hostfile",
        ("--hostfile", "nowhere"): "cannot read nowhere",
        ("--hostfile", "wide"): "not text in UTF-8",
        ("--hosts=n01,n02", "--mps"): "serves only this host",
    }
    for each, complaint in complaints.items():
        context.run([*command, *each], status=2, expect=[complaint], reject=["Traceback"])


def peers(context: Context) -> None:
    """No peer is kept within a host, and each gets its variables on the others."""
    prefix = stand_ins(context)
    command = compare(context, "--prefix", prefix, "--peers", prefix, "--hosts=n01,n02,n03")
    command += ["--mvapich", prefix, "--mvapich-bench", prefix / "bin/smipc-bench-mpich"]
    context.run([*command, "--only=latency"], env={"UCX_NET_DEVICES": "chosen"})
    by_name = {launch["transport"]: launch for launch in launches(context)}
    hydra = by_name.pop("mvapich")["command"]
    check(word_after(hydra, "-hosts") == "n01:1,n02:1" and "fork" not in hydra, str(hydra))
    expect(word_after(by_name["ob1"]["command"], "btl"), "self,sm,smcuda,tcp")
    for launch in by_name.values():
        words = launch["command"]
        forwarded = {word for before, word in zip(words, words[1:]) if before == "-x"}
        check({*launch["environment"], "UCX_NET_DEVICES"} <= forwarded, str(words))
        check("UCX_TLS" not in launch["environment"] and "ipc-copy" not in str(words), str(launch))

    (prefix / "bin/smipc-run").write_text("#!/bin/sh\n")
    context.run([*command, "--only=mixed"], status=2, expect=["n01 wrote its results where"])


def two_hosts(context: Context) -> None:
    script = context.source / "test/transfer/two-hosts"
    probe = context.run([script, "true"], status=None)
    if probe.status != 0:
        raise Skip(f"network namespaces cannot be made: {probe.output.strip()}")
    command = compare(context, "--prefix", context.bin.parent, "--hosts", "hosta,hostb")
    command += ["--only=host-datatypes", "--transports=smipc,stock", "--time=0.001", "--stall=100"]
    command += ["--mpirun-option=--bind-to", "--mpirun-option=none"]
    context.run([script, *command], mca={"pml_smipc_stats": 1})
    (row,) = table(context).values()
    check(row["Ratio"].endswith("x"), str(row))
    log = (context.tmp / "out/logs/001-smipc.log").read_text()
    check("smipc totals: ucx " in log and "smipc totals: eager " not in log, log)


CASES = [
    Case("compare-host-lists", function=lists),
    Case("compare-hosts-peers", function=peers),
    Case("compare-two-hosts", function=two_hosts, timeout=240),
]
