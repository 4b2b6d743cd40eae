"""A command with everything it starts, which can be ended as a whole."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

CANCEL_SECONDS = 5
POLL_SECONDS = 0.02
SESSION_FIELD = 3  # of /proc/PID/stat, counted from behind the name

interrupted = threading.Event()


class Process:
    """mpirun gives each rank a process group of its own, so the job is known by its session."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        self.command = list(command)
        self._log = tempfile.TemporaryFile()
        self._child = subprocess.Popen(
            self.command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self.pid = self._child.pid

    def output(self) -> str:
        """Standard output and error so far.

        Open MPI 5.0 ends a help message with a NUL, which would begin a rank's next line.
        """
        descriptor = self._log.fileno()
        written = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
        return written.replace(b"\n\0", b"\n").decode(errors="replace")

    def wait(self, timeout: float, text: str | None = None) -> int | None:
        """The exit status; None if the time ran out or `text` was printed first."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline and not interrupted.is_set():
            if self._child.poll() is not None or (text is not None and text in self.output()):
                break
            time.sleep(POLL_SECONDS)
        return self._child.poll()

    def members(self) -> list[int]:
        """The living processes of the job."""
        found = []
        for stat in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError, IndexError):
                fields = (stat / "stat").read_bytes().rpartition(b")")[2].split()
                if int(fields[SESSION_FIELD]) == self.pid and fields[0] != b"Z":
                    found.append(int(stat.name))
        return found

    def cancel(self) -> None:
        """Lets the ranks end their polling kernels, which a GPU would otherwise take for a fault."""
        for pid in self.members():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(CANCEL_SECONDS)  # also in a run that has been interrupted

    def kill(self) -> None:
        while members := self.members():
            for pid in members:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(POLL_SECONDS)
        self._child.wait()

    def close(self) -> None:
        self.kill()
        self._log.close()
