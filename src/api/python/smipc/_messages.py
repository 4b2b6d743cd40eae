"""The arguments of the enqueued calls, checked and in C's terms."""

from __future__ import annotations

import ctypes
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from mpi4py import MPI

from ._arrays import Span, span_of


class Message(NamedTuple):
    span: Span
    elements: int  # of each block
    datatype: MPI.Datatype

    def arguments(self) -> tuple[int, int, int]:
        return self.span.address, self.elements, MPI._handleof(self.datatype)

    def block_size(self) -> int:
        return self.elements * self.datatype.size


NOTHING = Message(Span(0, 0, "uint8", False, None), 0, MPI.BYTE)
IN_PLACE = Message(NOTHING.span._replace(address=int(MPI.IN_PLACE)), 0, MPI.BYTE)


def c_int(value: int, name: str) -> int:
    """ctypes would drop the upper bits."""
    number = operator.index(value)
    if ctypes.c_int(number).value != number:
        raise OverflowError(f"the {name} {number} does not fit in a C int")
    return number


def _whole_count(span: Span, datatype: MPI.Datatype, blocks: int) -> int:
    unit = datatype.extent * blocks
    if unit <= 0 or span.size % unit != 0:
        raise ValueError(
            f"{span.size} bytes are not {blocks} block(s) of elements of {datatype.extent} bytes"
        )
    return span.size // unit


def require_elements(data: Message, elements: int) -> None:
    if data.elements < elements:
        raise ValueError(f"a buffer of {data.elements} elements is too short for {elements}")


def _require_room(span: Span, datatype: MPI.Datatype, elements: int, offset: int = 0) -> None:
    start, length = datatype.Get_true_extent()
    start += offset
    last = (elements - 1) * datatype.extent
    is_inside = start + min(last, 0) >= 0 and start + length + max(last, 0) <= span.size
    if elements != 0 and datatype.size != 0 and not is_inside:
        raise ValueError(f"{elements} elements of the datatype do not fit in {span.size} bytes")


def _unpack(given: Any, written: bool) -> tuple[Span, list[Any]]:
    array, *details = given if isinstance(given, (tuple, list)) and given else (given,)
    span = span_of(array)
    if written and span.readonly:
        raise BufferError("the array is not writable")
    return span, details


def message(given: Any, *, written: bool, blocks: int = 1) -> Message:
    """From an array, (array, datatype) or (array, count, datatype). The count is of one block."""
    span, details = _unpack(given, written)
    if details or blocks != 1:
        span.require_dense("a buffer with a datatype, or of several blocks,")
    datatype = details.pop() if details else span.datatype()
    if not isinstance(datatype, MPI.Datatype) or len(details) > 1:
        raise TypeError("expected an array, (array, datatype) or (array, count, datatype)")
    count = c_int(details[0] if details else _whole_count(span, datatype, blocks), "count")
    if count < 0:
        raise ValueError(f"the count {count} is negative")
    if details or not datatype.is_predefined:
        _require_room(span, datatype, count * blocks)
    return Message(span, count, datatype)


class Blocks(NamedTuple):
    """A buffer of a collective, with the arguments that describe it to C."""

    span: Span
    arguments: tuple[Any, ...]


def even_blocks(given: Any, *, written: bool, blocks: int) -> Blocks:
    data = message(given, written=written, blocks=blocks) if blocks != 0 else NOTHING
    return Blocks(data.span, data.arguments())


def int_array(values: Sequence[int], name: str, length: int) -> ctypes.Array[ctypes.c_int]:
    if len(values) != length:
        raise ValueError(f"{len(values)} {name}s for {length} blocks")
    return (ctypes.c_int * length)(*(c_int(value, name) for value in values))


def count_array(values: Sequence[int], length: int) -> ctypes.Array[ctypes.c_int]:
    counts = int_array(values, "count", length)
    if min(counts, default=0) < 0:
        raise ValueError(f"the count {min(counts)} is negative")
    return counts


def _counts_and_displacements(details: list[Any]) -> list[Any]:
    """mpi4py also takes the two as a pair."""
    first = details[0] if len(details) == 1 else None
    is_pair = isinstance(first, (tuple, list)) and len(first) == 2 and hasattr(first[0], "__len__")
    return list(details[0]) if is_pair else details


def varying_blocks(given: Any, *, written: bool, blocks: int) -> Blocks:
    """From (array, counts[, displacements][, datatype]). By default the blocks lie in a row."""
    span, details = _unpack(given, written)
    span.require_dense("a buffer with counts")
    has_datatype = bool(details) and isinstance(details[-1], MPI.Datatype)
    datatype = details.pop() if has_datatype else span.datatype()
    details = _counts_and_displacements(details)
    if len(details) not in (1, 2) or not hasattr(details[0], "__len__"):
        raise TypeError("expected (array, counts[, displacements][, datatype])")
    counts = count_array(details[0], blocks)
    places = details[1] if len(details) == 2 else None
    if places is None:
        places = [0, *itertools.accumulate(counts)][:-1]
    displacements = int_array(places, "displacement", blocks)
    for count, displacement in zip(counts, displacements):
        _require_room(span, datatype, count, displacement * datatype.extent)
    return Blocks(span, (span.address, counts, displacements, MPI._handleof(datatype)))


def typed_blocks(given: Any, *, written: bool, blocks: int, is_wide: bool = False) -> Blocks:
    """From (array, counts, displacements, datatypes). `is_wide` makes MPI_Aint of the bytes."""
    span, details = _unpack(given, written)
    span.require_dense("a buffer with counts")
    datatypes = details.pop() if details else None
    details = _counts_and_displacements(details)
    if (
        len(details) != 2
        or not isinstance(datatypes, (tuple, list))
        or not all(isinstance(each, MPI.Datatype) for each in datatypes)
    ):
        raise TypeError("expected (array, counts, displacements, datatypes)")
    counts = count_array(details[0], blocks)
    places = [operator.index(place) for place in details[1]]
    if len(places) != blocks or len(datatypes) != blocks:
        raise ValueError(f"expected a displacement and a datatype for each of {blocks} blocks")
    for count, place, datatype in zip(counts, places, datatypes):
        if count != 0:
            _require_room(span, datatype, count, place)
    displacements = (
        (ctypes.c_ssize_t * blocks)(*places)
        if is_wide
        else int_array(places, "displacement", blocks)
    )
    handles = (ctypes.c_void_p * blocks)(*map(MPI._handleof, datatypes))
    return Blocks(span, (span.address, counts, displacements, handles))


def status_span(status: MPI.Status | None) -> Span:
    """The stream writes a status when it gets there. Open MPI ignores one at address 0."""
    if status is None:
        return NOTHING.span
    if not isinstance(status, MPI.Status):
        raise TypeError(f"expected an MPI.Status, not {type(status).__name__}")
    return Span(MPI._addressof(status), 0, "uint8", False, status)


def stream_handle(stream: Any) -> int:
    """The cudaStream_t of a stream of PyTorch's, of CuPy's, or with the protocol of cuda.core."""
    if hasattr(stream, "cuda_stream"):
        return int(stream.cuda_stream)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if hasattr(stream, "ptr") and hasattr(stream, "wait_event"):
        return int(stream.ptr)
    if isinstance(stream, int) and stream >= 0:
        return stream
    raise TypeError(f"expected a stream of CuPy or PyTorch, not {type(stream).__name__}")
