"""What the Python programs share. Each takes the name of a library of arrays as its argument."""

from __future__ import annotations

import contextlib
import importlib
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any


def need(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        print(f"SKIP: {sys.executable} has no {module}", flush=True)
        sys.exit(77)


np = need("numpy")
MPI = need("mpi4py.MPI")
WORLD = MPI.COMM_WORLD


@contextlib.contextmanager
def raises(kind: type[Exception], text: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert text in str(error), f"no '{text}' in '{error}'"
        # From Python 3.12 on, contextlib leaves the frames in a cycle, and with them their arrays.
        traceback.clear_frames(error.__traceback__)
    else:
        raise AssertionError(f"no {kind.__name__} about '{text}'")


def run(*tests: Callable[[], None]) -> None:
    """A rank that fails ends the job, so that no other waits for it."""
    sys.excepthook = lambda *error: (sys.__excepthook__(*error), WORLD.Abort(1))
    for test in tests:
        test()
        WORLD.Barrier()
    print(f"passed {len(tests)} tests with mpi4py {need('mpi4py').__version__}")
