"""Runs the cases and reports."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import signal
import sys
import tempfile
import textwrap
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from .case import Case, Context, Failure, Skip
from .process import interrupted
from .selection import find_cases, matches, select
from .setup import Setup

TRANSCRIPT_LINES = 80
MOST_DEFAULT_JOBS = 4  # the cases share one GPU, and some start dozens of ranks
SANITIZER_REPORT = r"(?:ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer.*|\S*: runtime error: .*"
UNBUILT = "needs the {} sanitizer's build, from `make stage-sanitized` outside the source tree"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run", description="Runs smipc's tests.")
    add = parser.add_argument
    add("filters", nargs="*", help="run the cases whose name holds one of these (* is a wildcard)")
    add("--exclude", action="append", default=[], metavar="FILTER", help="leave these cases out")
    add("--full", action="store_true", help="also the slow cases: 4 GiB, packages, whole sweeps")
    add("--facing-mpi", action="store_true", help="only the cases that depend on the Open MPI")
    add("--strict", action="store_true", help="fail a case that skips though its needs are met")
    add("--allow-skip", action="append", default=[], metavar="FILTER", help="exempt from --strict")
    add("--build", type=Path, default=Path("."), metavar="DIR", help="where `make stage` ran")
    add("--smipc-run", type=Path, metavar="PATH", help="an installed one, not the build's")
    add("--pml", metavar="NAME", help="run under plain mpirun with this PML, for comparison")
    add("--gpu", choices=["fake", "real", "none"], help="default: real if there is one, else fake")
    add("--apart", type=int, choices=[1, 2], help="GPU cases only, as if so many ranks had a GPU")
    add("--ordinary-user", action="store_true", help="run jobs unprivileged, with ulimit -n 1024")
    add("--ucx-libraries", type=Path, metavar="DIR", help="another UCX for the UCX lane's cases")
    # One more than the cores, since many cases spend a while asleep.
    jobs = min(len(os.sched_getaffinity(0)) + 1, MOST_DEFAULT_JOBS)
    add("--jobs", "-j", type=int, default=jobs, metavar="N", help=f"cases to run at once ({jobs})")
    add("--timeout-scale", type=float, default=1, metavar="X", help="multiplies every timeout")
    add("--list", action="store_true", help="print the names and run nothing")
    add("--verbose", "-v", action="store_true", help="print every command and all its output")
    options = parser.parse_intermixed_args()
    if options.jobs < 1 or not options.timeout_scale > 0:
        parser.error("--jobs and --timeout-scale must be positive")
    return options


def perform(context: Context) -> tuple[str, str]:
    """Runs the case. Returns the verdict and its reason."""
    case = context.case
    try:
        if case.function is not None:
            case.function(context)
        else:
            context.run(
                case.command, case.ranks, status=case.status, expect=case.expect, reject=case.reject
            )
    except Skip as skip:
        return "SKIP", str(skip)
    except Failure as failure:
        return "FAIL", str(failure)
    except Exception:  # a faulty case must not stop the others
        return "FAIL", traceback.format_exc()
    return "PASS", ""


def judge(setup: Setup, case: Case, may_skip: bool) -> tuple[str, str, str]:
    """The verdict, its reason and the transcript. An unmet need is always a reason to skip."""
    needs = [*case.needs, *(["no-mps"] if case.fits_any_gpu and case.status != 0 else [])]
    needs += ["ordinary-user"] if case.ordinary_user else []
    for reason in filter(None, map(setup.lacks, needs)):
        return "SKIP", reason, ""
    chosen = setup if case.sanitizer is None else setup.sanitized(case.sanitizer)
    if chosen is None:
        verdict, reason, transcript = "SKIP", UNBUILT.format(case.sanitizer), ""
        may_skip = may_skip or setup.gpu == "real"
    else:
        with tempfile.TemporaryDirectory(prefix="case-") as tmp:
            context = Context(chosen, case, Path(tmp))
            verdict, reason = perform(context)
            transcript = context.close()
    # A report counts even from a job that was meant to fail, or that went on to skip.
    if case.sanitizer is not None and (report := re.search(SANITIZER_REPORT, transcript)):
        return "FAIL", report[0].strip(), transcript
    if verdict == "SKIP" and not may_skip:
        return "FAIL", f"an unexpected skip: {reason}", transcript
    return verdict, reason, transcript


def shorten(transcript: str) -> str:
    lines = transcript.splitlines()
    if len(lines) > 2 * TRANSCRIPT_LINES:
        lines[TRANSCRIPT_LINES:-TRANSCRIPT_LINES] = ["[... --verbose prints the rest]"]
    return "\n".join(lines)


def run_case(setup: Setup, name: str, case: Case, options: argparse.Namespace) -> str:
    started = time.monotonic()
    case = replace(case, ordinary_user=True) if options.ordinary_user else case
    may_skip = not options.strict or matches(name, options.allow_skip)
    verdict, reason, transcript = judge(setup, case, may_skip)
    verbose = options.verbose
    report = f"{verdict} {name} ({time.monotonic() - started:.1f} s)"
    if reason:
        report += f": {reason}"
    if transcript and (verbose or verdict == "FAIL"):
        report += "\n" + textwrap.indent(transcript if verbose else shorten(transcript), "    ")
    print(report + "\n", end="", flush=True)
    return verdict


def run_cases(setup: Setup, cases: dict[str, Case], options: argparse.Namespace) -> dict[str, str]:
    locks = {case.lock: threading.Lock() for case in cases.values() if case.lock}

    def run(name: str) -> str:
        case = cases[name]
        with locks[case.lock] if case.lock else contextlib.nullcontext():
            return "" if interrupted.is_set() else run_case(setup, name, case, options)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    with ThreadPoolExecutor(options.jobs) as pool:
        return dict(zip(cases, pool.map(run, cases), strict=True))


def main() -> int:
    options = parse_options()
    cases, deferred = select(find_cases(), options)
    if options.list:
        print("\n".join(cases))
        return 0
    try:
        setup = Setup(options)
    except OSError as error:
        sys.exit(f"test/run: {error}\nRun `make stage`, and give its directory with --build.")
    more = f" (--full adds {deferred})" if deferred else ""
    print(f"{len(cases)} cases{more}, Open MPI {setup.open_mpi}, GPU: {setup.gpu}", flush=True)
    verdicts = run_cases(setup, cases, options)
    for name in (name for name, verdict in verdicts.items() if verdict == "FAIL"):
        print(f"failed: {name}")
    if interrupted.is_set():
        print("interrupted")
    totals = Counter(verdicts.values())
    print(f"{totals['PASS']} passed, {totals['FAIL']} failed, {totals['SKIP']} skipped")
    return 1 if totals["FAIL"] or interrupted.is_set() else 0
