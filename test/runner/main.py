"""Finds the cases, runs them and reports."""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import importlib
import signal
import sys
import tempfile
import textwrap
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .case import Case, Context, Failure, Skip
from .process import interrupted
from .setup import SOURCE, Setup

TRANSCRIPT_LINES = 80


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run", description="Runs smipc's tests.")
    add = parser.add_argument
    add("filters", nargs="*", help="run the cases whose name holds one of these (* is a wildcard)")
    add("--exclude", action="append", default=[], metavar="FILTER", help="leave these cases out")
    add("--build", type=Path, default=Path("."), metavar="DIR", help="where `make stage` ran")
    add("--smipc-run", type=Path, metavar="PATH", help="an installed one, not the build's")
    add("--pml", metavar="NAME", help="run under plain mpirun with this PML, for comparison")
    add("--gpu", choices=["fake", "real", "none"], help="default: real if there is one, else fake")
    add("--ucx-libraries", type=Path, metavar="DIR", help="another UCX for the UCX lane's cases")
    add("--jobs", "-j", type=int, default=1, metavar="N", help="cases to run at once")
    add("--timeout-scale", type=float, default=1, metavar="X", help="multiplies every timeout")
    add("--list", action="store_true", help="print the names and run nothing")
    add("--verbose", "-v", action="store_true", help="print every command and all its output")
    options = parser.parse_intermixed_args()
    if options.jobs < 1 or not options.timeout_scale > 0:
        parser.error("--jobs and --timeout-scale must be positive")
    return options


def find_cases() -> dict[str, Case]:
    cases: dict[str, Case] = {}
    for path in sorted(SOURCE.glob("test/*/cases.py")):
        folder = path.parent.name
        for case in importlib.import_module(f"{folder}.cases").CASES:
            name = f"{folder}/{case.name}"
            if name in cases or bool(case.command) == bool(case.function):
                sys.exit(f"test/run: {name} needs a unique name, and a command or a function")
            cases[name] = case
    return cases


def matches(name: str, filters: list[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, f"*{text}*") for text in filters)


def judge(context: Context) -> tuple[str, str]:
    """The verdict and its reason."""
    case = context.case
    try:
        for reason in filter(None, map(context.setup.lacks, case.needs)):
            raise Skip(reason)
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


def shorten(transcript: str) -> str:
    lines = transcript.splitlines()
    if len(lines) > 2 * TRANSCRIPT_LINES:
        lines[TRANSCRIPT_LINES:-TRANSCRIPT_LINES] = ["[... --verbose prints the rest]"]
    return "\n".join(lines)


def run_case(setup: Setup, name: str, case: Case, verbose: bool) -> str:
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="case-") as tmp:
        context = Context(setup, case, Path(tmp))
        verdict, reason = judge(context)
        transcript = context.close()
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
            return "" if interrupted.is_set() else run_case(setup, name, case, options.verbose)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    with ThreadPoolExecutor(options.jobs) as pool:
        return dict(zip(cases, pool.map(run, cases), strict=True))


def main() -> int:
    options = parse_options()
    cases = find_cases()
    for text in options.filters:
        if not any(matches(name, [text]) for name in cases):
            sys.exit(f"test/run: no case matches '{text}'; --list prints the names")
    cases = {
        name: case
        for name, case in cases.items()
        if matches(name, options.filters or [""]) and not matches(name, options.exclude)
    }
    if options.list:
        print("\n".join(cases))
        return 0
    try:
        setup = Setup(options)
    except OSError as error:
        sys.exit(f"test/run: {error}\nRun `make stage`, and give its directory with --build.")
    print(f"{len(cases)} cases, Open MPI {setup.open_mpi}, GPU: {setup.gpu}", flush=True)
    verdicts = run_cases(setup, cases, options)
    for name in (name for name, verdict in verdicts.items() if verdict == "FAIL"):
        print(f"failed: {name}")
    if interrupted.is_set():
        print("interrupted")
    totals = Counter(verdicts.values())
    print(f"{totals['PASS']} passed, {totals['FAIL']} failed, {totals['SKIP']} skipped")
    return 1 if totals["FAIL"] or interrupted.is_set() else 0
