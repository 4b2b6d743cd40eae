"""Where the elements of NumPy's, CuPy's and PyTorch's arrays lie, and of what type they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from mpi4py import MPI

from ._library import sixteen_bit_type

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


class Span(NamedTuple):
    """An array's bytes, which stay allocated for as long as `owner` lives."""

    address: int
    size: int
    dtype: str
    readonly: bool
    owner: object

    def datatype(self) -> MPI.Datatype:
        if self.dtype in ("float16", "bfloat16"):
            return sixteen_bit_type(self.dtype)
        if self.dtype not in _DATATYPES:
            raise TypeError(f"MPI has no datatype for {self.dtype}; view the array as integers")
        return _DATATYPES[self.dtype]


def _require_dense(shape: Sequence[int], strides: Sequence[int], item_size: int) -> None:
    """The axes may lie in any order, as in a transpose or PyTorch's channels_last."""
    covered = item_size
    for stride, length in sorted(zip(strides, shape)):
        if length > 1 and stride != covered and 0 not in shape:
            raise ValueError("the array's elements are not contiguous; pass a contiguous copy")
        covered *= length


def _tensor_span(tensor: Any) -> Span:
    """PyTorch's __cuda_array_interface__ refuses tensors that need a gradient."""
    if tensor.device.type not in ("cpu", "cuda") or str(tensor.layout) != "torch.strided":
        raise TypeError(f"MPI cannot reach a {tensor.layout} tensor on {tensor.device}")
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError("the tensor is a lazy view; call resolve_conj() or resolve_neg() first")
    if not tensor.is_contiguous():
        _require_dense(tensor.shape, tensor.stride(), 1)
    size = tensor.numel() * tensor.element_size()
    dtype = str(tensor.dtype).removeprefix("torch.")
    # The detached tensor holds the memory even if the program assigns to `tensor.data`.
    return Span(tensor.data_ptr(), size, dtype, False, tensor.detach())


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


def span_of(array: object) -> Span:
    if isinstance(array, MPI.memory):
        return Span(array.address, array.nbytes, "uint8", array.readonly, array)
    if hasattr(array, "data_ptr") and hasattr(array, "is_conj"):
        return _tensor_span(array)
    interface = getattr(array, "__cuda_array_interface__", None) or getattr(
        array, "__array_interface__", None
    )
    if interface is None:
        raise TypeError(f"expected an array of NumPy, CuPy or PyTorch, not {type(array).__name__}")
    dtype = _dtype_name(array, interface["typestr"])
    item_size = getattr(array, "itemsize", None) or int(interface["typestr"][2:])
    if interface.get("strides") is not None:
        _require_dense(interface["shape"], interface["strides"], item_size)
    address, readonly = interface["data"]
    size = math.prod(interface["shape"]) * item_size
    # The memory of a NumPy scalar belongs to its interface.
    return Span(address, size, dtype, readonly, (array, interface))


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
    """Describes a contiguous array of NumPy, CuPy or PyTorch to mpi4py, without copying it.

    The array may hold float16 or bfloat16. Work that a stream has yet to do on it must end before
    the MPI call, as for any GPU buffer.
    """
    span = span_of(array)
    exporter: Any = _Exporter(span)
    # mpi4py 3 knows the class only by its older name.
    return Buffer(MPI.memory.frombuffer(exporter, span.readonly), span.datatype())
