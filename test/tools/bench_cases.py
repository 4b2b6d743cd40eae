"""smipc-bench: its figures, formats, verification and arguments."""

from __future__ import annotations

import csv
import json
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from install.common import make_variable
from runner import Case, Context, check
from runner.case import NONZERO, Settings, Word

ONCE = ["--time", "0", "--warmup", "0", "--grid", "33", "--window", "4", "--compute", "0.0005"]
SIZED = ["latency", "bandwidth", "bibandwidth", "rate", "vector", "indexed", "subarray", "touched",
         "allreduce", "iallreduce", "allreduce-init", "alltoall", "bcast", "allgather", "reduce",
         "reduce-scatter"]
ONE_SIDED = ["put", "puts", "get", "accumulate", "put-flush", "get-flush", "accumulate-flush",
             "put-lock", "get-lock"]
TYPES = ["float", "double", "float16", "bfloat16", "int8", "uint8", "int32", "int64"]
OVERLAPS = ["exchange-busy", "exchange-full", "exchange-default", "step-busy", "step-full"]
BUSY = ["buffers/3", "first-send", "poll"]
STENCILS = ["stencil-rows", "stencil-columns"]
QUEUED = [f"{work}-{order}" for work in ("rows", "columns", "cg") for order in ("enqueue", "graph")]
FITTED = [f"{work}-{order}{counts}" for order in ("enqueue", "graph")
          for work, counts in (("latency", ""), ("allreduce", ""), ("alltoall", ""), ("sum", ""),
                               ("ring", "/9"), ("halo", "/3"))]
FIELDS = ("test,memory,ranks,bytes,window,unit,median,q1,q3,min,max,samples,iterations,baseline,"
          "verified,type,op,bus_bandwidth,p50,p99,p999,worst").split(",")


def bench_command(context: Context, tamper: str | None = None) -> list[Word]:
    preload = ["env", f"TAMPER={tamper}", "LD_PRELOAD=@BUILD@/test/tools/.libs/tamper.so"]
    return [*(preload if tamper else []), context.bin / "smipc-bench"]


def bench(context: Context, arguments: Sequence[str], ranks: int = 2, tamper: str | None = None,
          status: int = 0) -> list[dict[str, Any]]:
    output = context.tmp / "it's a $(file), \"really\".json"
    context.run([*bench_command(context, tamper), "-f", "json", "-o", output, *arguments], ranks,
                status=status)
    return list(json.loads(output.read_text())["results"])


def column(results: list[dict[str, Any]], name: str) -> list[Any]:
    return [result[name] for result in results]


def expect(actual: object, expected: object) -> None:
    check(actual == expected, f"got {actual}, expected {expected}")


def every_test(context: Context, memory: str, ranks: int) -> None:
    results = bench(context, [*ONCE, "-m", memory, "-s", "8,70000", *SIZED, *STENCILS], ranks)
    points = [(result["test"], result["memory"], result["bytes"]) for result in results]
    expect(points, [(test, kind, size) for test in SIZED + STENCILS for kind in memory.split(",")
                    for size in ((8, 70000) if test in SIZED else (33 * 8,))])
    for result in results:
        check(result["verified"] and result["median"] > 0 and result["ranks"] == ranks, str(result))
        expect(result["baseline"] is not None,
               result["test"] in ("vector", "indexed", "subarray", *STENCILS))


def partitioned(context: Context) -> None:
    results = bench(context, [*ONCE, "-m", "device,pool", "partitioned=100/5", "latency-kernel",
                              "rows-fused", "partitioned@host"])
    expect([(r["test"], r["bytes"], r["window"]) for r in results], [
        *[("partitioned", 100, 5)] * 2, *[("latency-kernel", size, 1) for size in (8, 8192)] * 2,
        *[("rows-fused", 33 * 8, 1)] * 2, ("partitioned", 4096, 64)])
    check(all(result["verified"] and result["median"] > 0 for result in results), str(results))


def production(context: Context) -> None:
    kinds = ["pool-fd", "vmm-fd", "vmm-split", "managed-cpu"]
    results = bench(context, [*ONCE, "-m", "device", "-s", "70000", *OVERLAPS, "first-send",
                              "buffers/1,5", "barrier-buffers/0,5", f"touched@{','.join(kinds)}",
                              "latency@vmm-split=21M", "exchange-busy@host"])
    expect([(r["test"], r["memory"], r["window"]) for r in results], [
        *((test, "device", 1) for test in (*OVERLAPS, "first-send")),
        ("buffers", "device", 1), ("buffers", "device", 5),
        ("barrier-buffers", "device", 0), ("barrier-buffers", "device", 5),
        *(("touched", kind, 1) for kind in kinds),
        ("latency", "vmm-split", 1), ("exchange-busy", "host", 1)])
    for result in results:
        check(result["verified"] and result["median"] > 0, str(result))
        expect(result["baseline"] is not None, result["test"].startswith("step"))


def solver(context: Context) -> None:
    """A grid of one cell has converged long before its steps end."""
    for ranks, grid in ((1, "33"), (3, "300"), (2, "1")):
        results = bench(context, [*ONCE, "-t", "0.02", "--grid", grid, "cg@device,pool"], ranks)
        expect(column(results, "verified"), [True] * 2)


def queued(context: Context, ranks: int, memory: str) -> None:
    results = bench(context, [*ONCE, "-m", memory, *QUEUED], ranks)
    expect([(result["test"], result["verified"], result["baseline"] is None) for result in results],
           [(test, True, test.startswith("cg")) for test in QUEUED])


def fitted(context: Context) -> None:
    results = bench(context, [*ONCE, "-m", "device", "-s", "8,70000", *FITTED])
    expect([(r["test"], r["bytes"], r["verified"], r["baseline"] is not None) for r in results],
           [(test.partition("/")[0], size, True, test.startswith(("sum", "ring", "halo")))
            for test in FITTED for size in ((72,) if test.startswith("halo") else (8, 70000))])


def fitted_steps(context: Context) -> None:
    """With that clock a pair of steps takes 2 ms, and a sample is a fifteenth of the time."""
    for time, steps in (("0", 2), ("0.1", 6), ("3.1", 200)):
        (result,) = bench(context, ["-t", time, "--warmup", "0", "allreduce-enqueue@device=8"], 1,
                          "clock")
        check(math.isclose(result["median"], 1000, rel_tol=1e-4), str(result))
        check(0 <= result["iterations"] - float(time) * 1000 // steps <= 3, str(result))


def halos(context: Context) -> None:
    """Three ranks tell the two directions of an axis apart, and eight have neighbours on each."""
    for ranks, edges in ((1, [1]), (3, [1, 4]), (8, [2])):
        counts = ",".join(map(str, edges))
        results = bench(context, [*ONCE, f"halo-graph@device/{counts}"], ranks)
        expect([(r["window"], r["bytes"], r["verified"]) for r in results],
               [(edge, 8 * edge * edge, True) for edge in edges])


def rings(context: Context) -> None:
    """A point of more than 256 MiB is left out."""
    results = bench(context, [*ONCE, "ring-graph@device=8,1G/1,100", "sum@device=12"], 3)
    expect([(r["test"], r["bytes"], r["window"], r["verified"]) for r in results],
           [("ring-graph", 8, 1, True), ("ring-graph", 8, 100, True), ("sum", 12, 1, True)])


def early_fault(context: Context) -> None:
    """The stencil's last step is right, so only the synchronized loop can show the fault."""
    for test in ("rows-enqueue", "columns-graph", "cg-graph"):
        wrong_data(context, "shift", [test], "device")


def without_stream_calls(context: Context) -> None:
    command = [*bench_command(context), *ONCE]
    other = ["--mca", "pml", "ob1", "--mca", "btl", "self", "-n", "1"]
    mpirun = make_variable(context, "MPIRUN")
    context.run([mpirun, *other, *command, "stencil-rows"])
    context.run([mpirun, *other, *command, "rows-enqueue@device"], status=NONZERO,
                expect=["smipc-run"])


def split_mappings(context: Context) -> None:
    """Even a small buffer takes a second mapping, and only of that kind."""
    command = [*bench_command(context), *ONCE]
    third_fails = {"FAKECUDA_FAIL": "cuMemMap:3"}
    context.run([*command, "allreduce@vmm-fd=4K"], 1, env=third_fails)
    context.run([*command, "allreduce@vmm-split=4K"], 1, env=third_fails, status=3,
                expect=["cuMemMap failed"])


def thread_levels(context: Context) -> None:
    for arguments, level in {("barrier",): "single", ("poll",): "funneled",
                             ("--threads", "multiple", "poll", "latency=8"): "multiple"}.items():
        context.run([*bench_command(context, "threads"), *ONCE, *arguments], 2,
                    expect=[f"^thread level {level}$"])


def timed_parts(context: Context) -> None:
    """With that clock: one receive counts, or the two of a round trip over its two messages."""
    results = bench(context, ["-t", "0.01", "--compute", "0", "first-send", "buffers/1,7"],
                    tamper="clock")
    for result, value in zip(results, (1000, 500, 500), strict=True):
        check(math.isclose(result["median"], value, rel_tol=1e-4), str(result))


def odd_ranks(context: Context) -> None:
    for ranks in (1, 3):
        results = bench(context, [*ONCE, "allreduce=12", "alltoall=1,13", *STENCILS, "barrier",
                                  "bcast=13", "allgather=13", "reduce=12",
                                  "reduce-scatter=12,700000"], ranks)
        expect(column(results, "verified"), [True] * 11)


def one_sided(context: Context) -> None:
    results = bench(context, [*ONCE, "-m", "device,host:pool,host", "-s", "8,70000", *ONE_SIDED])
    expect([(r["test"], r["window"], r["verified"]) for r in results],
           [(test, 48 if test == "puts" else 1, True) for test in ONE_SIDED for _ in range(6)])


def types_and_operators(context: Context, memory: str) -> None:
    tests = ["allreduce", "reduce", "reduce-scatter", "accumulate", "accumulate-flush"]
    if memory != "host":
        tests = ["allreduce", "allreduce-graph", "accumulate-flush"]
    for types, ops in ((TYPES, ["sum", "prod", "min", "max"]), (TYPES[4:], ["band", "bor", "bxor"])):
        results = bench(context, [*ONCE, "-m", memory, "-s", "1000", "--type", ",".join(types),
                                  "--op", ",".join(ops), *tests, "bcast"])
        expect([(r["test"], r["type"], r["op"], r["verified"]) for r in results],
               [*((test, name, op, True) for test in tests for name in types for op in ops),
                ("bcast", None, None, True)])


def narrow_types(context: Context) -> None:
    """Neither many ranks nor many accumulates may overflow a type, or hide a fault in it."""
    arguments = [*ONCE, "--type", "int8,bf16", "--op", "sum,prod", "-s", "600"]
    results = bench(context, [*arguments, "-t", "0.05", "allreduce", "accumulate-flush"], 6)
    expect(column(results, "verified"), [True] * 8)
    for tamper, test in (("flip", "allreduce"), ("halve", "accumulate-flush")):
        results = bench(context, [*arguments, test], tamper=tamper, status=1)
        expect(column(results, "verified"), [False] * 4)


def without_16_bit_types(context: Context) -> None:
    context.run([make_variable(context, "MPIRUN"), "--mca", "pml", "ob1", "--mca", "btl", "self",
                 "-n", "1", *bench_command(context), *ONCE, "--type", "bf16", "allreduce=8"],
                status=3, expect=["has no bfloat16; use smipc-run"])


def bus_bandwidth(context: Context) -> None:
    """With that clock each call takes 1 ms, which for 8000 bytes is 8 MB/s."""
    wanted = {"allreduce": 12, "bcast": 8, "reduce": 8, "allgather": 24, "reduce-scatter": 24,
              "alltoall": 24, "latency": None}
    results = bench(context, [*ONCE, "-s", "8000", *wanted], 4, "clock")
    expect({result["test"]: result["bus_bandwidth"] for result in results}, wanted)


def tail(context: Context) -> None:
    """With that clock 2% of the calls take 10 ms or more, and 0.25% take 110."""
    def percentiles(*arguments: str) -> list[float | None]:
        (result,) = bench(context, ["--warmup", "0", *arguments, "allreduce=8"], 1, "hiccup")
        return [result[name] for name in ("p50", "p99", "p999", "worst")]

    expect(percentiles("--tail", "-t", "3"), [1000, 10000, 110000, 110000])
    expect(percentiles("--tail", "-t", "0.01"), [1000, None, None, 1000])
    expect(percentiles("-t", "3"), [None] * 4)
    results = bench(context, [*ONCE, "--tail", "-s", "64", "bandwidth", "vector", "first-send",
                              "accumulate", "get-flush", "stencil-rows"])
    check(all(result["verified"] and result["worst"] > 0 for result in results), str(results))


def cold_start(context: Context) -> None:
    """A first call that outlasts the warm-up must not push a later pause into the samples."""
    (result,) = bench(context, ["-t", "0.05", "--warmup", "0.01", "allreduce=8"], 1, "cold")
    expect(round(result["max"]), 1000)


def large_sums(context: Context) -> None:
    """The operands repeat after 1 MiB less 20 bytes."""
    results = bench(context, [*ONCE, "allreduce=1048556,1048560,3M"], 3)
    expect(column(results, "verified"), [True] * 3)


def figures(context: Context) -> None:
    """With a clock that advances 1 ms for each message received, every figure is known."""
    results = bench(context, ["-t", "0.1", "-w", "4", "-s", "8000", "latency", "bandwidth",
                              "bibandwidth", "rate", "vector", "allreduce"], 4, "clock")
    expected = [(500, "us"), (16, "MB/s"), (32, "MB/s"), (2000, "msg/s"), (500, "us"), (1000, "us")]
    for result, (value, unit) in zip(results, expected, strict=True):
        expect(result["unit"], unit)
        for name in ("min", "q1", "median", "q3", "max"):
            check(math.isclose(result[name], value, rel_tol=1e-4), f"{name} in {result}")
        check(100 <= result["iterations"] * result["window"] <= 110, f"budget in {result}")
        check(result["samples"] >= 15, f"samples in {result}")
    expect(results[4]["baseline"], 500)

    slow = bench(context, ["-t", "0.03", "-w", "50", "rate"], tamper="clock")
    expect(column(slow, "iterations"), [3])  # 50 ms each, until four budgets are spent


def wrong_data(context: Context, tamper: str, tests: list[str], memory: str = "host") -> None:
    results = bench(context, [*ONCE, "-m", memory, "-s", "64", *tests], tamper=tamper, status=1)
    expect(dict(zip(column(results, "test"), column(results, "verified"))),
           {test.partition("/")[0]: False for test in tests})


def formats(context: Context) -> None:
    arguments = [*ONCE, "latency=0-2,1K-20Kx4", "vector=1K"]
    sizes = [0, 1, 2, 1024, 4096, 16384, 1024]
    results = bench(context, arguments)
    expect([list(result) for result in results], [FIELDS] * len(sizes))
    expect(column(results, "bytes"), sizes)

    program = context.bin / "smipc-bench"
    context.run([program, "-f", "csv", "-o", "out.csv", *arguments], 2)
    rows = list(csv.DictReader((context.tmp / "out.csv").read_text().splitlines()))
    expect([list(row) for row in rows], [FIELDS] * len(sizes))
    expect([(int(row["bytes"]), row["verified"]) for row in rows], [(n, "true") for n in sizes])
    expect([row["baseline"] != "" for row in rows], [False] * 6 + [True])

    context.run([program, *arguments], 2, expect=[
        r"^# smipc-bench [\d.]+: 2 ranks, Open MPI", r"^test +memory +bytes +window +median",
        r"^latency +host +4096 +1 +[\d.]+ us +- +- +- ok$",
        r"^vector +host +1024 +1 +[\d.]+ us +- +[\d.]+ +[\d.]+ ok$"])
    context.run([program, *ONCE, "--tail", "allreduce=1K", "latency=8"], 2, expect=[
        r" data +type +op +bus MB/s +p50 +p99 +p999 +worst$",
        r"^allreduce .* ok +float +sum +[\d.]+( +-){3} +[\d.]+$", r"^latency .* ok( +-){6} +[\d.]+$"])


def progress(context: Context) -> None:
    command = [*bench_command(context, "clock"), "-t", "2.1", "-f", "csv", "allreduce=4,8"]
    context.run(command, 1, expect=[r"1 of 2 points done \(allreduce@host=4\)"])
    context.run([*command, "--quiet"], 1, reject=["points done"])


def windows(context: Context) -> None:
    arguments = ["-t", "0", "--warmup", "0", "-w", "64", "bandwidth=1K,5M"]
    expect(column(bench(context, arguments), "window"), [64, 32])
    expect(column(bench(context, ["--reuse", *arguments]), "window"), [64, 64])


def startup(context: Context) -> None:
    (result,) = bench(context, ["-m", "device", "startup"], 3)
    check(result["median"] > 0 and result["memory"] == "host" and result["ranks"] == 3, str(result))


def ipc_copy(context: Context) -> None:
    """It goes first, before the transport can hold a stale mapping of the partner's memory."""
    results = bench(context, [*ONCE, "ipc-copy=1", "latency@device=4M", "ipc-copy=3M,8"])
    expect([(result["test"], result["bytes"], result["verified"]) for result in results],
           [*(("ipc-copy", size, True) for size in (1, 3 << 20, 8)), ("latency", 4 << 20, True)])


def device_choice(context: Context) -> None:
    """Without peer access, an IPC handle opens only if both ranks chose the same GPU."""
    apart: Settings = {"FAKECUDA_DEVICES": 2, "FAKECUDA_PEER_ACCESS": 0}
    command = [*bench_command(context), *ONCE, "ipc-copy=8"]
    context.run(command, 2, env=apart, status=3, expect=["cuIpcOpenMemHandle failed"])
    context.run([*command, "--device", "1"], 2, env=apart)
    context.run([*command, "--device", "2"], env=apart, status=3, expect=["no device 2.* sees 2"])


def gpu_failures(context: Context) -> None:
    command = [*bench_command(context), *ONCE]
    context.run([*command, "latency@device"], env={"FAKECUDA_DEVICES": 0}, status=3,
                expect=["CUDA_ERROR_NO_DEVICE.*--memory host"])
    context.run([*command, "latency@device=8"], 2, status=3, expect=["OUT_OF_MEMORY; use smaller"],
                env={"FAKECUDA_FAIL": "cuMemAlloc:1:2", "FAKECUDA_FAIL_RANK": 1})
    for point in ("latency@managed=65M", "buffers@managed-cpu=8/33"):
        context.run([*command, point], 2, status=3, expect=["at most 64 MiB"])


def typed_arguments(context: Context) -> None:
    arguments = [*ONCE, "--time", "1ms", "-m", "Host", "-s", "8k, 1.5 KiB,16kb - 64KB x 4", "Latency"]
    found = [(row["test"], row["memory"], row["bytes"]) for row in bench(context, arguments)]
    expect(found, [("latency", "host", size) for size in (8192, 1536, 16384, 65536)])
    results = bench(context, [*ONCE, "--type", "FP16, bf16,MPI_DOUBLE, int", "--op", "MPI_Max",
                              "allreduce=8"], 1)
    expect([(row["type"], row["op"]) for row in results],
           [(name, "max") for name in ("float16", "bfloat16", "double", "int32")])


def bad_arguments(context: Context) -> None:
    program = context.bin / "smipc-bench"
    sizes = ["", "x", "-1", "8,", "8-4", "8-", "1-8x1", "2G", "1.5", "8KX", "9" * 30, "8x2"]
    memories = ["", "gpu", "host,", "host:", "host:host:host", "hos", "host=8"]
    complaints: dict[tuple[str, ...], str] = {
        **{("--sizes", text): "bad sizes" for text in sizes},
        **{("--memory", text): "bad memory" for text in memories},
        **{("--time", text): "from 0 to 3600" for text in ("", "-1", "nan", "inf", "1x", "2h")},
        **{(f"buffers/{text}",): "bad counts" for text in ("", "4,", "4-8", "1M", "4/4")},
        **{("--type", text): "--type takes a list" for text in ("", "float8", "float,", "int 8")},
        ("--op", "avg"): "--op takes a list",
        ("--op", "bor", "reduce"): "bor needs an integer --type, not float",
        ("--type", "int64", "reduce=4"): "multiples of 8, not 4",
        ("buffers/0",): "at least 1",
        ("latency/4",): "takes no counts",
        ("--threads", "many"): "serialized or multiple",
        ("%s%n",): "unknown test '%s%n'",
        ("latency=",): "bad sizes",
        ("allreduce=6",): "multiples of 4, not 6",
        ("--block", "16", "vector=24"): "multiples of 16",
        ("--stride", "4"): "at least --block",
        ("stencil-rows=8",): "takes no sizes",
        ("ipc-copy@pool",): "device memory only",
        ("halo@device/0",): "counts from 1 to 512",
        ("ring@device/513",): "counts from 1 to 512",
        ("ring@device=1G",): "product is at most 256M",
        ("--peer", "nccl"): "this build has no peer 'nccl'",
        ("cg",): "needs GPU memory",
        ("rows-graph@device:pinned",): "needs GPU memory",
        ("--window", "0"): "--window takes a number from 1",
        ("--grid", "1M"): "--grid takes a number from 1",
        ("--format", "xml"): "table, csv or json",
        ("--output",): "--output needs a value",
        ("--fast",): "unknown option '--fast'",
        ("--reuse", "-xq"): "unknown option '-x'",
    }
    for arguments, complaint in complaints.items():
        context.run([program, *arguments], status=2, expect=[re.escape(complaint)])

    for arguments, complaint in {("--fast",): "unknown option", ("latency",): "even number",
                                 ("startup", "alltoall"): "only test"}.items():
        expect(context.run([program, *arguments], 3, status=2).output.count(complaint), 1)
    for path in ("no/such/folder", "/dev/full"):
        context.run([program, "-o", path], 2, status=3, expect=[f"cannot write {path}"])


def manuals(context: Context) -> None:
    """Each option and test that --help lists is in the man page."""
    for tool in ("bench", "info"):
        program = context.bin / f"smipc-{tool}"
        context.run([program, "--version"], expect=[rf"^smipc-{tool} \d+\.\d+"])
        text = context.run([program, "--help"]).output
        names = re.findall(r"--[a-z]+|(?<=^  )[a-z][a-z-]+(?=  )", text, re.MULTILINE)
        page = (context.source / f"src/tools/{tool}/smipc-{tool}.1").read_text()
        check(names, "--help lists nothing")
        expect([name for name in names if name.replace("-", r"\-") not in page], [])


GPU_MEMORIES = "device,pinned,pool,vmm,managed,host:device,vmm:pinned"

CASES = [
    Case("bench-host", function=partial(every_test, memory="host", ranks=4)),
    Case("bench-gpu", function=partial(every_test, memory=GPU_MEMORIES, ranks=2), needs=["gpu"]),
    Case("bench-partitioned", function=partitioned, needs=["gpu"]),
    Case("bench-production", function=production, needs=["gpu"]),
    Case("bench-cg", function=solver, needs=["gpu"]),
    Case("bench-queued", function=partial(queued, ranks=2, memory="device"), needs=["gpu"]),
    Case("bench-queued-mps", function=partial(queued, ranks=3, memory="pool:vmm-fd"), needs=["gpu"],
         env={"FAKECUDA_MPS": 1}),
    Case("bench-fitted", function=fitted, needs=["gpu"]),
    Case("bench-fitted-steps", function=fitted_steps, needs=["gpu"]),
    Case("bench-halos", function=halos, needs=["gpu"]),
    Case("bench-rings", function=rings, needs=["gpu"], env={"FAKECUDA_MPS": 1}),
    Case("bench-catches-halve", needs=["gpu"],
         function=partial(wrong_data, tamper="halve", memory="device", tests=FITTED)),
    Case("bench-catches-early-fault", function=early_fault, needs=["gpu"]),
    Case("bench-without-stream-calls", function=without_stream_calls, needs=["gpu"]),
    Case("bench-split-mappings", function=split_mappings, needs=["fake"]),
    Case("bench-thread-levels", function=thread_levels),
    Case("bench-timed-parts", function=timed_parts),
    Case("bench-odd-ranks", function=odd_ranks),
    Case("bench-large-sums", function=large_sums),
    Case("bench-one-sided", function=one_sided, needs=["gpu"]),
    Case("bench-catches-halved-accesses",
         function=partial(wrong_data, tamper="halve", tests=ONE_SIDED)),
    Case("bench-types", function=partial(types_and_operators, memory="host")),
    Case("bench-types-gpu", function=partial(types_and_operators, memory="device"), needs=["gpu"]),
    Case("bench-narrow-types", function=narrow_types),
    Case("bench-without-16-bit-types", function=without_16_bit_types),
    Case("bench-bus-bandwidth", function=bus_bandwidth),
    Case("bench-tail", function=tail),
    Case("bench-cold-start", function=cold_start),
    Case("bench-figures", function=figures),
    *(Case(f"bench-catches-{tamper}", function=partial(wrong_data, tamper=tamper, tests=tests))
      for tamper, tests in {"flip": [*SIZED, *STENCILS, *BUSY, "barrier-buffers/2"],
                            "lose": SIZED + STENCILS + BUSY, "overrun": SIZED + STENCILS + BUSY,
                            "gap": ["vector", "indexed", "subarray", "stencil-columns"]}.items()),
    Case("bench-catches-lose-on-gpu", needs=["fake"],
         function=partial(wrong_data, tamper="lose", memory="device",
                          tests=[*SIZED, *STENCILS, *OVERLAPS, *BUSY, "cg", "ring/2", "sum", "halo/3"])),
    Case("bench-formats", function=formats),
    Case("bench-progress", function=progress),
    Case("bench-windows", function=windows),
    Case("bench-startup", function=startup),
    Case("bench-ipc-copy", function=ipc_copy, needs=["gpu"]),
    Case("bench-device-choice", function=device_choice, needs=["fake"]),
    Case("bench-gpu-failures", function=gpu_failures, needs=["fake"]),
    Case("bench-typed-arguments", function=typed_arguments),
    Case("bench-bad-arguments", function=bad_arguments),
    Case("manuals", function=manuals),
]
