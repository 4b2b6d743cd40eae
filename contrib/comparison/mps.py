"""A private CUDA Multi-Process Service daemon for the length of a `with` block."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CONTROL = "nvidia-cuda-mps-control"
KEEPER = Path(__file__).absolute().parents[2] / "src/tools/smipc-run-mps"
TIMEOUT = 30


def ask(environment: dict[str, str], request: str) -> str:
    return subprocess.run([CONTROL], input=request + "\n", env={**os.environ, **environment},
                          capture_output=True, text=True, timeout=TIMEOUT, check=False).stdout


@contextmanager
def daemon(logs: Path) -> Iterator[dict[str, str]]:
    """Yields the variables that make a process its client."""
    # Leaving the block ends the keeper's input, and waits until it has removed the daemon.
    with subprocess.Popen(["bash", "--norc", "-p", KEEPER, "--logs", logs], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, start_new_session=True) as keeper:
        name = b""
        while (byte := keeper.stdout.read(1)) != b"\0":
            if not byte:
                raise OSError(f"the subsets under MPS cannot run: see {logs}")
            name += byte
        yield {"CUDA_MPS_PIPE_DIRECTORY": f"{os.fsdecode(name)}/pipe",
               "CUDA_MPS_LOG_DIRECTORY": f"{os.fsdecode(name)}/log"}
