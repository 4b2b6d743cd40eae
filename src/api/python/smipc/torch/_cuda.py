"""Operations by smipc's enqueued calls, on a side stream."""

# mypy: disable-error-code="import-not-found,misc"
from __future__ import annotations

import functools
import threading
import time
import weakref
from collections.abc import Callable
from ctypes import byref, c_void_p
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from mpi4py import MPI

from .._library import check, untyped_function
from .._streams import create_comm, create_stream
from ._calls import Operation, uncompiled

# A stream holds 1024 requests, and a program may never wait for its sends.
_MOST_REQUESTS = 1000
_NO_MESSAGE = (None, 0, c_void_p(MPI._handleof(MPI.BYTE)), MPI.PROC_NULL, 0)


@functools.cache
def _function(name: str) -> Any:
    return untyped_function(f"MPIX_{name}_enqueue")


class SideStream:
    """All groups of a device share one. So a wait in any group also advances the messages of the
    others, and none can be stuck behind another in one of CUDA's shared queues."""

    def __init__(self, device: int) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device, priority=-1)
        self.handle = create_stream(self.stream.cuda_stream)
        self.lock = threading.RLock()  # autograd calls from a thread of its own
        self.unawaited: dict[CudaWork, None] = {}
        self.last_event: torch.cuda.Event | None = None
        self._fork = torch.cuda.Event()

    def run(self, action: Callable[[], object], *, follows: bool = False) -> None:
        """Makes this the current stream for `action`, and may first let it follow that one."""
        with self.lock:
            device = torch.cuda.current_device()
            current = torch.cuda.current_stream(self.device)
            if follows:
                self._fork.record(current)
                self._fork.wait(self.stream)
            torch.cuda.set_stream(self.stream)
            try:
                action()
            finally:
                torch.cuda.set_stream(current)
                if device != self.device:  # set_stream has changed it
                    torch.cuda.set_device(device)

    def mark(self) -> torch.cuda.Event:
        self.last_event = torch.cuda.Event()
        self.last_event.record(self.stream)
        return self.last_event


side_stream = functools.cache(SideStream)


@uncompiled
class CudaWork(dist.Work):
    """As with NCCL, a wait holds the current stream and not the CPU."""

    def __init__(
        self,
        side: SideStream,
        operation: Operation,
        tensors: list[torch.Tensor],
        outputs: list[torch.Tensor],
    ) -> None:
        super().__init__()
        self._side = side
        self._operation = operation
        self._held = tensors  # until a stream of the program's waits for the operation
        self._outputs = outputs
        self._request = c_void_p()
        self._end: torch.cuda.Event | None = None
        self._future: torch.futures.Future[list[torch.Tensor]] | None = None

    def __del__(self) -> None:
        """The allocator must not give out the tensors' memory while the side stream uses it."""
        for tensor in self._held:
            tensor.record_stream(self._side.stream)

    def enqueue_collective(self, comm: c_void_p) -> None:
        for name, arguments in self._operation.calls:
            check(_function(name)(*arguments, comm))
        self._operation.finish()
        self._end = self._side.mark()

    def enqueue_message(self, comm: c_void_p) -> None:
        """Its wait comes later, so that two ranks can both send before they receive."""
        if len(self._side.unawaited) >= _MOST_REQUESTS:
            next(iter(self._side.unawaited)).end()
        ((name, arguments),) = self._operation.calls
        check(_function(name)(*arguments, comm, byref(self._request)))
        self._side.unawaited[self] = None
        self._side.last_event = None
        # Any wait starts the message, and this one holds nothing up.
        check(_function("Send")(*_NO_MESSAGE, comm))

    def _enqueue_wait(self) -> None:
        if self._end is None:
            del self._side.unawaited[self]
            check(_function("Wait")(byref(self._request), None))
            self._operation.finish()
            self._end = self._side.mark()

    def end(self) -> torch.cuda.Event:
        """The event behind the operation."""
        if self._end is None:
            self._side.run(self._enqueue_wait)
        assert self._end is not None
        return self._end

    def wait(self, timeout: timedelta | None = None) -> bool:
        self.end().wait(torch.cuda.current_stream(self._side.device))
        self._held = []
        if timeout:
            deadline = time.monotonic() + timeout.total_seconds()
            while not self.is_completed():
                if time.monotonic() > deadline:
                    raise dist.DistBackendError(f"an operation of smipc has not ended in {timeout}")
                time.sleep(1e-4)
        return True

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize

    def is_completed(self) -> bool:
        return bool(self.end().query())

    def is_success(self) -> bool:
        """A failure ends the job."""
        return True

    def result(self) -> list[torch.Tensor]:
        return self._outputs

    def get_future(self) -> torch.futures.Future[list[torch.Tensor]]:
        """A future makes those who use it wait for the stream on which it got its result."""
        if self._future is None:
            future = self._future = torch.futures.Future(devices=[self._outputs[0].device])
            with self._side.lock:
                if self.end() is self._side.last_event:
                    self._side.run(lambda: future.set_result(self._outputs))
                else:  # the side stream has later operations, which may wait for long
                    self.wait()
                    future.set_result(self._outputs)
        return self._future


class CudaLane:
    """A group's communicator on the side stream."""

    def __init__(self, comm: MPI.Intracomm, device: int) -> None:
        """Collective."""
        with torch.cuda.device(device):
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError("run one collective of the group before capturing a graph")
            self.side = side_stream(device)
            with self.side.lock:
                self._comm = create_comm(comm, self.side.handle)
        # Under any other handler, a stream that has failed goes on with stale data.
        self._comm.Set_errhandler(MPI.ERRORS_ARE_FATAL)
        self._handle = c_void_p(MPI._handleof(self._comm))
        self._messages: weakref.WeakSet[CudaWork] = weakref.WeakSet()

    def start(
        self,
        operation: Operation,
        plan: Callable[[Operation], object],
        tensors: list[torch.Tensor],
        outputs: list[torch.Tensor],
        *,
        is_message: bool = False,
    ) -> CudaWork:
        work = CudaWork(self.side, operation, tensors, outputs)

        def enqueue() -> None:
            plan(operation)
            if is_message:
                work.enqueue_message(self._handle)
                self._messages.add(work)
            else:
                work.enqueue_collective(self._handle)

        self.side.run(enqueue, follows=True)
        return work

    def drain(self) -> None:
        torch.cuda.current_stream(self.side.device).synchronize()
        self.side.stream.synchronize()

    def close(self) -> None:
        with self.side.lock:
            for work in list(self._messages):
                work.end()
            self.drain()
            self._comm.Free()
