"""The collectives of a StreamComm."""

from __future__ import annotations

import abc
import ctypes
import functools
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from typing import Any

from mpi4py import MPI

from ._arrays import Span
from ._library import function
from ._messages import (
    IN_PLACE,
    NOTHING,
    Blocks,
    Message,
    c_int,
    count_array,
    even_blocks,
    message,
    require_elements,
    typed_blocks,
    varying_blocks,
)

_INT = ctypes.c_int
_EVEN = (c_void_p, _INT, c_void_p)
_LISTED = (c_void_p,) * 4
_PARAMETERS = {
    "Barrier": (),
    "Bcast": (*_EVEN, _INT),
    "Gather": (*_EVEN, *_EVEN, _INT),
    "Gatherv": (*_EVEN, *_LISTED, _INT),
    "Scatter": (*_EVEN, *_EVEN, _INT),
    "Scatterv": (*_LISTED, *_EVEN, _INT),
    "Allgather": (*_EVEN, *_EVEN),
    "Allgatherv": (*_EVEN, *_LISTED),
    "Alltoall": (*_EVEN, *_EVEN),
    "Alltoallv": (*_LISTED, *_LISTED),
    "Alltoallw": (*_LISTED, *_LISTED),
    "Neighbor_allgather": (*_EVEN, *_EVEN),
    "Neighbor_allgatherv": (*_EVEN, *_LISTED),
    "Neighbor_alltoall": (*_EVEN, *_EVEN),
    "Neighbor_alltoallv": (*_LISTED, *_LISTED),
    "Neighbor_alltoallw": (*_LISTED, *_LISTED),
    "Reduce": (c_void_p, *_EVEN, c_void_p, _INT),
    "Allreduce": (c_void_p, *_EVEN, c_void_p),
    "Reduce_scatter_block": (c_void_p, *_EVEN, c_void_p),
    "Reduce_scatter": (c_void_p,) * 5,
}
_CALLS = {
    name: function(f"MPIX_{name}_enqueue", *parameters, c_void_p)
    for name, parameters in _PARAMETERS.items()
}

_Form = Callable[..., Blocks]


def _unread(form: _Form, placeholder: Message) -> Blocks:
    """For a buffer of which C looks at the address at most."""
    listed = (placeholder.span.address, None, None, None)
    return Blocks(placeholder.span, placeholder.arguments() if form is even_blocks else listed)


def _blocks(form: _Form, given: Any, written: bool, blocks: int) -> Blocks:
    if given is MPI.IN_PLACE:
        return _unread(form, IN_PLACE)
    return form(given, written=written, blocks=blocks)


def _op_handle(op: MPI.Op) -> int:
    if not isinstance(op, MPI.Op):
        raise TypeError(f"expected an MPI.Op, not {type(op).__name__}")
    return MPI._handleof(op)


def _pair(sendbuf: Any, sent: int, recvbuf: Any, received: int) -> tuple[Message, Message]:
    """The buffers of a collective, each with its number of blocks."""
    receive = message(recvbuf, written=True, blocks=received)
    if sendbuf is MPI.IN_PLACE:
        return IN_PLACE, receive
    send = message(sendbuf, written=False, blocks=sent)
    if send.block_size() != receive.block_size():
        raise ValueError(f"blocks of {send.block_size()} bytes go into {receive.block_size()}")
    return send, receive


def _require_one_datatype(send: Message, receive: Message) -> None:
    send.span.require_dense("a reduction")
    receive.span.require_dense("a reduction")
    if send is not IN_PLACE and send.datatype != receive.datatype:
        raise ValueError("the two buffers differ in their datatype")


class Collectives(abc.ABC):
    """A buffer may be MPI.IN_PLACE where MPI allows it. One that only the root uses may be None
    on the other ranks."""

    rank: int
    size: int
    _degrees: tuple[int, int] | None  # in and out, if there is a topology

    @property
    @abc.abstractmethod
    def _handle(self) -> int:
        """The MPI_Comm."""

    @abc.abstractmethod
    def _follow(self, *spans: Span) -> None:
        """Makes the stream wait for the work that other streams have yet to do on the arrays."""

    @abc.abstractmethod
    def _enqueued(self, error: int, *spans: Span) -> None:
        """Keeps the arrays of a call alive, and raises its error."""

    def _move(self, name: str, send: Blocks, receive: Blocks, *root: int) -> None:
        self._follow(send.span, receive.span)
        error = _CALLS[name](*send.arguments, *receive.arguments, *root, self._handle)
        self._enqueued(error, send.span, receive.span)

    def Barrier_enqueue(self) -> None:
        self._enqueued(_CALLS["Barrier"](self._handle))

    def Bcast_enqueue(self, buf: Any, root: int = 0) -> None:
        data = message(buf, written=root != self.rank)
        self._follow(data.span)
        error = _CALLS["Bcast"](*data.arguments(), c_int(root, "root"), self._handle)
        self._enqueued(error, data.span)

    def _at_root(self, form: _Form, given: Any, written: bool, root: int) -> Blocks:
        if root != self.rank:
            return _unread(form, NOTHING)
        return _blocks(form, given, written, self.size)

    def _gather(self, name: str, form: _Form, sendbuf: Any, recvbuf: Any, root: int) -> None:
        send = _blocks(even_blocks, sendbuf, False, 1)
        self._move(name, send, self._at_root(form, recvbuf, True, root), c_int(root, "root"))

    def _scatter(self, name: str, form: _Form, sendbuf: Any, recvbuf: Any, root: int) -> None:
        receive = _blocks(even_blocks, recvbuf, True, 1)
        self._move(name, self._at_root(form, sendbuf, False, root), receive, c_int(root, "root"))

    def Gather_enqueue(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        self._gather("Gather", even_blocks, sendbuf, recvbuf, root)

    def Gatherv_enqueue(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        self._gather("Gatherv", varying_blocks, sendbuf, recvbuf, root)

    def Scatter_enqueue(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        self._scatter("Scatter", even_blocks, sendbuf, recvbuf, root)

    def Scatterv_enqueue(self, sendbuf: Any, recvbuf: Any, root: int = 0) -> None:
        self._scatter("Scatterv", varying_blocks, sendbuf, recvbuf, root)

    def _move_evenly(self, name: str, sendbuf: Any, sent: int, recvbuf: Any) -> None:
        pair = _pair(sendbuf, sent, recvbuf, self.size)
        send, receive = (Blocks(each.span, each.arguments()) for each in pair)
        self._move(name, send, receive)

    def Allgather_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        self._move_evenly("Allgather", sendbuf, 1, recvbuf)

    def Alltoall_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        self._move_evenly("Alltoall", sendbuf, self.size, recvbuf)

    def Allgatherv_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        send = _blocks(even_blocks, sendbuf, False, 1)
        self._move("Allgatherv", send, _blocks(varying_blocks, recvbuf, True, self.size))

    def _to_all(self, name: str, form: _Form, sendbuf: Any, recvbuf: Any) -> None:
        send = _blocks(form, sendbuf, False, self.size)
        self._move(name, send, _blocks(form, recvbuf, True, self.size))

    def Alltoallv_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        self._to_all("Alltoallv", varying_blocks, sendbuf, recvbuf)

    def Alltoallw_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        self._to_all("Alltoallw", typed_blocks, sendbuf, recvbuf)

    def _to_neighbours(
        self, name: str, form: _Form, sendbuf: Any, recvbuf: Any, *, is_gather: bool = False
    ) -> None:
        if self._degrees is None:
            raise ValueError(
                "the communicator has no topology; make the StreamComm from one that has"
            )
        sources, targets = self._degrees
        if is_gather:
            send = _blocks(even_blocks, sendbuf, False, min(targets, 1))
        else:
            send = _blocks(form, sendbuf, False, targets)
        self._move(name, send, _blocks(form, recvbuf, True, sources))

    def Neighbor_allgather_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        self._to_neighbours("Neighbor_allgather", even_blocks, sendbuf, recvbuf, is_gather=True)

    def Neighbor_allgatherv_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        self._to_neighbours("Neighbor_allgatherv", varying_blocks, sendbuf, recvbuf, is_gather=True)

    def Neighbor_alltoall_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        self._to_neighbours("Neighbor_alltoall", even_blocks, sendbuf, recvbuf)

    def Neighbor_alltoallv_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        self._to_neighbours("Neighbor_alltoallv", varying_blocks, sendbuf, recvbuf)

    def Neighbor_alltoallw_enqueue(self, sendbuf: Any, recvbuf: Any) -> None:
        form = functools.partial(typed_blocks, is_wide=True)
        self._to_neighbours("Neighbor_alltoallw", form, sendbuf, recvbuf)

    def _reduce(
        self, name: str, send: Message, receive: Message, count: Any, op: MPI.Op, *root: int
    ) -> None:
        datatype = MPI._handleof((send if receive is NOTHING else receive).datatype)
        addresses = send.span.address, receive.span.address
        self._follow(send.span, receive.span)
        error = _CALLS[name](*addresses, count, datatype, _op_handle(op), *root, self._handle)
        self._enqueued(error, send.span, receive.span)

    def Allreduce_enqueue(self, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM) -> None:
        send, receive = _pair(sendbuf, 1, recvbuf, 1)
        _require_one_datatype(send, receive)
        self._reduce("Allreduce", send, receive, receive.elements, op)

    def Reduce_enqueue(
        self, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM, root: int = 0
    ) -> None:
        if root == self.rank:
            send, receive = _pair(sendbuf, 1, recvbuf, 1)
            _require_one_datatype(send, receive)
        else:
            send, receive = message(sendbuf, written=False), NOTHING
            send.span.require_dense("a reduction")
        count = (receive if root == self.rank else send).elements
        self._reduce("Reduce", send, receive, count, op, c_int(root, "root"))

    def Reduce_scatter_block_enqueue(
        self, sendbuf: Any, recvbuf: Any, op: MPI.Op = MPI.SUM
    ) -> None:
        """In place, `recvbuf` holds all the blocks, and the result replaces the first."""
        send, receive = _pair(
            sendbuf, self.size, recvbuf, self.size if sendbuf is MPI.IN_PLACE else 1
        )
        _require_one_datatype(send, receive)
        self._reduce("Reduce_scatter_block", send, receive, receive.elements, op)

    def Reduce_scatter_enqueue(
        self, sendbuf: Any, recvbuf: Any, recvcounts: Sequence[int], op: MPI.Op = MPI.SUM
    ) -> None:
        counts = count_array(recvcounts, self.size)
        receive = message(recvbuf, written=True)
        send = IN_PLACE if sendbuf is MPI.IN_PLACE else message(sendbuf, written=False)
        _require_one_datatype(send, receive)
        require_elements(receive if send is IN_PLACE else send, sum(counts))
        require_elements(receive, counts[self.rank])
        self._reduce("Reduce_scatter", send, receive, counts, op)
