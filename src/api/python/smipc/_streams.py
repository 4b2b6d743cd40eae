"""Sends, receives and collectives in the order of a CUDA stream."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_void_p
from typing import Any

from mpi4py import MPI

from ._arrays import Span
from ._collectives import Collectives
from ._library import check, function
from ._messages import NOTHING, c_int, message, status_span, stream_handle
from ._requests import Requests
from ._retention import Retention

_INT = ctypes.c_int
_MESSAGE = (c_void_p, _INT, c_void_p)
_TRANSFER = (*_MESSAGE, _INT, _INT, c_void_p)

_info_set_hex = function("MPIX_Info_set_hex", c_void_p, c_char_p, c_void_p, _INT)
_stream_create = function("MPIX_Stream_create", c_void_p, c_void_p)
_stream_free = function("MPIX_Stream_free", c_void_p)
_comm_create = function("MPIX_Stream_comm_create", c_void_p, c_void_p, c_void_p)
_get_error = function("MPIX_Stream_comm_get_error", c_void_p, c_void_p)
_send = function("MPIX_Send_enqueue", *_TRANSFER)
_recv = function("MPIX_Recv_enqueue", *_TRANSFER, c_void_p)
_sendrecv = function("MPIX_Sendrecv_enqueue", *_TRANSFER[:-1], *_TRANSFER, c_void_p)

# Freeing is collective, so it is not left to the collector, nor are the arrays still in use.
_open: set[StreamComm] = set()


def create_stream(handle: int) -> c_void_p:
    stream, value = c_void_p(), c_void_p(handle)
    info = MPI.Info.Create()
    try:
        info.Set("type", "cudaStream_t")
        size = ctypes.sizeof(value)
        check(_info_set_hex(MPI._handleof(info), b"value", ctypes.byref(value), size))
        check(_stream_create(MPI._handleof(info), ctypes.byref(stream)))
    finally:
        info.Free()
    return stream


def create_comm(comm: MPI.Intracomm, stream: c_void_p) -> MPI.Intracomm:
    created = MPI.Intracomm()
    check(_comm_create(MPI._handleof(comm), stream, MPI._addressof(created)))
    return created


def _degrees_of(comm: MPI.Intracomm) -> tuple[int, int] | None:
    """By the topology, since the Python class of a communicator need not show it."""
    kinds = {MPI.CART: MPI.Cartcomm, MPI.GRAPH: MPI.Graphcomm, MPI.DIST_GRAPH: MPI.Distgraphcomm}
    kind: Any = kinds.get(comm.topology)
    return kind(comm).degrees if kind is not None else None


class StreamComm(Collectives, Requests):
    """The ranks of a communicator, with calls that return at once and act in stream order.

    A buffer is an array of CuPy, PyTorch or NumPy, or a slice, `(array, datatype)` or
    `(array, count, datatype)`. It is kept alive until the stream has passed the call or, if a graph
    captured that, until Free(). One thread at a time may use the object.
    """

    def __init__(self, comm: MPI.Intracomm, stream: object) -> None:
        """Collective. `stream` is CuPy's or PyTorch's, or a cudaStream_t as an integer."""
        if not isinstance(comm, MPI.Intracomm):
            raise TypeError(f"expected an MPI.Intracomm, not {type(comm).__name__}")
        handle = stream_handle(stream)
        self.stream = stream
        self.rank = comm.rank
        self.size = comm.size
        self._degrees = _degrees_of(comm)
        self._stream = create_stream(handle)
        try:
            self._retention = Retention(handle)
            self._comm = create_comm(comm, self._stream)
        except BaseException:
            _stream_free(ctypes.byref(self._stream))
            raise
        _open.add(self)
        Requests.__init__(self, handle)

    def __enter__(self) -> StreamComm:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After an exception, the stream may be waiting for what will never be sent."""
        if kind is None:
            self.Free()

    @property
    def _handle(self) -> int:
        if self not in _open:
            raise ValueError("the stream communicator has been freed")
        return MPI._handleof(self._comm)

    def _follow(self, *spans: Span) -> None:
        for span in spans:
            if span.stream is not None and span.stream != self._cuda_stream:
                self._retention.follow(span.stream)
            elif span.exporter is not None and not self._retention.is_capturing():
                span.exporter.__dlpack__(stream=self._cuda_stream)

    def _enqueued(self, error: int, *spans: Span) -> None:
        # Even a call that failed may have left work in the stream.
        try:
            self._retention.hold(spans)
        finally:
            check(error)

    def _transfer(self, buf: Any, peer: int, tag: int, written: bool) -> tuple[Span, list[int]]:
        data = NOTHING if peer == MPI.PROC_NULL else message(buf, written=written)
        self._follow(data.span)
        return data.span, [*data.arguments(), c_int(peer, "rank"), c_int(tag, "tag"), self._handle]

    def Send_enqueue(self, buf: Any, dest: int, tag: int = 0) -> None:
        span, arguments = self._transfer(buf, dest, tag, False)
        self._enqueued(_send(*arguments), span)

    def Recv_enqueue(
        self, buf: Any, source: int, tag: int = 0, status: MPI.Status | None = None
    ) -> None:
        """`status` is filled in when the stream gets there."""
        span, arguments = self._transfer(buf, source, tag, True)
        result = status_span(status)
        self._enqueued(_recv(*arguments, result.address), span, result)

    def Sendrecv_enqueue(
        self,
        sendbuf: Any,
        dest: int,
        sendtag: int = 0,
        recvbuf: Any = None,
        source: int = MPI.ANY_SOURCE,
        recvtag: int = 0,
        status: MPI.Status | None = None,
    ) -> None:
        sent, (*send, _) = self._transfer(sendbuf, dest, sendtag, False)
        received, receive = self._transfer(recvbuf, source, recvtag, True)
        result = status_span(status)
        self._enqueued(_sendrecv(*send, *receive, result.address), sent, received, result)

    def _error(self) -> int:
        error = _INT()
        check(_get_error(self._handle, ctypes.byref(error)))
        return error.value

    def check(self) -> None:
        """Raises MPI.Exception if a call that the stream has passed failed. Waits for nothing."""
        check(self._error())

    def synchronize(self) -> None:
        """Waits for the stream, and then does check()."""
        self._retention.synchronize()
        self.check()

    def Free(self) -> None:
        """Collective. Does synchronize() first. No graph with its calls may run afterwards."""
        if self not in _open:
            return
        if self._started:
            raise ValueError(f"{len(self._started)} request(s) have not been waited for")
        self._retention.synchronize()
        error = self._error()
        self._close_requests()
        self._comm.Free()
        _open.remove(self)
        self._retention.close()
        check(_stream_free(ctypes.byref(self._stream)))
        check(error)
