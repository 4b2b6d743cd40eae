"""The engine's parts without MPI, plain and under sanitizers, and what it tells the user."""

from __future__ import annotations

from functools import partial

from runner import Case, internal
from sanitized.variants import asan, tsan

from . import arm, help_topics, jobs

THREADED = ["ring-threads", "engine-threads"]
SUITES = ["arithmetic", "assertions", "engine", "import-cache", "layout", "match", "match-cost"]
SUITES += ["alias", "pool", "ring", "stall", "totals", "tuning"]


def suite(name: str, sanitizer: str) -> Case:
    return Case(name, [f"sanitize-{sanitizer}/test/unit/plain", name])


CASES = [
    *internal(
        *(Case(f"plain/{name}", ["test/unit/plain", name]) for name in [*SUITES, *THREADED]),
        *(asan(suite(name, "address")) for name in [*SUITES, *THREADED]),
        *(tsan(suite(name, "thread")) for name in THREADED),
        Case(
            "arm",
            function=partial(arm.run_suites, suites=[*SUITES, *THREADED, "progress-thread"]),
            timeout=900,
            lock="package",  # those cases run make in the build too
            full=True,
        ),
        Case("reduce-kernel", ["test/unit/reduce_kernel"], needs=["gpu"]),
        Case("help-topics", function=help_topics.topics_agree),
    ),
    *jobs.CASES,
]
