"""Plants a bug in a copy of the kernels, and checks that a case of the default tier finds it."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from functools import partial

from runner import NONZERO, Case, Context, check
from runner.selection import find_cases

WRONG_BYTES = "FAIL:"
KERNEL_FILES = ("product_kernels", "exchange_kernels", "part_kernels")


@dataclass(frozen=True)
class Bug:
    name: str
    files: str  # a pattern under src
    right: str
    wrong: str
    finder: str  # the case
    symptom: str


BUGS = [
    Bug("no-barriers", "**/*.cu*", "__syncthreads();", "", "gpu/waiter", "fakecuda: |FAIL:"),
    Bug(
        "no-barrier-before-the-flag",
        "**/kernels.cu",
        "__syncthreads();",
        "",
        "coll/direct-rounds-mps",
        "need a barrier first",
    ),
    Bug(
        "no-fence-before-flags",
        "**/kernel_sync.cuh",
        "smipc_fence(scope);",
        "(void)scope;",
        "gpu/waiter",
        "need a fence first",
    ),
    Bug(
        "no-system-scope",
        "**/kernel_sync.cuh",
        "thread_scope_system",
        "thread_scope_device",
        "stream/gpu-each/mixed",
        "another GPU need a fence of system scope",
    ),
    Bug(
        "no-fence-before-a-partition",
        "**/smipc_device_calls.h",
        "fence(request.is_far);",
        "",
        "part/direct",
        "need a fence first",
    ),
    Bug(
        "no-barrier-before-a-partition",
        "**/smipc_device_calls.h",
        "Group::sync();\n    if (Group::rank() == 0 && way == SMIPC_DIRECT)",
        "if (Group::rank() == 0 && way == SMIPC_DIRECT)",
        "part/direct",
        "need a barrier first",
    ),
    Bug(
        "no-system-scope-for-a-partition",
        "**/smipc_device_calls.h",
        "fence(request.is_far);",
        "fence(false);",
        "part/gpu-each/direct",
        "another GPU need a fence of system scope",
    ),
    Bug(
        "no-system-scope-for-staging",
        "**/smipc_device_calls.h",
        "fence(true);",
        "fence(false);",
        "part/mixed",
        "the host need a fence of system scope",
    ),
    Bug(
        "stride-of-a-copy",
        "**/copy_range.cuh",
        "step = threads.size * size",
        "step = (2 * threads.size - 1) * size",
        "gpu/waiter",
        WRONG_BYTES,
    ),
    Bug(
        "stride-of-a-reduction",
        "**/reduce.cuh",
        "gridDim.x * blockDim.x;",
        "gridDim.x * (2 * blockDim.x - 1);",
        "coll/direct",
        WRONG_BYTES,
    ),
    Bug(
        "stride-of-a-stream-message",
        "**/exchange_quick_receive.cuh",
        "stride = blockDim.x * sizeof",
        "stride = (2 * blockDim.x - 1) * sizeof",
        "stream/mps/messages",
        WRONG_BYTES,
    ),
]


def build_driver(bug: Bug, context: Context) -> None:
    """Leaves a libcuda.so.1 with the bug in the case's folder."""
    source = shutil.copytree(context.source / "src", context.tmp / "src")
    victims = [path for path in source.glob(bug.files) if bug.right in path.read_text()]
    check(victims, f"{bug.files} no longer holds {bug.right}")
    for path in victims:
        path.chmod(0o600)
        path.write_text(path.read_text().replace(bug.right, bug.wrong))

    objects = (context.build / "test/fakecuda/.libs").glob("libcuda_la-*.o")
    context.run(
        [
            *("c++", "-std=gnu++17", "-O1", "-w", "-fPIC", "-shared", "-pthread", "-Isrc"),
            *("-Wl,-Bsymbolic,-z,nodelete", "-fno-strict-aliasing", "-ffp-contract=off"),
            *("-o", "libcuda.so.1"),
            f"-I{context.source}/test",
            *(context.source / f"test/fakecuda/{name}.cc" for name in KERNEL_FILES),
            *(path for path in objects if not path.stem.endswith(KERNEL_FILES)),
        ]
    )


def is_found(bug: Bug, context: Context) -> None:
    finder = find_cases()[bug.finder]
    check(finder.command and not finder.full, f"{bug.finder} is no command of the default tier")
    build_driver(bug, context)
    context.run(
        finder.command,
        finder.ranks,
        mca=finder.mca,
        env={**finder.env, "LD_LIBRARY_PATH": context.tmp},
        status=NONZERO,
        expect=[bug.symptom],
    )


CASES = [
    Case(f"planted/{bug.name}", function=partial(is_found, bug), needs=["fake"], full=True)
    for bug in BUGS
]
