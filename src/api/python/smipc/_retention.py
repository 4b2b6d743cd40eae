"""Orders a stream behind others, and keeps arrays alive until it has passed the calls on them.

A framework reuses a freed array's memory at once, in the order of the stream that allocated it,
which need not be the communicator's. NumPy's memory follows no stream at all.
"""

from __future__ import annotations

import ctypes
import functools
from collections import deque
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_void_p
from typing import Any, NoReturn, TypeVar

from ._arrays import Span, span_of

_Result = TypeVar("_Result")

_NOT_READY = 600
_CAPTURE_IMPLICIT = 906
_EVENT_DISABLE_TIMING = 2
_CAPTURE_MODE_RELAXED = 2


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _fail(name: str, result: int) -> NoReturn:
    text = ctypes.c_char_p()
    _driver().cuGetErrorName(result, byref(text))
    raise RuntimeError(f"{name} failed: {text.value.decode() if text.value else result}")


def _call(name: str, *arguments: object) -> None:
    if result := getattr(_driver(), name)(*arguments):
        _fail(name, result)


def _capture_of(stream: c_void_p) -> int | None:
    """The number of the stream's capture, if any. -1 if a capture forbids using the stream."""
    status, number = c_int(), ctypes.c_uint64()
    arguments = stream, byref(status), byref(number), None, None, None
    result = _driver().cuStreamGetCaptureInfo_v2(*arguments)
    if result == _CAPTURE_IMPLICIT:
        return -1
    if result != 0:
        _fail("cuStreamGetCaptureInfo", result)
    return number.value if status.value != 0 else None


def _identity(owner: object) -> object:
    """The same for two views of the same bytes, so that capturing again holds nothing more."""
    if hasattr(owner, "__cuda_array_interface__"):
        owner = span_of(owner)
    return (owner.address, owner.size) if isinstance(owner, Span) else id(owner)


class Retention:
    """It runs for each enqueued call, so it spares every Python call that it can."""

    def __init__(self, stream: int) -> None:
        self._stream = c_void_p(stream)
        self._context = c_void_p()
        self._queued: deque[tuple[c_void_p, object]] = deque()
        self._spare_events: list[c_void_p] = []
        # A graph may be launched at any later time.
        self._captured: dict[object, object] = {}
        self._driver = _driver()
        self._current, self._mode, self._status = c_void_p(), c_int(), c_int()
        self._to_current = byref(self._current)
        self._to_mode = byref(self._mode)
        self._to_status = byref(self._status)
        _call("cuStreamGetCtx", self._stream, byref(self._context))

    def _in_context(self, action: Callable[[Any], _Result], argument: object = None) -> _Result:
        """Relaxed, since a query would otherwise invalidate the capture of another stream."""
        driver = self._driver
        if result := driver.cuCtxGetCurrent(self._to_current):
            _fail("cuCtxGetCurrent", result)
        if self._current.value != self._context.value:
            _call("cuCtxPushCurrent_v2", self._context)
            try:
                return self._in_context(action, argument)
            finally:
                _call("cuCtxPopCurrent_v2", self._to_current)
        self._mode.value = _CAPTURE_MODE_RELAXED
        if result := driver.cuThreadExchangeStreamCaptureMode(self._to_mode):
            _fail("cuThreadExchangeStreamCaptureMode", result)
        try:
            return action(argument)
        finally:
            if result := driver.cuThreadExchangeStreamCaptureMode(self._to_mode):
                _fail("cuThreadExchangeStreamCaptureMode", result)

    def _is_capturing(self) -> bool:
        if result := self._driver.cuStreamIsCapturing(self._stream, self._to_status):
            _fail("cuStreamIsCapturing", result)
        return self._status.value != 0

    def is_capturing(self) -> bool:
        return self._in_context(lambda _: self._is_capturing())

    def _event(self) -> c_void_p:
        if self._spare_events:
            return self._spare_events.pop()
        event = c_void_p()
        _call("cuEventCreate", byref(event), _EVENT_DISABLE_TIMING)
        return event

    def _release(self, count: int) -> None:
        """Outside _in_context: a framework that frees an array may set its own context."""
        for _ in range(count):
            self._spare_events.append(self._queued.popleft()[0])

    def _record(self, owners: Sequence[object]) -> int:
        """Returns how many earlier calls have ended."""
        if self._is_capturing():
            for owner in owners:
                self._captured.setdefault(_identity(owner), owner)
            return 0
        ended = 0
        for event, _ in self._queued:
            if result := self._driver.cuEventQuery(event):
                if result != _NOT_READY:
                    _fail("cuEventQuery", result)
                break
            ended += 1
        event = self._event()
        self._queued.append((event, owners))
        if result := self._driver.cuEventRecord(event, self._stream):
            _fail("cuEventRecord", result)
        return ended

    def hold(self, owners: Sequence[object]) -> None:
        """For a call that has just been enqueued. Also lets go of those that have ended."""
        self._release(self._in_context(self._record, owners))

    def _follow(self, other: c_void_p) -> None:
        if _capture_of(other) == _capture_of(self._stream):
            event = self._event()
            _call("cuEventRecord", event, other)
            _call("cuStreamWaitEvent", self._stream, event, 0)
            self._spare_events.append(event)

    def follow(self, stream: int) -> None:
        """Waits for the work in another stream, unless the boundary of a capture lies between."""
        self._in_context(self._follow, c_void_p(stream))

    def _synchronize(self, _: None) -> None:
        if self._is_capturing():
            raise RuntimeError("cannot wait for a stream that a graph is capturing")
        _call("cuStreamSynchronize", self._stream)

    def synchronize(self) -> None:
        self._in_context(self._synchronize)
        self._release(len(self._queued))

    def _destroy_events(self, _: None) -> None:
        while self._spare_events:
            _call("cuEventDestroy_v2", self._spare_events.pop())

    def close(self) -> None:
        """After synchronize()."""
        self._in_context(self._destroy_events)
        self._captured.clear()
