"""Keeps arrays alive until a stream has passed the calls that use them.

A framework reuses a freed array's memory at once, in the order of the stream that allocated it,
which need not be the communicator's. NumPy's memory follows no stream at all.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections import deque
from collections.abc import Iterator, Sequence

from ._arrays import Span

_NOT_READY = 600
_EVENT_DISABLE_TIMING = 2
_CAPTURE_MODE_RELAXED = 2


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: object) -> bool:
    """False if what the call asks about is not ready."""
    result: int = getattr(_driver(), name)(*arguments)
    if result not in (0, _NOT_READY):
        text = ctypes.c_char_p()
        _driver().cuGetErrorName(result, ctypes.byref(text))
        raise RuntimeError(f"{name} failed: {text.value.decode() if text.value else result}")
    return result == 0


class Retention:
    def __init__(self, stream: int) -> None:
        self._stream = ctypes.c_void_p(stream)
        self._context = ctypes.c_void_p()
        self._queued: deque[tuple[ctypes.c_void_p, Sequence[Span]]] = deque()
        self._spare_events: list[ctypes.c_void_p] = []
        # A graph may be launched at any later time.
        self._captured: dict[tuple[int, int], Span] = {}
        _call("cuStreamGetCtx", self._stream, ctypes.byref(self._context))

    @contextlib.contextmanager
    def _in_context(self) -> Iterator[None]:
        """Relaxed, since a query would otherwise invalidate the capture of another stream."""
        mode = ctypes.c_int(_CAPTURE_MODE_RELAXED)
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            _call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
            try:
                yield
            finally:
                _call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
        finally:
            _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))

    def _is_capturing(self) -> bool:
        status = ctypes.c_int()
        _call("cuStreamIsCapturing", self._stream, ctypes.byref(status))
        return status.value != 0

    def _event(self) -> ctypes.c_void_p:
        if self._spare_events:
            return self._spare_events.pop()
        event = ctypes.c_void_p()
        _call("cuEventCreate", ctypes.byref(event), _EVENT_DISABLE_TIMING)
        return event

    def _release(self, count: int) -> None:
        """Outside _in_context: a framework that frees an array may set its own context."""
        for _ in range(count):
            self._spare_events.append(self._queued.popleft()[0])

    def hold(self, spans: Sequence[Span]) -> None:
        """For a call that has just been enqueued. Also lets go of those that have ended."""
        ended = 0
        with self._in_context():
            if self._is_capturing():
                for span in spans:
                    self._captured.setdefault((span.address, span.size), span)
                return
            while ended < len(self._queued) and _call("cuEventQuery", self._queued[ended][0]):
                ended += 1
            event = self._event()
            self._queued.append((event, spans))
            _call("cuEventRecord", event, self._stream)
        self._release(ended)

    def synchronize(self) -> None:
        with self._in_context():
            if self._is_capturing():
                raise RuntimeError("cannot wait for a stream that a graph is capturing")
            _call("cuStreamSynchronize", self._stream)
        self._release(len(self._queued))

    def close(self) -> None:
        """After synchronize()."""
        with self._in_context():
            while self._spare_events:
                _call("cuEventDestroy_v2", self._spare_events.pop())
        self._captured.clear()
