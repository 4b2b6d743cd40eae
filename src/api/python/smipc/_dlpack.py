"""Reads the description of an array from its DLPack capsule."""

from __future__ import annotations

import ctypes
from ctypes import c_char_p, c_int32, c_uint8, c_uint64, c_void_p, py_object
from typing import Any, NamedTuple

_HOST_DEVICES = (1, 3)  # plain and pinned memory
_CUDA_DEVICES = (2, 13)  # device and managed memory
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL = 6
_READ_ONLY = 1
_NO_STREAM = -1

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("dimensions", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


class Export(NamedTuple):
    address: int
    shape: list[int]
    strides: list[int] | None  # in bytes
    item_size: int
    dtype: str
    readonly: bool
    has_streams: bool
    capsule: object  # is never marked as used, so its end releases the memory


def _dtype_name(tensor: _Tensor) -> str:
    if tensor.lanes != 1 or (tensor.kind not in _KINDS and tensor.kind != _BOOL):
        return f"DLPack's type {tensor.kind} of {tensor.lanes} x {tensor.bits} bits"
    return "bool" if tensor.kind == _BOOL else f"{_KINDS[tensor.kind]}{tensor.bits}"


def export(array: Any) -> Export:
    """Waits for no stream."""
    device = int(array.__dlpack_device__()[0])
    if device not in (*_HOST_DEVICES, *_CUDA_DEVICES):
        raise TypeError(f"MPI cannot reach an array on DLPack's device type {device}")
    has_streams = device in _CUDA_DEVICES
    stream = _NO_STREAM if has_streams else None
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:  # an exporter from before DLPack 1.0
        capsule = array.__dlpack__(stream=stream)
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        tensor, readonly = _Tensor.from_address(pointer), False
    elif name == b"dltensor_versioned" and _Versioned.from_address(pointer).version[0] == 1:
        versioned = _Versioned.from_address(pointer)
        tensor, readonly = versioned.tensor, bool(versioned.flags & _READ_ONLY)
    else:
        raise TypeError("the array's capsule is not one of DLPack 0 or 1")
    if tensor.bits * tensor.lanes % 8 != 0:
        raise TypeError(f"MPI has no datatype for elements of {tensor.bits} bits")
    size, axes = tensor.bits * tensor.lanes // 8, range(tensor.dimensions)
    shape = [tensor.shape[axis] for axis in axes]
    strides = [size * tensor.strides[axis] for axis in axes] if tensor.strides else None
    address, dtype = tensor.data + tensor.offset, _dtype_name(tensor)
    return Export(address, shape, strides, size, dtype, readonly, has_streams, capsule)
