"""The arguments of the enqueued calls, checked and in C's terms."""

from __future__ import annotations

import ctypes
import operator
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


def _require_room(span: Span, datatype: MPI.Datatype, elements: int) -> None:
    start, length = datatype.Get_true_extent()
    last = (elements - 1) * datatype.extent
    is_inside = start + min(last, 0) >= 0 and start + length + max(last, 0) <= span.size
    if elements != 0 and datatype.size != 0 and not is_inside:
        raise ValueError(f"{elements} elements of the datatype do not fit in {span.size} bytes")


def message(given: Any, *, written: bool, blocks: int = 1) -> Message:
    """From an array, (array, datatype) or (array, count, datatype). The count is of one block."""
    array, *details = given if isinstance(given, (tuple, list)) and given else (given,)
    span = span_of(array)
    if written and span.readonly:
        raise BufferError("the array is not writable")
    datatype = details.pop() if details else span.datatype()
    if not isinstance(datatype, MPI.Datatype) or len(details) > 1:
        raise TypeError("expected an array, (array, datatype) or (array, count, datatype)")
    count = c_int(details[0] if details else _whole_count(span, datatype, blocks), "count")
    if count < 0:
        raise ValueError(f"the count {count} is negative")
    if details or not datatype.is_predefined:
        _require_room(span, datatype, count * blocks)
    return Message(span, count, datatype)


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
