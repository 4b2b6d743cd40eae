"""Partitioned messages, also from inside kernels."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import c_int as C_INT
from ctypes import c_void_p
from pathlib import Path
from typing import Any

from mpi4py import MPI

from ._library import check, function
from ._messages import NOTHING, c_int, message
from ._streams import StreamComm


class _Prequest(ctypes.Structure):
    """An MPIX_Prequest, whose fields only the library and the kernels read."""

    _fields_ = (("words", ctypes.c_uint64 * 12),)


_INIT = (c_void_p, C_INT, ctypes.c_int64, c_void_p, C_INT, C_INT, c_void_p, c_void_p, c_void_p)
_INFO_NULL = MPI._handleof(MPI.INFO_NULL)
_REQUEST_NULL = MPI._handleof(MPI.REQUEST_NULL)

_send_init = function("MPI_Psend_init", *_INIT)
_receive_init = function("MPI_Precv_init", *_INIT)
_ready_range = function("MPI_Pready_range", C_INT, C_INT, c_void_p)
_arrived = function("MPI_Parrived", c_void_p, C_INT, c_void_p)
_start = function("MPI_Start", c_void_p)
_wait = function("MPI_Wait", c_void_p, c_void_p)
_free = function("MPI_Request_free", c_void_p)
_start_enqueue = function("MPIX_Startall_enqueue", C_INT, c_void_p)
_wait_enqueue = function("MPIX_Waitall_enqueue", C_INT, c_void_p, c_void_p)
_prequest_create = function("MPIX_Prequest_create", c_void_p, c_void_p, c_void_p)
_get_error = function("MPIX_Prequest_get_error", _Prequest, c_void_p)

# The peer may write to an array for as long as its request exists.
_open: set[PartitionedRequest] = set()


def include_dir() -> str:
    """The folder of smipc_device.h, for a compiler's option -I."""
    for folder in Path(__file__).resolve().parents:
        if (folder / "include/smipc_device.h").is_file():
            return str(folder / "include")
    raise FileNotFoundError("smipc_device.h is missing. Move an installed tree only as a whole.")


class PartitionedRequest:
    """Of Psend_init or Precv_init. It keeps its array alive until Free()."""

    def __init__(self, handle: c_void_p, array: object) -> None:
        self._own_handle = handle
        self._array = array
        self._prequest: _Prequest | None = None
        _open.add(self)

    @property
    def _handle(self) -> c_void_p:
        if self._own_handle.value == _REQUEST_NULL:
            raise ValueError("the request has been freed")
        return self._own_handle

    def Start(self) -> None:
        check(_start(ctypes.byref(self._handle)))

    def Wait(self) -> None:
        check(_wait(ctypes.byref(self._handle), None))

    def Pready(self, partition: int) -> None:
        self.Pready_range(partition, partition)

    def Pready_range(self, low: int, high: int) -> None:
        """Both bounds are included."""
        check(_ready_range(c_int(low, "partition"), c_int(high, "partition"), self._handle))

    def Pready_list(self, partitions: Sequence[int]) -> None:
        for partition in partitions:
            self.Pready(partition)

    def Parrived(self, partition: int) -> bool:
        flag = C_INT()
        check(_arrived(self._handle, c_int(partition, "partition"), ctypes.byref(flag)))
        return bool(flag.value)

    @staticmethod
    def Startall_enqueue(requests: Sequence[PartitionedRequest]) -> None:
        """For requests of a StreamComm, as is the next."""
        check(_start_enqueue(len(requests), _array_of(requests)))

    @staticmethod
    def Waitall_enqueue(requests: Sequence[PartitionedRequest]) -> None:
        check(_wait_enqueue(len(requests), _array_of(requests), None))

    def prequest(self) -> Any:
        """The argument for a kernel's MPIX_Prequest. The first call waits for the other end."""
        import numpy as np

        handle = self._handle
        if self._prequest is None:
            created = _Prequest()
            check(_prequest_create(handle, _INFO_NULL, ctypes.byref(created)))
            self._prequest = created
        # CuPy passes an array of one structure by value.
        fields = [(f"word{i}", np.uint64) for i in range(len(self._prequest.words))]
        return np.array([tuple(self._prequest.words)], dtype=fields)

    def check(self) -> None:
        """Raises MPI.Exception if a kernel's call has failed. Waits for nothing."""
        error = C_INT()
        if self._handle and self._prequest is not None:
            check(_get_error(self._prequest, ctypes.byref(error)))
        check(error.value)

    def Free(self) -> None:
        """If kernels have used the request, this waits for the GPU."""
        if self._own_handle.value != _REQUEST_NULL:
            check(_free(ctypes.byref(self._own_handle)))
        self._array = None
        _open.discard(self)


def _array_of(requests: Sequence[PartitionedRequest]) -> ctypes.Array[c_void_p]:
    return (c_void_p * len(requests))(*(request._handle for request in requests))


def _init(
    call: Any, comm: MPI.Comm | StreamComm, buf: Any, partitions: int, peer: int, tag: int
) -> PartitionedRequest:
    if c_int(partitions, "number of partitions") < 1:
        raise ValueError(f"{partitions} partitions are too few")
    is_written = call is _receive_init
    data = NOTHING if peer == MPI.PROC_NULL else message(buf, written=is_written, blocks=partitions)
    address, count, datatype = data.arguments()
    envelope = (c_int(peer, "rank"), c_int(tag, "tag"))
    on = comm._handle if isinstance(comm, StreamComm) else MPI._handleof(comm)
    handle = c_void_p()
    check(
        call(address, partitions, count, datatype, *envelope, on, _INFO_NULL, ctypes.byref(handle))
    )
    return PartitionedRequest(handle, data.span)


def Psend_init(
    comm: MPI.Comm | StreamComm, buf: Any, partitions: int, dest: int, tag: int = 0
) -> PartitionedRequest:
    """`buf` is an array, `(array, datatype)` or `(array, count, datatype)`, with a partition's
    count."""
    return _init(_send_init, comm, buf, partitions, dest, tag)


def Precv_init(
    comm: MPI.Comm | StreamComm, buf: Any, partitions: int, source: int, tag: int = 0
) -> PartitionedRequest:
    return _init(_receive_init, comm, buf, partitions, source, tag)
