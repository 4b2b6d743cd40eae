"""The engine's parts without MPI, plain and under sanitizers, and what it tells the user."""

from __future__ import annotations

from functools import partial

from runner import Case, Context, Skip

from . import help_topics, jobs

THREADED = ["ring-threads", "engine-threads"]
SUITES = ["arithmetic", "engine", "import-cache", "layout", "match", "match-cost", "pool", "ring"]
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=1:detect_stack_use_after_return=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1",
}


def sanitized(build: str, suite: str, context: Context) -> None:
    # Older sanitizers crash at random where the kernel randomizes many address bits.
    fixed = ["setarch", "--addr-no-randomize"]
    prefix = fixed if context.run([*fixed, "true"], status=None).status == 0 else []
    command = [*prefix, f"@BUILD@/test/unit/{build}"]
    probe = context.run([*command, "probe=1"], status=None)
    if probe.status != 0:
        raise Skip(f"the sanitizer does not start: {probe.output.strip()[:200]}")
    context.run([*command, suite], reject=["Sanitizer", "runtime error"])


def sanitized_case(build: str, suite: str) -> Case:
    function = partial(sanitized, build, suite)
    return Case(f"{build}/{suite}", function=function, env=SANITIZER_OPTIONS)


CASES = [
    *(Case(f"plain/{suite}", ["test/unit/plain", suite]) for suite in [*SUITES, *THREADED]),
    *(sanitized_case("asan", suite) for suite in [*SUITES, *THREADED]),
    *(sanitized_case("tsan", suite) for suite in THREADED),
    Case("reduce-kernel", ["test/unit/reduce_kernel"], needs=["gpu"]),
    Case("help-topics", function=help_topics.topics_agree),
    *jobs.CASES,
]
