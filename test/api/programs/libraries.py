"""The libraries of arrays, behind one interface. Values come and go as NumPy's."""

from __future__ import annotations

import contextlib
import ctypes
import sys
import weakref
from collections.abc import Callable, Iterator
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

    @contextlib.contextmanager
    def working_in(self, stream: int) -> Iterator[None]:
        DeviceArray.stream = stream
        yield
        DeviceArray.stream = None

    def copy(self, target: ctypes.c_void_p, source: ctypes.c_void_p, size: int) -> None:
        self.call("cuMemcpy", target, source, ctypes.c_size_t(size))
        self.call("cuStreamSynchronize", None)

    def stream(self) -> int:
        stream, non_blocking = ctypes.c_void_p(), 1
        self.call("cuStreamCreate", ctypes.byref(stream), non_blocking)
        return stream.value

    def wait(self, stream: int) -> None:
        self.call("cuStreamSynchronize", ctypes.c_void_p(stream))

    def assign(self, stream: int, target: DeviceArray, source: DeviceArray) -> None:
        size = ctypes.c_size_t(source.host.nbytes)
        self.call("cuMemcpyAsync", target.address, source.address, size, ctypes.c_void_p(stream))

    def capture(self, stream: int, work: Callable[[], None]) -> Callable[[], None]:
        handle, graph, runnable = ctypes.c_void_p(stream), ctypes.c_void_p(), ctypes.c_void_p()
        global_mode, no_flags = 0, ctypes.c_uint64(0)
        self.call("cuStreamBeginCapture_v2", handle, global_mode)
        work()
        self.call("cuStreamEndCapture", handle, ctypes.byref(graph))
        self.call("cuGraphInstantiateWithFlags", ctypes.byref(runnable), graph, no_flags)
        return lambda: self.call("cuGraphLaunch", runnable, handle)


class DeviceArray:
    stream: int | None = None  # as in CuPy, all arrays name the current one

    def __init__(self, host: Any) -> None:
        self.host = host
        self.address = ctypes.c_void_p()

    def __getitem__(self, index: Any) -> DeviceArray:
        view = DeviceArray(self.host[index])
        view.address.value = self.address.value + view.host.ctypes.data - self.host.ctypes.data
        return view

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        data = self.address.value, False
        return {**self.host.__array_interface__, "data": data, "stream": self.stream}


class OnlyDLPack:
    """Hides an array's other interfaces."""

    def __init__(self, array: Any) -> None:
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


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

    def working_in(self, stream: Any) -> Any:
        return stream

    def stream(self) -> Any:
        return self.cupy.cuda.Stream(non_blocking=True)

    def wait(self, stream: Any) -> None:
        stream.synchronize()

    def assign(self, stream: Any, target: Any, source: Any) -> None:
        with stream:
            self.cupy.copyto(target, source)

    def capture(self, stream: Any, work: Callable[[], None]) -> Callable[[], None]:
        stream.begin_capture()
        work()
        graph = stream.end_capture()
        return lambda: graph.launch(stream)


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

    def working_in(self, stream: Any) -> Any:
        return self.torch.cuda.stream(stream)

    def stream(self) -> Any:
        return self.torch.cuda.Stream()

    def wait(self, stream: Any) -> None:
        stream.synchronize()

    def assign(self, stream: Any, target: Any, source: Any) -> None:
        with self.torch.cuda.stream(stream):
            target.copy_(source)

    def capture(self, stream: Any, work: Callable[[], None]) -> Callable[[], None]:
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph, stream=stream):
            work()

        def launch() -> None:
            with self.torch.cuda.stream(stream):
                graph.replay()

        return launch


def watch(array: Any) -> Callable[[], bool]:
    """Whether the array's memory is still held. A tensor's outlives the object."""
    reference = weakref.ref(array.untyped_storage() if hasattr(array, "detach") else array)
    return lambda: reference() is not None


def chosen() -> Any:
    name = sys.argv[1]
    if name.startswith("torch-"):
        return Torch(name.removeprefix("torch-"))
    return {"numpy": NumPy, "driver": Driver, "cupy": CuPy}[name]()
