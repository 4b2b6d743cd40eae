"""The command line of contrib/compare."""

from __future__ import annotations

import argparse
import datetime
import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from . import mps
from .hosts import read_hosts, typed_hosts
from .plan import DEFAULT_SUBSETS, FAMILIES, FLOOR, NCCL, SUBSETS, WORKS, Work
from .plots import plots
from .results import Results, failure_of
from .session import Session
from .sides import Side, parse_setting
from .table import ratio_table
from .transports import (LABELS, SIDE_B, Transport, across_hosts, apart, find_transports, mvapich,
                         own_transports, stream_peer)

Parsed = TypeVar("Parsed")
SIDES_ROUNDS = 5

DESCRIPTION = """\
Runs smipc-bench under smipc and under the peers that are installed, in turn, and writes
results.json, ratios.md and SVG plots. The first two are rewritten after each launch.
With --b-prefix, --a-set or --b-set it compares two builds or settings of smipc instead.
A host's ranks share one GPU unless --spread is given, or the subset is own-gpu.
The plots need matplotlib 3.6 or later. Without it the rest is still written, and --redraw
draws them later."""


def listed(names: Iterable[str]) -> str:
    margin = " " * 14
    return textwrap.fill(" ".join(names), 90, initial_indent=margin, subsequent_indent=margin,
                         break_on_hyphens=False).lstrip()


EPILOG = f"""\
subsets:
  by default  {listed(DEFAULT_SUBSETS)}
  on request  {listed(name for name in SUBSETS if name not in DEFAULT_SUBSETS)}
  mps         all that start with mps-, which run under a private MPS daemon
  collectives allreduce, iallreduce, bcast, allgather and alltoall; mps-collectives is the first
              four under MPS
  mps-streams mps-graph and mps-sweep: the calls in a graph, against NCCL, NVSHMEM and the
              synchronized calls; sweep is the second without MPS
  no-mps      all the others that need a GPU
  no-gpu      all on host memory, but for ucx-lane
  In own-gpu each rank sees only its own GPU. A host with one GPU skips it.

transports:
  smipc       smipc-run with its defaults; OMPI_MCA_pml_smipc_* variables apply
  ucx         pml/ucx of --peers, or else of the Open MPI that smipc was built for
  ob1         pml/ob1 of --peers, with btl/sm, and btl/smcuda for GPU memory
  stock       pml/ob1 of the Open MPI that smipc was built for
  mvapich     MVAPICH of --mvapich, with the program of --mvapich-bench
  ucc         coll/ucc over pml/ucx of --peers, for GPU collectives only; above 256 KiB,
              the only peer of a device allreduce
  nccl, nccl-window   NCCL in --nccl-bench, on cudaMalloc memory and in a symmetric window
  nvshmem     NVSHMEM's put and signal in --nvshmem-bench; these three run only in mps-graph
  smipc-ucx, stock-ucx   the two sides of the subset ucx-lane

hosts:
  Each launch deals its ranks evenly over the hosts, in blocks, so that every pair spans two.
  Counts of slots are ignored. The hosts must be alike, and have the programs at the same paths.
  Run compare on the first, or on one like it that shares --output. ob1 goes over TCP, and UCX
  chooses its transports unless UCX_TLS is set. The subsets under MPS need a single host.

examples:
  contrib/compare --prefix ~/smipc --peers ~/openmpi-cuda --mps
  contrib/compare --prefix ~/smipc --only host,rate --rounds 3
  contrib/compare --prefix ~/before --b-prefix ~/after --only latency,stencil
  contrib/compare --prefix ~/smipc --b-set pml_smipc_lanes=shm --only bandwidth
  contrib/compare --prefix ~/smipc --hosts "$SLURM_JOB_NODELIST" --only no-gpu
  make -C build smipc-bench-mpich MPICH_PREFIX=~/mvapich
  contrib/compare --prefix ~/smipc --only mps-latency,mps-overlap --transports smipc,mvapich \\
      --mvapich ~/mvapich --mvapich-bench build/smipc-bench-mpich
  make -C build smipc-bench-nccl NCCL_PREFIX=~/nccl
  contrib/compare --prefix ~/smipc --only mps-streams --nccl-bench build/smipc-bench-nccl
  contrib/compare --redraw comparison/results.json --output plots

exit status: 0 done, whatever the ratios; 1 smipc failed at some point; 2 could not run,
or --redraw could not draw"""


def names_from(known: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return text.split(",")

    return parse


def seconds(text: str) -> float:
    if not 0 < float(text) <= 3600:
        raise argparse.ArgumentTypeError("must be above 0 and at most 3600")
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def explained(parse: Callable[[str], Parsed]) -> Callable[[str], Parsed]:
    """argparse drops the message of a ValueError."""
    def run(text: str) -> Parsed:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return run


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="compare", description=DESCRIPTION, epilog=EPILOG,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--prefix", type=Path, metavar="DIR", help="where smipc is installed (default: on PATH)")
    add("--b-prefix", type=Path, metavar="DIR",
        help="compare the smipc of --prefix, A, with this one, B, in place of the peers")
    for side in "AB":
        add(f"--{side.lower()}-set", type=explained(parse_setting), action="append", default=[],
            metavar="NAME=VALUE",
            help=f"an MCA parameter or, in capitals, a variable for side {side} alone; repeatable")
    hosts = parser.add_mutually_exclusive_group().add_argument
    hosts("--hosts", "--host", type=explained(typed_hosts), metavar="LIST", default=[],
          help="run across these hosts, as in a,b or node[01-04]")
    hosts("--hostfile", dest="hosts", type=explained(read_hosts), metavar="FILE",
          help="or across those of this file")
    add("--peers", type=Path, metavar="DIR", help="prefix of a CUDA-aware Open MPI")
    add("--mvapich", type=Path, metavar="DIR", help="prefix of a CUDA-aware MVAPICH")
    add("--mvapich-bench", type=Path, metavar="FILE", default=Path("smipc-bench-mpich"),
        help="smipc-bench as built for it (default: %(default)s)")
    add("--nccl-bench", type=Path, metavar="FILE", help="smipc-bench as built for NCCL")
    add("--nvshmem-bench", type=Path, metavar="FILE", help="smipc-bench as built for NVSHMEM")
    add("--output", type=Path, metavar="DIR", default=Path("comparison"),
        help="folder to write to (default: %(default)s)")
    add("--only", type=names_from([*SUBSETS, *FAMILIES]), metavar="LIST", default=DEFAULT_SUBSETS,
        help="subsets to run, separated by commas")
    add("--skip", type=names_from([*SUBSETS, *FAMILIES]), metavar="LIST", default=[],
        help="subsets to leave out of those")
    add("--transports", type=names_from(list(LABELS)), metavar="LIST", default=list(LABELS),
        help="transports to run (default: all that are installed)")
    add("--mps", action="store_true", help="add the subsets mps, under a private MPS daemon")
    add("--spread", action="store_true", help="deal the ranks out over the GPUs")
    add("--apart", type=count, metavar="N",
        help="under MPS, have smipc run the code for a GPU for every N ranks")
    add("--reuse", action="store_true", help="one buffer for a whole window, as OSU's tests have")
    add("--rounds", type=count, metavar="N",
        help=f"repeat each launch, and take the median (default: 1; {SIDES_ROUNDS} for A and B)")
    add("--time", type=seconds, metavar="SECONDS", default=0.1,
        help="measuring time for each point (default: %(default)s)")
    add("--timeout", type=seconds, metavar="SECONDS", default=120,
        help="limit for each launch (default: %(default)s)")
    add("--stall", type=seconds, metavar="SECONDS",
        help="limit for each point, after which a new launch goes on with the next test "
             "(default: 20, and ten times --time)")
    add("--mpirun-option", action="append", metavar="WORD", default=[],
        help="a word for each mpirun of Open MPI, as in --mpirun-option=--use-hwthread-cpus; "
             "repeatable")
    add("--targets", action="store_true",
        help="for smipc's developers: judge each figure by the project's target for it")
    add("--redraw", type=Path, metavar="FILE", nargs="+",
        help="run nothing; write the table and plots from this results.json, or from several "
             "of one machine")
    return parser.parse_args()


def find_tool(prefix: Path | None, name: str) -> Path:
    found = shutil.which(name, path=str(prefix / "bin") if prefix else None)
    if found is None:
        raise OSError(f"{name} was not found {f'in {prefix}/bin' if prefix else 'on PATH'}; "
                      "give --prefix the folder that smipc is installed in")
    return Path(found).absolute()


def find_tools(prefix: Path | None) -> list[Path]:
    return [find_tool(prefix, f"smipc-{name}") for name in ("run", "bench", "info")]


def read_info(smipc_info: Path) -> dict[str, Any]:
    report = subprocess.run([smipc_info, "--format", "json"], capture_output=True, text=True,
                            timeout=300, check=False)
    if not report.stdout:
        raise OSError(f"{smipc_info} failed: {report.stderr}")
    return json.loads(report.stdout)


def describe_machine(smipc_info: Path, spread: bool, hosts: Sequence[str]) -> Results:
    info = read_info(smipc_info)
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cpu = f"{len(os.sched_getaffinity(0))} CPUs of {model[1] if model else platform.machine()}"
    gpu = None
    if info["gpus"]:
        name = info["gpus"][0]["name"]
        gpu = (f"Ranks spread over {len(info['gpus'])} x {name}" if spread
               else f"All ranks on one {name}")
    results = Results(datetime.date.today().isoformat(), cpu, gpu, info)
    if len(hosts) > 1:
        results.cpu += f" on each of {len(hosts)} hosts"
        results.gpu = gpu and f"{gpu} of each host"
    if hosts:
        results.notes.append(f"The ranks were dealt evenly over {', '.join(hosts)}.")
    return results


def find_peers(options: argparse.Namespace, smipc_run: Path, mpirun: Path) -> dict[str, Transport]:
    installed = find_transports(smipc_run, mpirun, options.peers and options.peers.absolute())
    if options.mvapich:
        installed["mvapich"] = mvapich(options.mvapich.absolute(), options.mvapich_bench.absolute())
    for name, program in {**dict.fromkeys(NCCL, options.nccl_bench),
                          "nvshmem": options.nvshmem_bench}.items():
        if program:
            installed[name] = stream_peer(name, program.absolute(), installed["stock"])
    return installed


def find_side(prefix: Path | None, settings: Sequence[tuple[str, str]]) -> Side:
    smipc_run, bench, info = find_tools(prefix)
    side = Side(smipc_run, bench, read_info(info)["build"], dict(settings))
    side.check_settings()
    return side


def find_sides(options: argparse.Namespace, works: Sequence[Work],
               results: Results) -> dict[str, Transport]:
    a = find_side(options.prefix, options.a_set)
    b = find_side(options.b_prefix or options.prefix, options.b_set)
    results.notes += [f"A is {a.describe()}.", f"B is {b.describe()}."]
    lacks = a.tests() ^ b.tests()
    if left_out := sorted(lacks & {work.test for work in works}):
        results.notes.append(f"One side's smipc-bench lacks {', '.join(left_out)}.")
    return {name + ending: side.apply(across_hosts(own) if options.hosts else own, lacks)
            for ending, side in (("", a), (SIDE_B, b))
            for name, own in own_transports(side.smipc_run).items()}


def expand(names: Iterable[str]) -> set[str]:
    return {subset for name in names for subset in FAMILIES.get(name, {name})}


def load(paths: Sequence[Path]) -> Results:
    results = Results.load(paths[0])
    for path in paths[1:]:
        results.extend(Results.load(path))
    return results


def measure(options: argparse.Namespace) -> Results:
    subsets = expand([*options.only, *(["mps"] if options.mps else [])]) - expand(options.skip)
    if not subsets:
        raise OSError("--skip leaves no subset to run")
    if options.apart and subsets - FAMILIES["mps"]:
        raise OSError("--apart needs kernels that run side by side; give --only subsets of mps")
    if options.hosts and subsets & FAMILIES["mps"]:
        raise OSError("the private MPS daemon serves only this host; omit --hosts, or --skip mps")
    has_sides = bool(options.b_prefix or options.a_set or options.b_set)
    if has_sides and (options.peers or options.mvapich or options.nccl_bench
                      or options.nvshmem_bench or options.transports != list(LABELS)):
        raise OSError("a comparison of A and B runs no peer; omit --transports and the peers")
    if subsets & FAMILIES["mps"] and shutil.which(mps.CONTROL) is None:
        raise OSError(f"{mps.CONTROL} is not on PATH; it comes with NVIDIA's driver")
    smipc_run, bench, info = find_tools(options.prefix)
    results = describe_machine(info, options.spread, options.hosts)
    works = [work for work in WORKS
             if work.subset in subsets and not (work is FLOOR and len(options.hosts) > 1)]
    if results.gpu is None and any(work.gpu for work in works):
        results.notes.append("There is no usable GPU, so only host memory was measured.")
        works = [work for work in works if not work.gpu]
    if not works:
        raise OSError("these subsets need a GPU, and smipc-info finds none")
    if "own-gpu" in subsets and len(results.info["gpus"]) == 1:
        reason = "The subset own-gpu was skipped: it needs several GPUs, and this host has one."
        results.notes.append(reason)
        works = [work for work in works if work.subset != "own-gpu"]
        if not works:
            raise OSError(reason)

    if has_sides:
        transports = find_sides(options, works, results)
    else:
        installed = find_peers(options, smipc_run, Path(results.info["build"]["mpirun"]))
        transports = {name: across_hosts(installed[name]) if options.hosts else installed[name]
                      for name in options.transports if name in installed}
        if any(work.gpu for work in works) and not any(
                transport.gpu for name, transport in installed.items() if name != "smipc"):
            results.notes.append("No peer supports GPU memory; --peers names one that does.")
    if options.reuse:
        results.notes.append("Each window reused one buffer.")

    output = options.output.absolute()
    (output / "logs").mkdir(parents=True, exist_ok=True)
    if options.apart and "smipc" in transports:
        for name in transports.keys() & {"smipc", f"smipc{SIDE_B}"}:
            transports[name] = apart(transports[name], output / "logs/apart.so", options.apart)
        results.notes.append(f"smipc ran its code for a GPU for every {options.apart} rank(s).")
    bench_options = ["--time", f"{options.time:g}", "--warmup", f"{options.time / 4:g}",
                     *(["--reuse"] if options.reuse else [])]
    session = Session(results, output, transports, options.mpirun_option, bench, bench_options,
                      options.spread, options.rounds or (SIDES_ROUNDS if has_sides else 1),
                      options.timeout, options.stall or 20 + 10 * options.time, options.hosts,
                      options.targets)
    session.run([work for work in works if not work.mps], {})
    if any(work.mps for work in works):
        with mps.daemon(output / "logs/mps") as environment:
            session.run([work for work in works if work.mps], environment)
            if not mps.ask(environment, "get_server_list").strip():
                results.notes.append("No MPS server ran: the rows marked MPS may not have used it.")
    if not results.launches:
        raise OSError("none of these transports is installed and takes part in these subsets")
    results.save(output / "results.json")
    return results


def publish(results: Results, output: Path, targets: bool) -> None:
    table = ratio_table(results, targets)
    output.mkdir(parents=True, exist_ok=True)
    (output / "ratios.md").write_text(table, encoding="utf-8")
    print(table, end="", flush=True)


def draw(results: Results, sources: Sequence[Path], output: Path) -> bool:
    """False if there are plots to draw and no matplotlib; `sources` hold the results."""
    wanted = dict(plots(results))
    if not wanted:
        return True
    os.environ.pop("MPLBACKEND", None)  # unused here, but an unknown one would fail the import
    try:
        from .drawing import render
    except ImportError as error:
        reason = str(error).strip().partition("\n")[0]
        again = shlex.join([sys.executable, sys.argv[0],
                            "--redraw", *map(str, sources), "--output", str(output)])
        print(f"compare: no plots were drawn ({reason}); install matplotlib, then run: {again}",
              file=sys.stderr)
        return False
    for name, plot in wanted.items():
        (output / name).write_bytes(render(plot))
    return True


def main() -> int:
    options = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # As an exception, so that the job and the MPS daemon are stopped on the way out.
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        results = load(options.redraw) if options.redraw else measure(options)
        publish(results, options.output, options.targets)
        drawn = draw(results, options.redraw or [options.output / "results.json"], options.output)
        if options.redraw and not drawn:
            return 2
    except (OSError, subprocess.SubprocessError) as error:
        print(f"compare: {error}", file=sys.stderr)
        return 2
    return int(any(launch.status != 0 or any(map(failure_of, launch.results))
                   for launch in results.launches if launch.transport.startswith("smipc")))
