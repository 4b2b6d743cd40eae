"""The libraries of arrays, behind one interface. Values come and go as NumPy's."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from common import need, np


class NumPy:
    has_bfloat16 = False

    def array(self, values: Any, dtype: str) -> Any:
        return np.array(values, dtype)

    def values(self, array: Any) -> Any:
        return array


class Driver:
    """Bare device memory behind __cuda_array_interface__, which the fake driver can give."""

    has_bfloat16 = False

    def __init__(self) -> None:
        self.cuda = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name: str, *arguments: object) -> None:
        result = self.cuda[name](*arguments)
        assert result == 0, f"{name} returned {result}"

    def array(self, values: Any, dtype: str) -> DeviceArray:
        array = DeviceArray(np.array(values, dtype))
        self.call(
            "cuMemAlloc_v2", ctypes.byref(array.address), ctypes.c_size_t(array.host.nbytes + 1)
        )
        self.copy(array.address, array.host.ctypes.data_as(ctypes.c_void_p), array.host.nbytes)
        return array

    def values(self, array: DeviceArray) -> Any:
        self.copy(array.host.ctypes.data_as(ctypes.c_void_p), array.address, array.host.nbytes)
        return array.host.copy()

    def copy(self, target: ctypes.c_void_p, source: ctypes.c_void_p, size: int) -> None:
        self.call("cuMemcpy", target, source, ctypes.c_size_t(size))
        self.call("cuStreamSynchronize", None)


class DeviceArray:
    def __init__(self, host: Any) -> None:
        self.host = host
        self.address = ctypes.c_void_p()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self.host.__array_interface__, "data": (self.address.value, False)}


class CuPy:
    has_bfloat16 = False

    def __init__(self) -> None:
        self.cupy = need("cupy")

    def array(self, values: Any, dtype: str) -> Any:
        array = self.cupy.array(np.array(values, dtype))
        self.cupy.cuda.get_current_stream().synchronize()
        return array

    def values(self, array: Any) -> Any:
        return array.get()


class Torch:
    has_bfloat16 = True

    def __init__(self, device: str) -> None:
        self.torch = need("torch")
        self.device = device

    def array(self, values: Any, dtype: str) -> Any:
        host = self.torch.from_numpy(np.array(values, "float32" if dtype == "bfloat16" else dtype))
        tensor = host.to(getattr(self.torch, dtype)).to(self.device)
        if self.device == "cuda":
            self.torch.cuda.current_stream().synchronize()
        return tensor

    def values(self, tensor: Any) -> Any:
        host = tensor.detach().cpu()
        return (host.float() if host.dtype == self.torch.bfloat16 else host).numpy()


def chosen() -> Any:
    name = sys.argv[1]
    if name.startswith("torch-"):
        return Torch(name.removeprefix("torch-"))
    return {"numpy": NumPy, "driver": Driver, "cupy": CuPy}[name]()
