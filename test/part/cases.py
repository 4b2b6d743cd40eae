"""Partitioned messages. Unless a case names another setup, the fake GPU is shared in turns."""

from __future__ import annotations

import ctypes
import re
import signal
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from api.building import own_prefix
from api.cases import LIBRARIES, NO_CACHE, PYTHONS, with_mpi4py
from install.common import make_variable
from runner import NONZERO, Case, Context, Result, Skip, check, internal
from stream.cases import GPU_EACH, MPS, NO_PEER_ACCESS, on_fake
from transfer.lanes import STATS, UCX, across_hosts

WARNING = r"smipc: (?!rank \d+: (\w+ \d| +\())"
LINKS = r"part_links [1-9]"
CARRIED = r"part_messages [1-9]"
PATIENT = {**STATS, "pml_smipc_tuning": "part_patience=1s"}
IMPATIENT = {**STATS, "pml_smipc_tuning": "part_patience=0ns"}
SOON_UNLINKED = {"pml_smipc_tuning": "part_link_timeout=50ms"}
FROM_HOST = "every_shape many_peers_and_one_tag arrivals freed_unused_and_nobody"
MIXING = (
    "host_and_kernels_by_turns one_end_has_no_kernels admitted_amid_a_round receiver_is_late "
    "first_start_is_captured"
)
ROUNDS = f"rounds_in_one_kernel streams_and_graphs {MIXING}"
FAILED = "kernel named a partition that it lacks"


def case(name: str, program: str, words: str, **settings: Any) -> Case:
    defaults = {"ranks": 2, "needs": ["gpu"], "mca": STATS, "reject": [WARNING]}
    return Case(name, [f"test/part/{program}", *words.split()], **{**defaults, **settings})


def linked_and_carried(result: Result) -> None:
    check(result.counter("part_links") > 0, "no request was linked within a host")
    check(result.counter("ucx_messages") > 0, "nothing went over UCX")


def await_end(context: Context, by: str, status: int) -> None:
    """Judges a job by what the fake driver says of its kernels afterwards."""
    expect = ["the other rank has died"] if by == "peer" else []
    context.run(["test/part/device", "job_ends", f"by={by}"], 2, status=status, expect=expect)
    counts = [file.read_bytes() for file in context.tmp.glob("polling.*")]
    check(counts, "no kernel has polled")
    check(not any(b"".join(counts)), "a process ended while its kernel polled")


def ending(by: str, status: int) -> Case:
    return Case(
        f"ending/{by}",
        function=partial(await_end, by=by, status=status),
        needs=["fake"],
        env={**MPS, "FAKECUDA_POLLING_DIR": "@TMP@"},
    )


def compiles_with_nvrtc(context: Context) -> None:
    """The kernel of program.py, with no other folder of headers than the installed one."""
    toolkit = Path(make_variable(context, "NVCC")).resolve().parents[1]
    library = next(toolkit.glob("lib*/libnvrtc.so"), None)
    if library is None:
        raise Skip("the CUDA Toolkit has no NVRTC")
    # NVRTC opens this by its name, and the loader need not know the toolkit.
    ctypes.CDLL(str(library.with_name("libnvrtc-builtins.so")))
    nvrtc = ctypes.CDLL(str(library))
    script = (context.source / "test/part/program.py").read_text()
    source = re.findall(r'SOURCE = r"""(.*?)"""', script, re.DOTALL)[0]
    options = [f"-I{own_prefix(context)}/include".encode(), b"--std=c++11", b"-arch=sm_80"]
    program, log = ctypes.c_void_p(), ctypes.create_string_buffer(1 << 20)
    error = nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), None, 0, None, None)
    error = error or nvrtc.nvrtcCompileProgram(program, 3, (ctypes.c_char_p * 3)(*options))
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    check(error == 0 and not log.value, f"NVRTC's result is {error}: {log.value.decode()}")


def python(name: str, interpreter: str, library: str, needs: list[str]) -> Case:
    command = [interpreter, "@SOURCE@/test/part/program.py", library]
    return with_mpi4py(Case(name, command, ranks=2, env=NO_CACHE, needs=needs, expect=["^done"]))


HOST = case("host", "host", f"{FROM_HOST} memory=host", ranks=3, needs=[], expect=[CARRIED])
KINDS = case("host-kinds", "host", f"{FROM_HOST} memory=device,host,pool,pinned,vmm-fd,managed")
DIRECT = case(
    "direct",
    "device",
    "rounds_in_one_kernel streams_and_graphs direct=1",
    mca=PATIENT,
    expect=[LINKS],
    reject=[WARNING, CARRIED],
)
MIXED = case("mixed", "device", MIXING, expect=[LINKS, CARRIED])
UNMAPPED = case(
    "unmapped", "device", f"{ROUNDS} memory=pool,managed", expect=[CARRIED], reject=[WARNING, LINKS]
)
BAD = case("bad-partitions", "device", "bad_partitions", expect=[FAILED], reject=[])

CASES = [
    HOST,
    KINDS,
    case("threads", "host", "threads threads=1 memory=host", needs=[]),
    case("bad-arguments", "host", "bad_arguments memory=host", needs=[]),
    case("sizes", "host", "sizes_differ memory=host", needs=[], expect=["be equal"], reject=[]),
    DIRECT,
    MIXED,
    BAD,
    case(
        "stream-fails",
        "device",
        "failure_reaches_the_stream",
        expect=[FAILED, "a stream has failed"],
        reject=[],
    ),
    case("refusals", "device", "refusals", expect=["twice", "in GPU memory"], reject=[]),
    ending("abort", 42),
    python("python/system/numpy", PYTHONS["system"], "numpy", []),
    python("python/own/cupy", sys.executable, "cupy", [LIBRARIES["cupy"]]),
    *internal(
        Case("nvrtc", function=compiles_with_nvrtc, needs=["cuda"]),
        UNMAPPED,
        case("absent-peer", "device", "peer_has_left_mpi", mca=SOON_UNLINKED),
        case("impatient", "device", f"{ROUNDS} memory=device,vmm-fd", ranks=3, mca=IMPATIENT),
        case("one-rank", "device", ROUNDS, ranks=1, expect=[LINKS]),
        replace(KINDS, name="ucx/host-kinds", mca=UCX),
        case("ucx/kernels", "device", ROUNDS, mca=UCX),
        replace(BAD, name="ucx/bad-partitions", mca=UCX),
        across_hosts(case("kernels", "device", "host_and_kernels_by_turns"), linked_and_carried),
        *(on_fake(each, "gpu-each", GPU_EACH) for each in (DIRECT, MIXED)),
        on_fake(MIXED, "mps", MPS),
        on_fake(MIXED, "no-peer-access", NO_PEER_ACCESS, expect=[CARRIED], reject=[LINKS]),
        ending("exit", 42),
        ending("signal", 128 + signal.SIGTERM),
        ending("peer", NONZERO),
    ),
]
