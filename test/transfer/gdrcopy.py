"""The copy engine gdrcopy, on a mock of UCX's gdr_copy and on a real cuda_copy."""

from __future__ import annotations

from dataclasses import replace

from runner import Case, Context, internal

from .lanes import DEVICE, STATS, SUITE, UCX, on_memory, program

MOCK = "@BUILD@/test/transfer/.libs/mock_gdrcopy.so"
USED = r"gdrcopy_copies [1-9]"
AT_ONCE = "gdrcopy_min_uses=1"


def mocked(name: str, *tests: str, mode: str = "", tuning: str = "") -> Case:
    mca = {"osc": "^ucx", **({"pml_smipc_tuning": tuning} if tuning else {})}
    env = {"LD_PRELOAD": MOCK, "MOCK_GDRCOPY": mode}
    case = Case(f"gdrcopy/{name}", program("gdrcopy", *tests), 2, mca=mca, env=env)
    return on_memory(case, "device:device")


def of_suite(name: str) -> Case:
    part = SUITE[name]
    case = mocked(name, tuning=AT_ONCE)
    command = [*part.command, f"memory={DEVICE}"]
    mca = {**case.mca, **STATS}
    return replace(case, command=command, ranks=part.ranks, mca=mca, expect=[USED])


def on_cuda_copy(context: Context) -> None:
    """On both lanes, with the UCX that --ucx-libraries names, which must support CUDA."""
    env = context.setup.environment(ucx_lane=True)
    mca = {"osc": "^ucx", "pml_smipc_tuning": "gdrcopy=2,ucx_device_eager_max=0"}
    command = program("gdrcopy", "lone_messages", "across_pages", "memory=device:device")
    for lane in ({}, UCX):
        context.run(command, 2, mca={**mca, **lane}, env=env, reject=["smipc:"])
    eager = {**mca, **STATS, "pml_smipc_tuning": f"gdrcopy=2,{AT_ONCE}"}
    context.run(program("modes", f"memory={DEVICE}"), 2, mca=eager, env=env, expect=[USED])


def cases() -> list[Case]:
    lone = mocked("lone", "lone_messages", "across_pages")
    unused = mocked("unused", "unused", "loads=0")
    return internal(
        lone,
        replace(lone, name="gdrcopy/mps", env={**lone.env, "FAKECUDA_MPS": 1}, needs=["fake"]),
        replace(lone, name="gdrcopy/ucx", mca={**lone.mca, **UCX}),
        Case("gdrcopy/ucx/cuda-copy", function=on_cuda_copy, needs=["real", "other-ucx"]),
        mocked("bursts", "bursts"),
        mocked("pins", "pins", tuning="gdrcopy_pages=2"),
        mocked("full", "no_more_pins", mode="full"),
        replace(mocked("lossy", "unused", mode="lossy"), expect=["test copy through GDRCopy"]),
        replace(mocked("no-transport", "unused", mode="no-transport"), reject=["smipc:", "UCX"]),
        mocked("off", "unused", "loads=0", tuning="gdrcopy=0"),
        replace(unused, name="gdrcopy/no-driver", env={}, needs=["fake"]),
        replace(unused, name="gdrcopy/pool", command=[*unused.command[:-1], "memory=pool:pool"]),
        of_suite("modes"),
        of_suite("truncation"),
    )
