"""Operations by MPI's ordinary non-blocking calls, for which the CPU waits."""

# mypy: disable-error-code="import-not-found,misc"
from __future__ import annotations

import functools
import threading
import time
from collections import deque
from ctypes import c_void_p
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from mpi4py import MPI

from .._library import check, untyped_function
from ._calls import Operation, uncompiled


@functools.cache
def _function(name: str) -> Any:
    return untyped_function(f"MPI_{name}" if name in ("Isend", "Irecv") else f"MPI_I{name.lower()}")


@uncompiled
class HostWork(dist.Work):
    def __init__(
        self,
        comm: MPI.Intracomm,
        operation: Operation,
        tensors: list[torch.Tensor],
        outputs: list[torch.Tensor],
    ) -> None:
        super().__init__()
        self._operation = operation
        self._tensors = tensors
        self._outputs = outputs
        self._requests = [MPI.Request() for _ in operation.calls]
        self._statuses = [MPI.Status() for _ in operation.calls]
        self._lock = threading.Lock()
        self._is_done = False
        self._error: MPI.Exception | None = None
        handle = c_void_p(MPI._handleof(comm))
        for (name, arguments), request in zip(operation.calls, self._requests):
            check(_function(name)(*arguments, handle, c_void_p(MPI._addressof(request))))

    def advance(self, *, blocks: bool) -> bool:
        """Whether the operation has ended. An error is kept for the program's own wait."""
        if not self._lock.acquire(blocking=blocks):
            return False
        try:
            if not self._is_done:
                end = MPI.Request.Wait if blocks else MPI.Request.Test
                for request, status in zip(self._requests, self._statuses):
                    if request and not end(request, status):
                        return False
                self._finish()
        except MPI.Exception as error:
            self._is_done, self._error = True, error
        finally:
            self._lock.release()
        return True

    def _finish(self) -> None:
        if self._operation.afterwards and self._tensors[0].is_cuda:
            # The program may go on with the result on any stream.
            self._operation.finish()
            torch.cuda.current_stream(self._tensors[0].device).synchronize()
        else:
            self._operation.finish()
        self._is_done, self._tensors = True, []

    def wait(self, timeout: timedelta | None = None) -> bool:
        deadline = time.monotonic() + timeout.total_seconds() if timeout else None
        while not self.advance(blocks=deadline is None):
            if deadline is not None and time.monotonic() > deadline:
                raise dist.DistBackendError(f"an operation of smipc has not ended in {timeout}")
        if self._error is not None:
            raise self._error
        return True

    def is_completed(self) -> bool:
        return self.advance(blocks=False)

    def is_success(self) -> bool:
        return self._error is None

    def exception(self) -> Exception | None:
        return self._error

    def synchronize(self) -> None:
        self.wait()

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def _source_rank(self) -> int:
        return self._statuses[0].source

    source_rank = _source_rank

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        """It waits, since no thread would complete the future later."""
        future: torch.futures.Future[list[torch.Tensor]] = torch.futures.Future()
        future.set_result(self.result())
        return future


class HostLane:
    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        # MPI uses their tensors, even if the program has dropped the work.
        self._running: deque[HostWork] = deque()

    def start(
        self, operation: Operation, tensors: list[torch.Tensor], outputs: list[torch.Tensor]
    ) -> HostWork:
        work = HostWork(self._comm, operation, tensors, outputs)
        # Looking at two for each new one keeps the queue short, at a constant cost.
        for _ in range(min(2, len(self._running))):
            older = self._running.popleft()
            if not older.advance(blocks=False):
                self._running.append(older)
        self._running.append(work)
        return work

    def close(self) -> None:
        while self._running:
            self._running.popleft().advance(blocks=True)
        self._comm.Free()
