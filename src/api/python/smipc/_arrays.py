"""Where the elements of NumPy's, CuPy's and PyTorch's arrays lie, and of what type they are."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from mpi4py import MPI

from ._dlpack import export
from ._library import sixteen_bit_type
from ._slices import Gaps, gaps_of

_DATATYPES = {
    "bool": MPI.C_BOOL,
    "int8": MPI.INT8_T,
    "int16": MPI.INT16_T,
    "int32": MPI.INT32_T,
    "int64": MPI.INT64_T,
    "uint8": MPI.UINT8_T,
    "uint16": MPI.UINT16_T,
    "uint32": MPI.UINT32_T,
    "uint64": MPI.UINT64_T,
    "float32": MPI.FLOAT,
    "float64": MPI.DOUBLE,
    "float128": MPI.LONG_DOUBLE,
    "complex64": MPI.C_FLOAT_COMPLEX,
    "complex128": MPI.C_DOUBLE_COMPLEX,
    "complex256": MPI.C_LONG_DOUBLE_COMPLEX,
}
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}


def datatype_named(dtype: str) -> MPI.Datatype:
    if dtype in ("float16", "bfloat16"):
        return sixteen_bit_type(dtype)
    if dtype not in _DATATYPES:
        raise TypeError(f"MPI has no datatype for {dtype}; view the array as integers")
    return _DATATYPES[dtype]


class Span(NamedTuple):
    """An array's bytes from first to last, which stay allocated for as long as `owner` lives."""

    address: int
    size: int
    dtype: str
    readonly: bool
    owner: object
    gaps: Gaps | None = None
    stream: int | None = None  # that may still have work to do on the array
    exporter: Any = None  # of a GPU array by DLPack, which orders that work itself

    def datatype(self) -> MPI.Datatype:
        """Of an element or, if there are gaps, of the whole array."""
        if self.gaps is None:
            return datatype_named(self.dtype)
        return _slice_type(self.dtype, self.gaps)

    def require_dense(self, purpose: str) -> None:
        if self.gaps is not None:
            raise ValueError(f"the array's elements are not contiguous, which {purpose} needs")


@functools.lru_cache(maxsize=1024)
def _slice_type(dtype: str, gaps: Gaps) -> MPI.Datatype:
    return gaps.datatype(datatype_named(dtype))


def _span(
    address: int, shape: Sequence[int], strides: Sequence[int] | None, item_size: int, **rest: Any
) -> Span:
    """`address` is that of the element whose indices are all 0, and the strides are in bytes."""
    gaps = gaps_of(shape, strides, item_size) if strides is not None else None
    if gaps is None:
        return Span(address, math.prod(shape) * item_size, **rest)
    return Span(address - gaps.origin, gaps.extent, gaps=gaps, **rest)


def _tensor_span(tensor: Any) -> Span:
    """PyTorch's __cuda_array_interface__ refuses tensors that need a gradient."""
    if tensor.device.type not in ("cpu", "cuda") or str(tensor.layout) != "torch.strided":
        raise TypeError(f"MPI cannot reach a {tensor.layout} tensor on {tensor.device}")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("the tensor is a lazy view; call resolve_conj() or resolve_neg() first")
    size = tensor.element_size()
    strides = None if tensor.is_contiguous() else [size * each for each in tensor.stride()]
    dtype = str(tensor.dtype).removeprefix("torch.")
    # The detached tensor holds the memory even if the program assigns to `tensor.data`.
    rest = {"dtype": dtype, "readonly": False, "owner": tensor.detach()}
    return _span(tensor.data_ptr(), tensor.shape, strides, size, **rest)


def _dlpack_span(array: object) -> Span:
    found = export(array)
    rest = {"dtype": found.dtype, "readonly": found.readonly, "owner": (array, found.capsule)}
    span = _span(found.address, found.shape, found.strides, found.item_size, **rest)
    return span._replace(exporter=array) if found.has_streams else span


def _dtype_name(array: object, typestr: str) -> str:
    order, kind, size = typestr[0], typestr[1], typestr[2:]
    name = str(getattr(array, "dtype", typestr))
    if order == ">":
        raise TypeError("MPI cannot use a big-endian array; convert it with astype()")
    if kind == "O" or getattr(getattr(array, "dtype", None), "hasobject", False):
        raise TypeError("MPI cannot use an array of Python objects")
    if kind in _KINDS and not name.startswith("float8"):
        return f"{_KINDS[kind]}{8 * int(size)}"
    return "bool" if kind == "b" else name


def _refuse_mask(is_masked: bool) -> None:
    if is_masked:
        raise TypeError(
            "MPI would ignore the mask of a masked array; pass its data or a filled copy"
        )


@functools.lru_cache(maxsize=64)
def _is_masked(kind: type) -> bool:
    return any(base.__name__ in ("MaskedArray", "MaskedTensor") for base in kind.__mro__)


def span_of(array: object) -> Span:
    if isinstance(array, MPI.memory):
        return Span(array.address, array.nbytes, "uint8", array.readonly, array)
    kind: Any = type(array)
    _refuse_mask(_is_masked(kind))
    if hasattr(array, "data_ptr") and hasattr(array, "is_conj"):
        return _tensor_span(array)
    interface = getattr(array, "__cuda_array_interface__", None) or getattr(
        array, "__array_interface__", None
    )
    if interface is None and hasattr(array, "__dlpack__"):
        return _dlpack_span(array)
    if interface is None:
        raise TypeError(f"expected an array of NumPy, CuPy or PyTorch, not {kind.__name__}")
    _refuse_mask(interface.get("mask") is not None)
    dtype = _dtype_name(array, interface["typestr"])
    item_size = getattr(array, "itemsize", None) or int(interface["typestr"][2:])
    address, readonly = interface["data"]
    # The memory of a NumPy scalar belongs to its interface.
    rest = {"dtype": dtype, "readonly": readonly, "owner": (array, interface)}
    layout = interface["shape"], interface.get("strides"), item_size
    return _span(address, *layout, stream=interface.get("stream"), **rest)


class _Exporter:
    """mpi4py takes any address through this interface, and holds the object that it came from."""

    def __init__(self, span: Span) -> None:
        self.user_data = span.owner
        self.__cuda_array_interface__ = {
            "version": 2,
            "data": (span.address, span.readonly),
            "shape": (span.size,),
            "typestr": "|u1",
        }


class Buffer(NamedTuple):
    """A buffer specification of mpi4py's. `memory` keeps the array alive."""

    memory: MPI.buffer
    datatype: MPI.Datatype


def buffer(array: object) -> Buffer:
    """Describes an array of NumPy, CuPy or PyTorch, or a slice, to mpi4py, without copying it.

    The array may hold float16 or bfloat16. Work that a stream has yet to do on it must end before
    the MPI call, as for any GPU buffer.
    """
    span = span_of(array)
    exporter: Any = _Exporter(span)
    # mpi4py 3 knows the class only by its older name.
    return Buffer(MPI.memory.frombuffer(exporter, span.readonly), span.datatype())
