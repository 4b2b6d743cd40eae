"""A private CUDA Multi-Process Service daemon for the length of a `with` block."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

CONTROL = "nvidia-cuda-mps-control"
TIMEOUT = 30


def ask(environment: dict[str, str], request: str) -> str:
    return subprocess.run([CONTROL], input=request + "\n", env={**os.environ, **environment},
                          capture_output=True, text=True, timeout=TIMEOUT, check=False).stdout


@contextmanager
def daemon(logs: Path) -> Iterator[dict[str, str]]:
    """Yields the variables that make a process its client."""
    logs.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="smipc-mps-") as pipes:
        environment = {"CUDA_MPS_PIPE_DIRECTORY": pipes, "CUDA_MPS_LOG_DIRECTORY": str(logs)}
        try:
            # A file, since the daemon would hold a pipe open for as long as it lives.
            with (logs / "start.log").open("w") as log:
                start = subprocess.run([CONTROL, "-d"], env={**os.environ, **environment},
                                       stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                       timeout=TIMEOUT, check=False)
            if start.returncode != 0:
                raise OSError(f"the MPS daemon did not start: see {logs}")
            yield environment
        finally:
            ask(environment, "quit -t 5")  # or it would wait for ever for a client that hangs
