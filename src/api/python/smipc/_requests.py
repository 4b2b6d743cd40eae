"""The requests of a StreamComm. A halo makes dozens in each step, so this code is written flat."""

from __future__ import annotations

import abc
from array import array as Array
from collections.abc import Sequence
from ctypes import byref, c_void_p
from typing import Any

from mpi4py import MPI

from ._arrays import Span, span_of
from ._layouts import has_interface, layouts, readers, remember
from ._library import check, untyped_function
from ._messages import NOTHING, c_int, message, status_span
from ._retention import Retention

_REQUEST_NULL = MPI._handleof(MPI.REQUEST_NULL)
_LEGACY_STREAM = 1  # how the array interface and DLPack write the default stream

_isend = untyped_function("MPIX_Isend_enqueue")
_irecv = untyped_function("MPIX_Irecv_enqueue")
_send_init = untyped_function("MPIX_Send_init_enqueue")
_recv_init = untyped_function("MPIX_Recv_init_enqueue")
_startall = untyped_function("MPIX_Startall_enqueue")
_waitall = untyped_function("MPIX_Waitall_enqueue")
_request_free = untyped_function("MPI_Request_free")


class StreamRequest:
    """Of Isend_enqueue or Irecv_enqueue, for one Wait_enqueue or Waitall_enqueue."""

    __slots__ = ("_handle",)
    _handle: Any


class PersistentStreamRequest(StreamRequest):
    """Of Send_init_enqueue or Recv_init_enqueue. Each start needs one wait."""

    __slots__ = ("_comm", "_ordered")
    _comm: Requests
    _ordered: Any  # the array, if it can name a stream

    def Free(self) -> None:
        """After its last wait has been enqueued. The communicator's Free() also does this."""
        self._comm._free_request(self)


class Requests(abc.ABC):
    _retention: Retention

    def __init__(self, stream: int) -> None:
        self._cuda_stream = stream or _LEGACY_STREAM
        self._pointer: c_void_p | None = c_void_p(self._handle)  # None once it has been freed
        # With what keeps their arrays alive.
        self._started: dict[StreamRequest, object] = {}
        self._persistent: dict[PersistentStreamRequest, Span] = {}
        self._made = c_void_p()
        self._to_made = byref(self._made)

    @property
    @abc.abstractmethod
    def _handle(self) -> int:
        """The MPI_Comm."""

    @abc.abstractmethod
    def _follow(self, *spans: Span) -> None:
        """Makes the stream wait for the work that other streams have yet to do on the arrays."""

    def _create(self, call: Any, buf: Any, peer: int, tag: int) -> Span:
        """Checks everything, and leaves the handle in `_made`."""
        comm = c_void_p(self._handle)
        envelope = c_int(peer, "rank"), c_int(tag, "tag")
        if peer == MPI.PROC_NULL:
            data = NOTHING
        else:
            data = message(buf, written=call in (_irecv, _recv_init))
            remember(buf, data)
        if call in (_isend, _irecv):
            self._follow(data.span)
        address, count, datatype = data.arguments()
        check(call(c_void_p(address), count, c_void_p(datatype), *envelope, comm, self._to_made))
        return data.span

    def _start(self, call: Any, buf: Any, peer: int, tag: int) -> StreamRequest:
        reader, known, comm = readers.get(type(buf)), None, self._pointer
        if reader is not None and type(peer) is type(tag) is int and not (peer | tag) >> 31:
            layout, address, owner, stream, readonly = reader(buf)
            known = None if readonly else layouts.get(layout)
        if known is None or comm is None:
            owner = self._create(call, buf, peer, tag)
        else:
            if stream is not None and stream != self._cuda_stream:
                self._retention.follow(stream)
            offset, count, datatype, _ = known
            if error := call(
                c_void_p(address + offset), count, datatype, peer, tag, comm, self._to_made
            ):
                raise MPI.Exception(error)
        request = StreamRequest()
        request._handle = self._made.value
        self._started[request] = owner
        return request

    def Isend_enqueue(self, buf: Any, dest: int, tag: int = 0) -> StreamRequest:
        return self._start(_isend, buf, dest, tag)

    def Irecv_enqueue(self, buf: Any, source: int, tag: int = 0) -> StreamRequest:
        return self._start(_irecv, buf, source, tag)

    def _init(self, call: Any, buf: Any, peer: int, tag: int) -> PersistentStreamRequest:
        span = self._create(call, buf, peer, tag)
        request = PersistentStreamRequest()
        request._handle, request._comm, request._ordered = self._made.value, self, None
        array = buf[0] if isinstance(buf, (tuple, list)) and buf else buf
        if span.owner is not None and (has_interface(array) or span.exporter is not None):
            request._ordered = array
        self._persistent[request] = span
        return request

    def Send_init_enqueue(self, buf: Any, dest: int, tag: int = 0) -> PersistentStreamRequest:
        return self._init(_send_init, buf, dest, tag)

    def Recv_init_enqueue(self, buf: Any, source: int, tag: int = 0) -> PersistentStreamRequest:
        return self._init(_recv_init, buf, source, tag)

    def Start_enqueue(self, request: PersistentStreamRequest) -> None:
        self.Startall_enqueue([request])

    def Startall_enqueue(self, requests: Sequence[PersistentStreamRequest]) -> None:
        try:
            started: dict[StreamRequest, Span] = {each: self._persistent[each] for each in requests}
        except KeyError:
            raise ValueError("start only the communicator's own persistent requests") from None
        if len(started) != len(requests) or not self._started.keys().isdisjoint(started):
            raise ValueError("a request has been started already; enqueue its wait first")
        streams = set()
        for array in [each._ordered for each in requests if each._ordered is not None]:
            if (reader := readers.get(type(array))) is not None:
                streams.add(reader(array)[3])
            else:
                self._follow(span_of(array))
        for stream in streams:
            if stream is not None and stream != self._cuda_stream:
                self._retention.follow(stream)
        handles = Array("Q", [request._handle for request in requests])
        check(_startall(len(handles), c_void_p(handles.buffer_info()[0])))
        self._started.update(started)

    def _require_started(self, requests: Sequence[StreamRequest]) -> None:
        if len(self._started.keys() & requests) != len(requests):
            raise ValueError("wait for each request once, on the communicator that started it")

    def _wait(self, requests: Sequence[StreamRequest], status: Span | None) -> None:
        handles = Array("Q", [request._handle for request in requests])
        place = status and c_void_p(status.address)
        error = _waitall(len(handles), c_void_p(handles.buffer_info()[0]), place)
        if error == MPI.ERR_REQUEST:  # it was refused, and has left the requests for another
            raise MPI.Exception(error)
        if error != MPI.SUCCESS:
            requests = [
                request
                for request, handle in zip(requests, handles)
                if handle == _REQUEST_NULL or request in self._persistent
            ]
        try:
            self._retention.hold((status, *map(self._started.pop, requests)))
        finally:
            check(error)

    def Wait_enqueue(self, request: StreamRequest, status: MPI.Status | None = None) -> None:
        self._require_started([request])
        self._wait([request], None if status is None else status_span(status))

    def Waitall_enqueue(
        self, requests: Sequence[StreamRequest], statuses: Sequence[MPI.Status] | None = None
    ) -> None:
        """Fastest without `statuses`."""
        self._require_started(requests)
        if statuses is None:
            self._wait(requests, None)
        elif len(statuses) != len(requests):
            raise ValueError(f"{len(statuses)} statuses for {len(requests)} requests")
        else:
            # mpi4py's statuses do not lie in one array. The first wait starts all the requests.
            for request, status in zip(requests, statuses):
                self.Wait_enqueue(request, status)

    def _free_request(self, request: PersistentStreamRequest) -> None:
        if request in self._started:
            raise ValueError("the request has been started; enqueue its wait first")
        if self._persistent.pop(request, None) is not None:
            request._ordered = None
            check(_request_free(byref(c_void_p(request._handle))))

    def _close_requests(self) -> None:
        """After the stream has passed all calls."""
        self._pointer = None
        for request in list(self._persistent):
            self._free_request(request)
