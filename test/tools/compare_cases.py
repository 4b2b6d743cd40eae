"""contrib/compare: real launches on host memory, stand-in peers, and invented raw results."""

from __future__ import annotations

import json
import os
import re
import shlex
import signal
import sys
import tarfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from runner import NONZERO, Case, Context, Skip, check

from .bench_cases import expect

# Stands in for mpirun and smipc-run. It reports 100 for each point, and dies or hangs at one.
LAUNCHER = """
import json, os, subprocess, sys, time
words = sys.argv[1:]
at = words.index("--output")
pml = words[words.index("pml") + 1] if "pml" in words else "smipc"
pml = "mvapich" if "-launcher" in words else pml
pml = words[words.index("--peer") + 1] if "--peer" in words else pml
with open(words[at + 1], "w") as report:
    report.write('{"mpi": "Stand-in", "results": [')
    for index, point in enumerate(words[at + 2:]):
        report.flush()
        if os.environ.get("CRASH_AT") in (pml, f"{pml} {point}"):
            stray = subprocess.Popen(["sleep", "600"], start_new_session=True)
            print(stray.pid, file=open("strays", "a"), flush=True)
            os._exit(139)
        if f"{pml} {point}" == os.environ.get("HANG_AT"):
            open("hanging", "w").close()
            time.sleep(600)
        point, _, count = point.partition("/")
        default = 8 * int(count) ** 2 if point.startswith("halo") else 8192
        test, memory, size = f"{point}={default}".replace("=", "@").split("@")[:3]
        report.write("," * (index > 0) + json.dumps({
            "test": test, "memory": memory, "bytes": int(size), "median": 100 + int(count or 0),
            "unit": "us", "window": int(count or 1), "baseline": None, "verified": True}))
    report.write("]}")
"""

OMPI_INFO = 'print("mca:pml:ucx:version:\\nmca:btl:smcuda:version:\\nmca:coll:ucc:version:")'

MPS_CONTROL = """
import os, sys
request = sys.argv[1] if sys.argv[1:] else input()
assert os.path.isdir(os.environ["CUDA_MPS_PIPE_DIRECTORY"])
print(request, file=open("mps-requests", "a"))
print(1234)
"""

AWKWARD = '<b>GPU</b> & "co" | *1* \x01 $x^2$ $\\nonsense$ \\$ --> \u663e'

# Schema 1 as first released, with invented figures; the .md is the table that it gave then.
# compare-schema1-all has every work of that release. Such files must stay readable, so none is ever
# regenerated.
STORED = Path(__file__).with_name("compare-schema1.json")


def stand_ins(context: Context, gpus: int = 1, name: str = "stand in's $prefix") -> Path:
    """A prefix that serves as smipc's, as the stock Open MPI's and as the peers'."""
    folder = context.tmp / name / "bin"
    folder.mkdir(parents=True)
    info = {"build": {"mpirun": str(folder / "mpirun"), "components": ""},
            "gpus": [{"name": "Stand-in"}] * gpus}
    for name, text in {"mpirun": LAUNCHER, "smipc-run": LAUNCHER, "smipc-bench": "",
                       "mpiexec.hydra": LAUNCHER, "smipc-bench-mpich": "",
                       "ompi_info": OMPI_INFO, "smipc-info": f"print({json.dumps(info)!r})",
                       "nvidia-cuda-mps-control": MPS_CONTROL}.items():
        (folder / name).write_text(f"#!{sys.executable}\n{text}")
        (folder / name).chmod(0o755)
    return folder.parent


def compare(context: Context, *arguments: str | Path, targets: bool = True) -> list[str | Path]:
    return [sys.executable, context.source / "contrib/compare", "--output", "out",
            *(["--targets"] if targets else []), *arguments]


def launches(context: Context) -> list[dict[str, Any]]:
    return list(json.loads((context.tmp / "out/results.json").read_text())["launches"])


def table(context: Context, path: Path | None = None) -> dict[tuple[str, str], dict[str, str]]:
    lines = (path or context.tmp / "out/ratios.md").read_text(encoding="utf-8").splitlines()
    head, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]]
                      for line in lines if line.startswith("|")]
    return {(row[0], row[1]): dict(zip(head, row)) for row in rows}


def plot_texts(context: Context) -> dict[str, list[str]]:
    return {path.name: list(ElementTree.parse(path).getroot().itertext())
            for path in (context.tmp / "out").glob("*.svg")}


def need_matplotlib(context: Context) -> None:
    result = context.run([sys.executable, "-c", "import matplotlib"], status=None)
    if result.status != 0:
        raise Skip(f"{sys.executable} cannot import matplotlib: {result.output.splitlines()[-1]}")


def no_matplotlib(context: Context) -> Path:
    """A folder for PYTHONPATH that hides matplotlib, if it is installed."""
    folder = context.tmp / "hidden"
    folder.mkdir(exist_ok=True)
    (folder / "matplotlib.py").write_text("raise ModuleNotFoundError('hidden by the test')")
    return folder


def real_launches(context: Context) -> None:
    context.run(compare(context, "--prefix", context.bin.parent, "--time", "0.001",
                        "--only", "host-collectives,stencil", "--timeout", "100",
                        "--stall", "100",
                        "--mpirun-option=--bind-to", "--mpirun-option=none"),
                env={"CUDA_VISIBLE_DEVICES": ""}, expect=["no usable GPU"])
    expect([(launch["transport"], launch["status"], len(launch["results"]))
            for launch in launches(context)], [("smipc", 0, 4), ("stock", 0, 4)])
    row = table(context)["Host alltoall, 4 ranks", "1 MiB"]
    check(row["Ratio"].endswith("x") and row["Result"] in ("met", "MISSED"), str(row))

    before = (context.tmp / "out/ratios.md").read_bytes()
    (context.tmp / "out/ratios.md").unlink()
    context.run(compare(context, "--redraw", "out/results.json"))
    expect((context.tmp / "out/ratios.md").read_bytes(), before)


def failing_peers(context: Context) -> None:
    prefix = stand_ins(context)
    command = compare(context, "--prefix", prefix, "--peers", prefix, "--only", "mixed")
    middle = "latency@host:device=65536"
    context.run([*command, "--transports", "smipc,ucx,ob1", "--timeout", "5"],
                env={"CRASH_AT": f"ucx {middle}", "HANG_AT": f"ob1 {middle}"})
    expect([(row["pml/ucx"], row["pml/ob1"], row["Ratio"]) for row in table(context).values()],
           [("100 µs", "100 µs", "1.00x"), ("crashed", "timed out", ""),
            ("100 µs", "not run", "1.00x")])

    context.run([*command, "--transports", "smipc,ucx", "--rounds", "2"], status=1,
                env={"CRASH_AT": "smipc latency@host:device=16777216"})
    expect([launch["transport"] for launch in launches(context)], ["smipc", "ucx", "ucx", "smipc"])

    context.run([*command, "--transports", "ucx", "--only", "latency"], env={"CRASH_AT": "ucx"})
    expect([row["pml/ucx"] for row in table(context).values()], ["crashed"] * 3 + ["not run"] * 7)
    for pid in (context.tmp / "strays").read_text().split():
        with suppress(FileNotFoundError):
            check(not Path(f"/proc/{pid}/cmdline").read_bytes(), "a crashed peer's rank lives on")


def hanging_peer(context: Context) -> None:
    """It loses the test at which it hangs, and goes on with the next."""
    prefix = stand_ins(context)
    context.run(compare(context, "--prefix", prefix, "--only", "managed,first-send,barrier",
                        "--transports", "ucx", "--stall", "3"),
                env={"HANG_AT": "ucx touched@managed=64", "PYTHONPATH": no_matplotlib(context)})
    expect([row["pml/ucx"] for row in table(context).values()],
           ["100 µs", "hung", "not run", "100 µs", "200 µs", "1.90 ms"])


def more_peers(context: Context) -> None:
    prefix = stand_ins(context)
    (prefix / "lib/ucc").mkdir(parents=True)
    (prefix / "lib/ucc/libucc_tl_cuda.so").touch()
    bench = prefix / "bin/smipc-bench-mpich"
    context.run(compare(context, "--prefix", prefix, "--peers", prefix, "--mvapich", prefix,
                        "--mvapich-bench", bench, "--only", "buffers,allreduce,iallreduce,alltoall,own-gpu",
                        "--transports", "smipc,mvapich,ucc", "--mpirun-option=--for-open-mpi"),
                env={"CRASH_AT": "mvapich buffers@device=65536/4",
                     "PYTHONPATH": no_matplotlib(context)}, expect=["own-gpu was skipped"])
    expect([(launch["transport"], launch["ranks"]) for launch in launches(context)],
           [("smipc", 4), ("mvapich", 4), ("ucc", 4), ("smipc", 2), ("mvapich", 2), ("mvapich", 2)])
    for launch in launches(context):
        hydra = launch["transport"] == "mvapich"
        expect((str(bench) in launch["command"], "--for-open-mpi" in launch["command"]),
               (hydra, not hydra))
    rows = table(context)
    expect([rows[f"Latency, {count} buffers in turn", "64 KiB"]["MVAPICH"]
            for count in ("4", "1,800")], ["crashed", "1.90 ms"])
    expect(rows["Device allreduce, 4 ranks", "8 B"]["UCC"], "100 µs")


def sums(context: Context) -> None:
    """Large sums go to UCC alone, and each target is judged by the figure that it names."""
    prefix = stand_ins(context)
    (prefix / "lib/ucc").mkdir(parents=True)
    (prefix / "lib/ucc/libucc_tl_cuda.so").touch()
    environment = {"PATH": f"{prefix}/bin:{os.defpath}", "PYTHONPATH": no_matplotlib(context)}
    context.run(compare(context, "--prefix", prefix, "--peers", prefix, "--only=mps-allreduce,mps-iallreduce",
                        "--transports=smipc,ucx,ucc"), env=environment)
    expect({launch["transport"]: (len(launch["results"]),
                                  max(record["bytes"] for record in launch["results"]))
            for launch in launches(context)},
           {"smipc": (72, 256 << 20), "ucx": (3, 256 << 10), "ucc": (30, 256 << 20)})

    raw = json.loads((context.tmp / "out/results.json").read_text())
    times = {("ucc", "allreduce"): 250, ("ucx", "allreduce"): 50, ("smipc", "iallreduce"): 120,
             ("smipc", "allreduce-init"): 140}
    for launch in raw["launches"]:
        for record in launch["results"]:
            record["median"] = times.get((launch["transport"], record["test"]), 100)
    (context.tmp / "raw.json").write_text(json.dumps(raw))
    context.run(compare(context, "--redraw", "raw.json"), env=environment, status=2)
    rows = table(context)
    wanted = {
        ("Device allreduce", "8 B"): ["0.500x", "≥ 3x UCC", "MISSED: 2.50x"],
        ("Device allreduce", "256 MiB"): ["2.50x", "≥ 1x UCC", "met: 2.50x"],
        ("Allreduce, default pool", "16 MiB"): ["2.50x", "≥ 2x UCC", "met: 2.50x"],
        ("Iallreduce, plain VMM", "8 B"): ["", "≤ 1.3x blocking", "met: 1.20x"],
        ("Persistent allreduce, cudaMalloc", "8 B"): ["", "≤ 1.3x blocking", "MISSED: 1.40x"],
    }
    for (title, size), cells in wanted.items():
        expect(list(rows[f"{title}, 4 ranks, MPS", size].values())[-3:], cells)


def enqueued(context: Context) -> None:
    """smipc also runs the synchronized steps, and a row shows each of its targets."""
    prefix = stand_ins(context)
    environment = {"PATH": f"{prefix}/bin:{os.defpath}", "PYTHONPATH": no_matplotlib(context)}
    context.run(compare(context, "--prefix", prefix, "--mvapich", prefix, "--mvapich-bench",
                        prefix / "bin/smipc-bench-mpich", "--only=enqueue,mps-enqueue,mps-cg"),
                env=environment)
    expect([(launch["transport"], launch["mps"], len(launch["results"]))
            for launch in launches(context)],
           [("smipc", False, 6), ("mvapich", False, 2),
            ("smipc", True, 6), ("mvapich", True, 2), ("smipc", True, 3)])
    expect([word for launch in launches(context) for word in launch["command"]
            if "@device=" in word], [])

    raw = json.loads((context.tmp / "out/results.json").read_text())
    for launch in raw["launches"]:
        for record in launch["results"]:
            if launch["transport"] == "smipc" and record["test"].endswith(("enqueue", "graph")):
                record.update(median=50, baseline=42)
    (context.tmp / "raw.json").write_text(json.dumps(raw))
    context.run(compare(context, "--redraw", "raw.json"), env=environment)
    rows = table(context)
    wanted = {
        "Stencil step, rows, enqueued": "met: 2.00x; MISSED: 2.00x",
        "Stencil step, columns, enqueued, MPS": "met: 2.00x; met: +8.0 µs",
        "Stencil step, columns, in a graph, MPS": "met: 2.00x; MISSED: +8.0 µs",
        "Conjugate gradient step, in a graph, 4 ranks, MPS": "met: 2.00x",
    }
    expect({title: rows[title, "8 KiB"]["Result"] for title in wanted}, wanted)


def streams(context: Context) -> None:
    """NCCL and NVSHMEM run only their own works, only under MPS, and never as if apart."""
    prefix = stand_ins(context)
    environment = {"PATH": f"{prefix}/bin:{os.defpath}", "PYTHONPATH": no_matplotlib(context)}
    program = prefix / "bin/smipc-bench-mpich"
    command = compare(context, "--prefix", prefix, "--nccl-bench", program,
                      "--nvshmem-bench", program)
    context.run([*command, "--only=sweep"], env=environment)
    expect([(launch["transport"], launch["mps"]) for launch in launches(context)],
           [("smipc", False)] * 2)
    context.run([*command, "--only=mps-streams", "--apart=1"], env=environment)
    expect([(launch["transport"], launch["ranks"], len(launch["results"]))
            for launch in launches(context)],
           [("smipc", 2, 25), ("nccl", 2, 6), ("nccl-window", 2, 6), ("nvshmem", 2, 6),
            ("smipc", 4, 13), ("nccl", 4, 7), ("nccl-window", 4, 7), ("smipc", 8, 2)])
    for launch in launches(context):
        peer = launch["transport"] != "smipc"
        expect((launch["mps"], str(program) in launch["command"],
                "LD_PRELOAD" in launch["environment"]), (True, peer, not peer))

    raw = json.loads((context.tmp / "out/results.json").read_text())
    times = {"smipc": 10, "nccl": 30, "nccl-window": 12, "nvshmem": 9}
    for launch in raw["launches"]:
        for record in launch["results"]:
            record.update(median=times[launch["transport"]], baseline=20)
    (context.tmp / "raw.json").write_text(json.dumps(raw))
    context.run(compare(context, "--redraw", "raw.json"), env=environment, status=2)
    rows = table(context)
    wanted = {
        ("Latency in a graph", "8 B"): ("0.900x", "MISSED: 0.900x; met: 3.00x; MISSED: 1.20x"),
        ("Latency in a graph", "1 MiB"): ("0.900x", "met: 0.900x"),
        ("Allreduce in a graph, 4 ranks", "128 MiB"): ("1.20x", "met"),
        ("Alltoall in a graph, 4 ranks", "4 MiB"): ("1.20x", "MISSED"),
        ("26 neighbours in a graph, 8 ranks of 64³", "32 KiB"): ("", "MISSED: 2.00x"),
        ("Kernel and 200 requests in a graph", "1 MiB"): ("", "met: 2.00x"),
    }
    for (title, size), cells in wanted.items():
        row = rows[f"{title}, MPS", size]
        expect((row["Ratio"], row["Result"]), cells)


def gpu_check_streams(context: Context) -> None:
    """The step needs no MPI peer, and gives compare the programs that were carried."""
    script = context.tmp / "work/source/contrib/compare"
    script.parent.mkdir(parents=True)
    script.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH $*"\n')
    script.chmod(0o755)
    for archive, member in (("libraries", "lib/libnccl.so.2"), ("bench", "bin/smipc-bench-nccl")):
        with tarfile.open(context.tmp / f"stream-{archive}.tar.xz", "w:xz") as tar:
            tar.addfile(tarfile.TarInfo(member))
    context.run([context.source / "contrib/gpu-check", ".", "streams:--rounds=2"],
                env={"WORK": context.tmp / "work", "CUDA_VISIBLE_DEVICES": "0"}, reject=["nvshmem"],
                expect=[r"stream-peers/lib.* --nccl-bench .*/bin/smipc-bench-nccl "
                        r"--only mps-streams .*--rounds=2$"])


def own_gpu(context: Context) -> None:
    prefix = stand_ins(context, gpus=2)
    context.run(compare(context, "--prefix", prefix, "--only=own-gpu", "--transports=ucx"),
                env={"PYTHONPATH": no_matplotlib(context)}, reject=["skipped"])
    expect({title.partition(", one ")[2] for title, _ in table(context)}, {"visible GPU"})
    (command,) = (launch["command"] for launch in launches(context))
    wrapper = command[command.index("sh"):command.index(str(prefix / "bin/smipc-bench"))]
    for variable, rank, before, after in (("OMPI_COMM_WORLD_LOCAL_RANK", 1, None, "1"),
                                          ("MPI_LOCALRANKID", 2, None, "0"),
                                          ("MPI_LOCALRANKID", 3, "5,GPU-a", "GPU-a")):
        context.run([*wrapper, "printenv", "CUDA_VISIBLE_DEVICES"], expect=[f"^{after}$"],
                    env={variable: rank, "CUDA_VISIBLE_DEVICES": before})


def binding(context: Context) -> None:
    """--oversubscribe, which unbinds the ranks of Open MPI 5, is given only where it is needed."""
    program = ("import os; from comparison.session import placement;"
               "print(*placement(1)); print(*placement(os.cpu_count() + 1))")
    context.run([sys.executable, "-B", "-c", program], env={"PYTHONPATH": "@SOURCE@/contrib"},
                expect=[r"^-n 1$", r"^-n \d+ --oversubscribe$"])


def mps_daemon(context: Context) -> None:
    prefix = stand_ins(context)
    command = compare(context, "--prefix", prefix, "--only=mixed", "--mps", "--transports=ucx")
    requests = context.tmp / "mps-requests"
    context.run(command, env={"PATH": f"{prefix}/bin:{os.defpath}"})
    expect(requests.read_text().split(), ["-d", "get_server_list", "get_server_list", "quit"])
    check((context.tmp / "out/logs/mps/start.log").exists(), "the daemon's logs were not kept")
    expect(["CUDA_MPS_PIPE_DIRECTORY" in launch["environment"] for launch in launches(context)],
           [False, True, True, True, True])

    requests.unlink()
    process = context.start(["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *command],
                            env={"PATH": f"{prefix}/bin:{os.defpath}",
                                 "HANG_AT": "ucx latency@device=512"})
    while not (context.tmp / "hanging").exists():
        check(process.wait(0.05) is None, "compare ended before it was interrupted")
    os.kill(int((context.tmp / "pid").read_text()), signal.SIGTERM)
    context.finish(process).require(128 + signal.SIGTERM)
    expect(requests.read_text().split(), ["-d", "get_server_list", "quit"])
    expect(len(launches(context)[-1]["results"]), 1)
    expect(table(context)["Device latency, MPS", "8 B"]["pml/ucx"], "100 µs")


def write_invented(context: Context) -> None:
    def launch(transport: str, latency: float, bandwidth: float,
               verified: bool = True) -> dict[str, Any]:
        points = [*(("latency", "device", size, "us", latency, None) for size in (8, 64, 1 << 24)),
                  ("bandwidth", "device", 1 << 24, "MB/s", bandwidth, None),
                  ("bandwidth", "pool", 1 << 24, "MB/s", bandwidth / 4, None),
                  ("stencil-rows", "device", 8192, "us", latency * 11, 200)]
        names = ("test", "memory", "bytes", "unit", "median", "baseline")
        return {"transport": transport, "ranks": 2, "mps": False, "command": [], "environment": {},
                "log": "", "status": 0, "mpi": "Invented",
                "results": [{**dict(zip(names, point)), "verified": verified} for point in points]}

    raw = {"schema": 1, "date": "2000-01-01", "cpu": "CPU", "gpu": AWKWARD, "info": {},
           "launches": [launch("smipc", 19, 1200), launch("smipc", 20, 1200),
                        launch("smipc", 90, 1200), launch("ucx", 160, 500),
                        launch("ob1", 180, 1000), launch("stock", 1, 9000, verified=False)]}
    (context.tmp / "raw.json").write_text(json.dumps(raw))


def ratios(context: Context) -> None:
    write_invented(context)
    context.run(compare(context, "--redraw", "raw.json"), status=2,
                env={"PYTHONPATH": no_matplotlib(context)},
                expect=[r"\\<b\\>GPU.* \\\| \\\*1", "no plots were drawn"])
    rows = table(context)
    expect({key: (row["smipc"], row["Ratio"], row["Result"]) for key, row in rows.items()}, {
        ("Device latency", "8 B"): ("20.0 µs", "8.00x", "MISSED"),
        ("Device latency", "64 B"): ("20.0 µs", "8.00x", "MISSED"),
        ("Device latency", "16 MiB"): ("20.0 µs", "8.00x", "met"),
        ("Device bandwidth", "16 MiB"): ("1.20 GB/s", "1.20x", "met"),
        ("Pool memory bandwidth", "16 MiB"): ("300 MB/s", "", "MISSED: 0.250x"),
        ("Stencil step, rows, 2 ranks", "8 KiB"): ("220 µs", "8.00x", "met: 1.10x"),
    })
    expect(rows["Device latency", "8 B"]["stock ob1"], "wrong data")


def write_invented_mps(context: Context) -> None:
    def launch(transport: str, latency: float) -> dict[str, Any]:
        points = [*(("latency", "device", size, latency, None) for size in (8, 512, 4096)),
                  ("latency", "vmm-fd", 8, latency * 2, None),
                  ("stencil-rows", "device", 8192, 20 + latency, 20),
                  ("first-send", "device", 8, 101, None)]
        names = ("test", "memory", "bytes", "median", "baseline")
        return {"transport": transport, "ranks": 2, "mps": True, "command": [], "environment": {},
                "log": "", "status": 0, "mpi": "Invented",
                "results": [{**dict(zip(names, point)), "unit": "us", "verified": True}
                            for point in points]}

    raw = {"schema": 1, "date": "2000-01-01", "cpu": "CPU", "gpu": "GPU", "info": {},
           "launches": [launch("smipc", 5), launch("ucx", 20), launch("mvapich", 15)]}
    (context.tmp / "mps.json").write_text(json.dumps(raw))


def mps_leads(context: Context) -> None:
    need_matplotlib(context)
    write_invented(context)
    write_invented_mps(context)
    context.run(compare(context, "--redraw", "raw.json", "mps.json"))
    rows = table(context)
    expect([(rows[key]["Ratio"], rows[key]["Result"]) for key in (
        ("Device latency", "8 B"), ("Device latency, MPS", "8 B"),
        ("Stencil step, rows, 2 ranks, MPS", "8 KiB"), ("Exportable VMM, latency, MPS", "8 B"),
        ("Receive from a new allocation, MPS", "8 B"))],
           [("8.00x", "MISSED"), ("3.00x", "met"), ("1.40x", "met: +5.0 µs"),
            ("", "MISSED: 0.500x"), ("1.00x", "MISSED")])
    texts = plot_texts(context)["headline.svg"]
    check("Device latency, MPS" in texts and "MVAPICH" in texts, str(texts))
    check(texts.index("MPS: latency, 8 B") < texts.index("No MPS: latency, 8 B"), str(texts))


def plots(context: Context) -> None:
    need_matplotlib(context)
    write_invented(context)
    command = compare(context, "--redraw", "raw.json")
    context.run(command, env={"DISPLAY": None}, reject=["Warning", "findfont"])
    texts = plot_texts(context)
    expect(sorted(texts), ["device-latency.svg", "headline.svg", "stencil.svg"])
    for text in ("8.00x", "pml/ucx", AWKWARD.replace("\x01", " ")):
        check(text in texts["headline.svg"], f"no {text!r} in the headline plot")

    first = {name: (context.tmp / "out" / name).read_bytes() for name in texts}
    (context.tmp / "matplotlibrc").write_text("text.usetex: True\nsavefig.bbox: tight\n")
    context.run(command, env={"MPLBACKEND": "unknown", "SOURCE_DATE_EPOCH": 0})
    for name, content in first.items():
        check((context.tmp / "out" / name).read_bytes() == content, f"{name} changed")


def sparse_plots(context: Context) -> None:
    """One size makes a bar and no line, and a run in which everything failed makes no plot."""
    need_matplotlib(context)
    raw = json.loads(STORED.read_text())
    for launch in raw["launches"]:
        launch["results"] = [record for record in launch["results"]
                             if (record["memory"], record["bytes"]) == ("device", 8)]
    (context.tmp / "single.json").write_text(json.dumps(raw))
    for launch in raw["launches"]:
        launch["results"] = [{**record, "failure": "crashed"} for record in launch["results"]]
    (context.tmp / "failed.json").write_text(json.dumps(raw))

    context.run(compare(context, "--redraw", "failed.json"), status=1, reject=["Traceback"])
    expect(plot_texts(context), {})
    context.run(compare(context, "--redraw", "single.json"), reject=["Warning"])
    texts = plot_texts(context)
    expect(list(texts), ["headline.svg"])
    check("13.5x" in texts["headline.svg"] and "pml/ucx" not in texts["headline.svg"], str(texts))


def stored_results(context: Context) -> None:
    need_matplotlib(context)
    context.run(compare(context, "--redraw", STORED))
    expect((context.tmp / "out/ratios.md").read_bytes(), STORED.with_suffix(".md").read_bytes())
    wanted = {
        "headline.svg": ["smipc and its peers", "bare IPC copy", "13.5x", "2,664x", "0.961x"],
        "stencil.svg": ["Columns, 4 ranks: pml/ucx", "0.723x (211 µs)", "1,918x (1.12 s)"],
        "device-latency.svg": ["smipc", "pml/ucx", "16 MiB", "100 µs", "All ranks on one GPU"],
        "host-latency.svg": ["By message size; lower is better", "2 CPUs"],
        "host-bandwidth.svg": ["By message size; higher is better", "10 GB/s"],
    }
    texts = plot_texts(context)
    expect(sorted(texts), sorted(wanted))
    for name in wanted:
        expect([text for text in wanted[name] if text not in texts[name]], [])


def stored_tables(context: Context) -> None:
    """Every figure that the first release showed is still shown, and by default no target is."""
    for stored in (STORED, STORED.with_name("compare-schema1-all.json")):
        context.run(compare(context, "--redraw", stored, targets=False), status=2,
                    env={"PYTHONPATH": no_matplotlib(context)},
                    expect=["no plots were drawn"], reject=["Target", "MISSED", r"\bmet\b"])
        rows = table(context)
        for key, row in table(context, stored.with_suffix(".md")).items():
            expect(rows.get(key), {name: row[name] for name in row.keys() - {"Target", "Result"}})


def spreading(context: Context) -> None:
    context.run(compare(context, "--prefix", stand_ins(context), "--only=bcast,allgather",
                        "--transports=smipc,ucx", targets=False), reject=["Target"])
    expect({key: row["Ratio"] for key, row in table(context).items()},
           {(f"Device {name}, {ranks} ranks", "100,000 B"): "1.00x"
            for name in ("broadcast", "allgather") for ranks in (4, 8)})


def without_matplotlib(context: Context) -> None:
    prefix = stand_ins(context)
    output = context.tmp / "the user's $folder"
    command = compare(context, "--prefix", prefix, "--only=mixed", "--transports=smipc,ucx",
                      "--output", output, targets=False)
    hidden = {"PYTHONPATH": no_matplotlib(context)}
    result = context.run(command, env=hidden, expect=[r"^\| Host to device"])
    expect(sorted(path.name for path in output.iterdir()), ["logs", "ratios.md", "results.json"])
    hints = re.findall(r"^compare: .*install matplotlib.* run: (.*)$", result.output, re.MULTILINE)
    expect(len(hints), 1)

    before = (output / "ratios.md").read_bytes()
    (output / "ratios.md").unlink()
    context.run(shlex.split(hints[0]), env=hidden, status=2, expect=["install matplotlib"])
    expect((output / "ratios.md").read_bytes(), before)

    context.run(command, env={**hidden, "CRASH_AT": "smipc"}, status=1, reject=["Traceback"])


def apart(context: Context) -> None:
    """Only smipc's ranks get the library that gives each a GPU of its own."""
    prefix = stand_ins(context)
    command = compare(context, "--prefix", prefix, "--peers", prefix, "--transports=smipc,ucx")
    env = {"PATH": f"{prefix}/bin:{os.defpath}"}
    context.run([*command, "--only=mps-latency", "--apart=2"], env=env)
    expect({launch["transport"]: launch["environment"].get("APART_RANKS_PER_GPU")
            for launch in launches(context)}, {"smipc": "2", "ucx": None})
    check((context.tmp / "out/logs/apart.so").exists(), "the library was not built")
    context.run([*command, "--only=latency", "--apart=1"], env=env, status=NONZERO,
                expect=["--apart needs kernels that run side by side"])


def gpu_check_mps(context: Context) -> None:
    """The daemon serves the steps between mps and no-mps, and goes even if a step ends the run."""
    prefix = stand_ins(context)
    shown = "run:printenv CUDA_MPS_PIPE_DIRECTORY"
    result = context.run(
        [context.source / "contrib/gpu-check", ".", "mps", shown, "no-mps", shown, "own-gpu", "mps",
         "build"], status=1, expect=["own-gpu is skipped", f"failed steps: '{shown}' 'build'$"],
        env={"PATH": f"{prefix}/bin:{os.defpath}", "WORK": context.tmp / "work",
             "CUDA_VISIBLE_DEVICES": "0", "CUDA_MPS_PIPE_DIRECTORY": None})
    (pipes,) = re.findall(r"^/.*smipc-mps\..*$", result.output, re.MULTILINE)
    check(not Path(pipes).exists(), f"{pipes} is left")
    expect((context.tmp / "mps-requests").read_text().splitlines(), ["-d", "get_server_list", "quit"] * 2)


def gpu_check_train(context: Context) -> None:
    """Each allocator gets a launch, whatever the caller's environment chooses."""
    launcher = context.tmp / "work/build/stage/bin/smipc-run"
    launcher.parent.mkdir(parents=True)
    launcher.write_text('#!/bin/sh\nranks=$3\nshift 3\nRANKS=$ranks exec "$@"\n')
    python = context.tmp / "python"
    python.write_text('#!/bin/sh\necho "ran $RANKS [$PYTORCH_CUDA_ALLOC_CONF] ${1##*/} $2"\n')
    for script in (launcher, python):
        script.chmod(0o755)
    result = context.run([context.source / "contrib/gpu-check", ".", "train:--steps=9"],
                         env={"WORK": context.tmp / "work", "PYTHON": python, "RANKS": None,
                              "PYTORCH_CUDA_ALLOC_CONF": "the caller's"})
    expect(re.findall(r"^ran 4 \[(.*)\] train.py --steps=9$", result.output, re.MULTILINE),
           ["", "expandable_segments:True", "backend:cudaMallocAsync"])


def bad_arguments(context: Context) -> None:
    prefix = stand_ins(context)
    (context.tmp / "other.json").write_text("[]")
    complaints: dict[tuple[str | Path, ...], str] = {
        ("--only", "host,everything"): "'everything' is not one of",
        ("--rounds", "0"): "at least 1",
        ("--time", "nan"): "above 0",
        ("--prefix", "nowhere"): "smipc-run was not found",
        ("--prefix", prefix, "--peers", "nowhere"): "no bin/mpirun",
        ("--prefix", prefix, "--transports", "ob1"): "none of these transports",
        ("--prefix", prefix, "--only", "own-gpu"): "needs several GPUs",
        ("--prefix", prefix, "--mvapich", prefix): "make smipc-bench-mpich",
        ("--prefix", prefix, "--nccl-bench", "nowhere"): "make smipc-bench-nccl",
        ("--only", "mps-step", "--skip", "mps"): "leaves no subset",
        ("--redraw", "other.json"): "not a results.json",
    }
    for arguments, complaint in complaints.items():
        context.run(compare(context, *arguments), status=2, expect=[complaint])


CASES = [
    Case("compare-real-launches", function=real_launches, timeout=240),
    Case("compare-failing-peers", function=failing_peers),
    Case("compare-hanging-peer", function=hanging_peer),
    Case("compare-more-peers", function=more_peers),
    Case("compare-sums", function=sums),
    Case("compare-enqueued", function=enqueued),
    Case("compare-streams", function=streams),
    Case("gpu-check-streams", function=gpu_check_streams),
    Case("compare-own-gpu", function=own_gpu),
    Case("compare-mps-leads", function=mps_leads),
    Case("compare-apart", function=apart),
    Case("gpu-check-mps", function=gpu_check_mps),
    Case("gpu-check-train", function=gpu_check_train),
    Case("compare-binding", function=binding),
    Case("compare-mps-daemon", function=mps_daemon),
    Case("compare-ratios", function=ratios),
    Case("compare-plots", function=plots),
    Case("compare-sparse-plots", function=sparse_plots),
    Case("compare-stored-results", function=stored_results),
    Case("compare-stored-tables", function=stored_tables),
    Case("compare-spreading", function=spreading),
    Case("compare-without-matplotlib", function=without_matplotlib),
    Case("compare-bad-arguments", function=bad_arguments),
]
