"""The public interface: the 16-bit types, the header and its library, and the Python module."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Iterator
from dataclasses import replace

from install.common import MPIRUN_OPTIONS, copy_tree
from runner import NONZERO, Case, Context, check
from transfer.lanes import across_hosts

from . import building

GPU = ["gpu"]
MIXED = "memory=device,host,pool:host,host:vmm"
# The runner's own may be a virtual environment's, with another release of mpi4py.
PYTHONS = {"own": sys.executable, "system": "/usr/bin/python3"}
# Only hosts with a GPU are expected to have CuPy and PyTorch.
LIBRARIES = {"driver": "gpu", "cupy": "real", "torch-cuda": "real", "torch-cpu": "pytorch"}
NO_CACHE = {"PYTHONDONTWRITEBYTECODE": 1}


def reductions(*arguments: str) -> list[str]:
    return ["test/api/reductions", *arguments]


def datatypes(*arguments: str) -> list[str]:
    return ["test/api/datatypes", *arguments]


def type_cases() -> Iterator[Case]:
    yield Case("reductions/host", reductions(), 3, reject=["smipc:"])
    yield Case("reductions/device", reductions("memory=device"), 4, needs=GPU, timeout=300)
    yield Case("reductions/mixed", reductions(MIXED), 4, needs=GPU, timeout=300)
    alone = ["every_call", "no_elements", "reduce_local"]
    yield Case("reductions/one-rank", reductions(*alone), 1)
    yield Case("reductions/one-rank-device", reductions(*alone, "memory=device"), 1, needs=GPU)
    for name, memory in {"device": "memory=device", "mixed": MIXED}.items():
        command = reductions("every_call", "rounds_once", "large", memory)
        yield across_hosts(Case(f"reductions/{name}", command, needs=GPU, timeout=300))
    yield Case("datatypes/host", datatypes(), 3, reject=["smipc:"])
    yield Case(
        "datatypes/device", datatypes("messages", "own_operator", "memory=device"), 2, needs=GPU
    )
    yield Case(
        "datatypes/without-coll", datatypes("small_sums"), 3, mca={"coll_smipc_priority": -1}
    )
    # This component sends the target a description of each datatype.
    yield Case(
        "datatypes/osc-pt2pt", datatypes("one_sided"), 3, mca={"osc": "pt2pt"}, needs=["ompi4"]
    )


def script(python: str, text: str) -> list[str]:
    """Runs `text` unless that Python has no mpi4py."""
    start = "import sys; sys.path.append(sys.argv[1]); from common import MPI, WORLD; import smipc"
    return [python, "-c", f"{start}; {text}", "@SOURCE@/test/api/programs"]


def found_in_moved_tree(context: Context) -> None:
    """By both launchers, and beside the user's own modules."""
    smipc_run = copy_tree(context, "a new place")
    (context.tmp / "mine").mkdir()
    (context.tmp / "mine/users_module.py").touch()
    command = script(
        sys.executable, "import users_module; print(smipc.BFLOAT16.name, smipc.__file__)"
    )
    for launcher in ([smipc_run, *MPIRUN_OPTIONS, "-n", 1], [smipc_run.with_name("smipc-exec")]):
        context.run(
            [*launcher, *command],
            env={"PYTHONPATH": "@TMP@/mine"},
            expect=["^MPIX_BFLOAT16 .*/a new place/"],
        )


def python_cases() -> Iterator[Case]:
    def buffers(python: str, library: str) -> list[str]:
        return [python, "@SOURCE@/test/api/programs/buffers.py", library]

    base = Case("", ranks=3, env=NO_CACHE, expect=["^passed"], timeout=300)
    for name, python in PYTHONS.items():
        yield replace(base, name=f"python/{name}/numpy", command=buffers(python, "numpy"))
    for library, need in LIBRARIES.items():
        command = buffers(sys.executable, library)
        yield replace(base, name=f"python/own/{library}", command=command, needs=[need])
    yield Case("python/moved-tree", function=found_in_moved_tree, env=NO_CACHE)
    yield replace(
        base,
        name="python/other-pml",
        command=script(sys.executable, "smipc.BFLOAT16"),
        ranks=1,
        mpirun_args=["--mca", "pml", "ob1"],
        status=NONZERO,
        expect=["needs pml/smipc", "^RuntimeError: smipc has no bfloat16 here"],
    )


def residual(rows: int, columns: int, steps: int) -> float:
    """Of examples/cg.py's problem, on the CPU and undivided."""
    cells = [(row, column) for row in range(rows) for column in range(columns)]
    r = dict.fromkeys(cells, 1.0)
    p, rr = dict(r), float(len(cells))
    for _ in range(steps):
        q = {
            (i, j): 4 * p[i, j]
            - sum(p.get(cell, 0) for cell in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)))
            for i, j in cells
        }
        alpha = rr / sum(p[cell] * q[cell] for cell in cells)
        r = {cell: r[cell] - alpha * q[cell] for cell in cells}
        old_rr, rr = rr, sum(value * value for value in r.values())
        p = {cell: r[cell] + rr / old_rr * p[cell] for cell in cells}
    return math.sqrt(rr)


def conjugate_gradient(context: Context) -> None:
    ranks, size, steps = 3, 32, 25
    context.run(script(sys.executable, "from common import need; need('cupy')"), 1)
    command = [sys.executable, "@SOURCE@/examples/cg.py", "--size", size, "--steps", steps]
    output = context.run(command, ranks, expect=["^the solutions agree"]).output
    found = [float(text) for text in re.findall(r"residual (\S+)", output)]
    expected = residual(ranks * size, size, steps)
    is_right = len(found) == 2 and all(math.isclose(x, expected, rel_tol=1e-5) for x in found)
    check(is_right, f"the residuals are {found}, expected {expected}")


def stream_cases() -> Iterator[Case]:
    base = Case("", ranks=3, env=NO_CACHE, expect=["^passed"], timeout=300)
    runs = [("own", "driver"), ("system", "driver"), ("own", "cupy"), ("own", "torch-cuda")]
    for name, library in runs:
        command = [PYTHONS[name], "@SOURCE@/test/api/programs/streams.py", library]
        needs = [LIBRARIES[library]]
        yield replace(base, name=f"python/{name}/streams-{library}", command=command, needs=needs)
    yield Case("python/cg", function=conjugate_gradient, env=NO_CACHE, needs=["real"], timeout=300)


def torch_cases() -> Iterator[Case]:
    env = {**NO_CACHE, "OMP_NUM_THREADS": 1, "GLOO_SOCKET_IFNAME": "lo"}
    base = Case("", ranks=4, env=env, expect=["^passed"], needs=["pytorch"], timeout=300)
    base = replace(base, reject=["Dynamo does not know"])
    for program in ("process_group", "training"):
        for device, needs in {"cpu": ["pytorch"], "cuda": ["pytorch", "real"]}.items():
            command = [sys.executable, f"@SOURCE@/test/api/programs/{program}.py", device]
            yield replace(base, name=f"torch/{program}-{device}", command=command, needs=needs)
    start = "import smipc.torch, torch.distributed as d; d.init_process_group('smipc'"
    endings = {
        "exception-ends-job": ("); d.barrier() if d.get_rank() else 1 / 0", "ZeroDivisionError"),
        "foreign-ranks": (
            ", store=d.HashStore(), rank=0, world_size=1)",
            "rank 0 of 1 for PyTorch",
        ),
    }
    for name, (text, message) in endings.items():
        command = [sys.executable, "-c", start + text]
        yield replace(
            base, name=f"torch/{name}", command=command, ranks=2, status=NONZERO, expect=[message]
        )


def with_mpi4py(case: Case) -> Case:
    """A distribution's mpi4py is tied to that distribution's Open MPI."""
    python = case.command[0] if case.command else sys.executable
    return replace(case, needs=[*case.needs, f"mpi4py:{python}"])


CASES = [
    *type_cases(),
    *(Case(f"build/{test.__name__}", function=test) for test in building.TESTS),
    Case("build/cuda", function=building.cuda, needs=["cuda"], timeout=300),
    *map(with_mpi4py, [*python_cases(), *stream_cases(), *torch_cases()]),
]
