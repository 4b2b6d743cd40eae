"""The runner itself: a copy of it runs invented cases on a stand-in for a build."""

from __future__ import annotations

import re
import shutil
import sys

from .case import Case, Context, check, internal

INVENTED = """
from runner import NONZERO, Case, Skip

def give_up(context):
    raise Skip("no reason")

def says(text, status):
    return ["sh", "-c", f"echo '{text}'; exit {status}"]

# Interrupts the runner, and then needs a moment to end, as a rank does whose kernel polls.
SLOW_TO_END = (
    "trap 'sleep 0.3; echo $0 has ended; exit' TERM; while kill -INT $PPID; do sleep 0.1; done"
)
REPORT = "==1==ERROR: AddressSanitizer: heap-buffer-overflow"
CASES = [
    Case("tier/quick", ["true"]),
    Case("tier/inner", ["true"], faces_mpi=False),
    Case("tier/slow", ["true"], full=True),
    Case("skip/need", ["false"], needs=["real"]),
    Case("skip/function", function=give_up),
    Case("skip/program", says("SKIP: no reason", 77)),
    Case("skip/unbuilt", ["false"], sanitizer="thread"),
    Case("stop/job", ["sh", "-c", SLOW_TO_END]),
    Case("san/clean", ["true"], sanitizer="address"),
    Case("san/crash", ["sh", "-c", "kill -SEGV $$"], sanitizer="address"),
    Case("san/report", says(REPORT, 0), sanitizer="address"),
    Case("san/report-in-failing-job", says(REPORT, 1), sanitizer="address", status=NONZERO),
    Case("san/report-then-skip", says(REPORT, 77), sanitizer="address"),
    Case("san/race", says("WARNING: ThreadSanitizer: data race", 0), sanitizer="address"),
    Case("san/undefined", says("a.c:1:2: runtime error: overflow", 0), sanitizer="address"),
]
"""
SKIPS = {"need", "function", "program", "unbuilt"}


def prepare(context: Context) -> None:
    tests, build = context.tmp / "test", context.tmp / "build"
    shutil.copytree(context.source / "test/runner", tests / "runner")
    shutil.copy(context.source / "test/run", tests)
    (tests / "runner/cases.py").write_text(INVENTED)
    for tree in (build, build / "sanitize-address"):
        launcher = tree / "stage/bin/smipc-run"
        launcher.parent.mkdir(parents=True)
        launcher.write_text("#!/bin/sh\necho 'mpirun (Open MPI) 4.1.4'\n")
        launcher.chmod(0o755)
    (build / "config.h").touch()


def require(context: Context, arguments: str, **verdicts: set[str]) -> None:
    """Exactly these cases end with each verdict, and the totals and exit status agree."""
    if not (context.tmp / "test").exists():
        prepare(context)
    totals = [len(verdicts.get(verdict, ())) for verdict in ("PASS", "FAIL", "SKIP")]
    output = context.run(
        [sys.executable, "test/run", "--build", "build", *arguments.split()],
        status=int("FAIL" in verdicts),
        expect=["^{} passed, {} failed, {} skipped$".format(*totals)],
    ).output
    found: dict[str, set[str]] = {}
    for verdict, name in re.findall(r"^(PASS|FAIL|SKIP) \S+/(\S+) \(", output, re.MULTILINE):
        found.setdefault(verdict, set()).add(name)
    check(found == verdicts, f"{arguments}: got {found}, expected {verdicts}")


def tiers(context: Context) -> None:
    require(context, "tier/", PASS={"quick", "inner"})
    require(context, "tier/ --full", PASS={"quick", "inner", "slow"})
    require(context, "tier/ --full --exclude slow", PASS={"quick", "inner"})
    require(context, "tier/slow tier/quick", PASS={"quick", "slow"})
    require(context, "tier/ --facing-mpi", PASS={"quick"})
    require(context, "--exclude skip/ --exclude san/ --exclude stop/", PASS={"quick", "inner"})


def skips(context: Context) -> None:
    require(context, "skip/", SKIP=SKIPS)
    require(context, "skip/ --strict", SKIP={"need"}, FAIL=SKIPS - {"need"})
    allowed = {"need", "program"}
    require(context, "skip/ --strict --allow-skip program", SKIP=allowed, FAIL=SKIPS - allowed)
    require(context, "skip/unbuilt --strict --gpu real", SKIP={"unbuilt"})


def sanitizers(context: Context) -> None:
    reports = {"report", "report-in-failing-job", "report-then-skip", "race", "undefined"}
    require(context, "san/", PASS={"clean"}, FAIL={"crash", *reports})


def interruption(context: Context) -> None:
    """The case has not failed, and on a real GPU its job gets the time to end by itself."""
    prepare(context)
    context.run(
        [sys.executable, "test/run", "--build", "build", "--gpu", "real", "--verbose", "stop/"],
        status=1,
        expect=["^SKIP runner/stop/job .*: the run was interrupted", "sh has ended", " 0 failed"],
    )


TESTS = (tiers, skips, sanitizers, interruption)
CASES = internal(*(Case(test.__name__, function=test) for test in TESTS))
