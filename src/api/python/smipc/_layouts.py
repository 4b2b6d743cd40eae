"""The quick way from an array to a request's arguments.

A program sends arrays of a few layouts again and again, though often through new views. So a reader
takes only what can differ from an array, and the checked description of its layout is remembered.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from ctypes import c_void_p
from typing import Any, Optional

from mpi4py import MPI

from ._messages import Message

# The layout, the address, an owner of the memory, the array's stream, and whether it is read-only.
Reading = tuple[Hashable, int, object, Optional[int], bool]
Reader = Callable[[Any], Reading]

_MOST_LAYOUTS = 4096

readers: dict[type, Reader | None] = {}
# The distance to the lowest address, the count, the datatype's handle, and the datatype.
layouts: dict[Hashable, tuple[int, int, c_void_p, MPI.Datatype]] = {}


def has_interface(array: object) -> bool:
    """A tensor's does not count: it names no stream, and raises if the tensor needs a gradient."""
    return not hasattr(array, "data_ptr") and hasattr(array, "__cuda_array_interface__")


def _read_tensor(tensor: Any) -> Reading:
    if not tensor.is_cuda or tensor.is_conj() or tensor.is_neg():
        return None, 0, None, None, False
    try:
        layout = tensor.dtype, tensor.shape, tensor.stride()
        return layout, tensor.data_ptr(), tensor.untyped_storage(), None, False
    except RuntimeError:  # it is sparse, for which the full check has a message
        return None, 0, None, None, False


def _read_interface(array: Any) -> Reading:
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None or interface.get("mask") is not None:
        return None, 0, None, None, False
    address, readonly = interface["data"]
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    layout = interface["typestr"], shape, strides and tuple(strides)
    # Only `dtype` tells apart the types that the interface calls opaque.
    is_plain = layout[0][1] != "V"
    return layout if is_plain else None, address, array, interface.get("stream"), readonly


def _cupy_reader(array: Any) -> Reader:
    """Its interface, which takes microseconds to build, names the current stream if any."""
    current_stream = sys.modules["cupy"].cuda.get_current_stream
    names_stream = array.__cuda_array_interface__.get("stream") is not None

    def read(array: Any) -> Reading:
        stream = (current_stream().ptr or 1) if names_stream else None
        return (array.dtype, array.shape, array.strides), array.data.ptr, array, stream, False

    return read


def _choose_reader(array: Any) -> Reader | None:
    kind = type(array)
    if kind is getattr(sys.modules.get("torch"), "Tensor", None):
        return _read_tensor
    if kind is getattr(sys.modules.get("cupy"), "ndarray", None):
        return _cupy_reader(array)
    return _read_interface if has_interface(array) else None


def remember(array: Any, checked: Message) -> None:
    kind = type(array)
    if kind not in readers:
        readers[kind] = _choose_reader(array)
    reader = readers[kind]
    if reader is None or checked.span.size == 0:
        return
    layout, address, *_ = reader(array)
    if layout is not None:
        if len(layouts) >= _MOST_LAYOUTS:
            layouts.clear()
        handle = c_void_p(MPI._handleof(checked.datatype))
        layouts[layout] = checked.span.address - address, checked.elements, handle, checked.datatype
