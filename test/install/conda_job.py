"""usage: conda_job.py host|device. Two ranks verify a message and a sum in that memory."""

from __future__ import annotations

import array
import ctypes
import sys

import smipc
from mpi4py import MPI

COUNT = 1 << 18
SIZE = ctypes.c_size_t(4 * COUNT)


class Host:
    def __init__(self, value: int) -> None:
        self.values = array.array("i", [value]) * COUNT
        self.message = [self.values, MPI.INT]

    def holds(self, value: int) -> bool:
        return self.values.count(value) == COUNT


class Device(Host):
    def __init__(self, value: int) -> None:
        super().__init__(value)
        self.host = ctypes.c_void_p(self.values.buffer_info()[0])
        self.address = ctypes.c_uint64()
        assert cuda.cuMemAlloc_v2(ctypes.byref(self.address), SIZE) == 0
        assert cuda.cuMemcpyHtoD_v2(self.address, self.host, SIZE) == 0
        assert cuda.cuCtxSynchronize() == 0
        self.message = [MPI.memory.fromaddress(self.address.value, SIZE.value), MPI.INT]

    def holds(self, value: int) -> bool:
        assert cuda.cuMemcpyDtoH_v2(self.host, self.address, SIZE) == 0
        return super().holds(value)


memory = {"host": Host, "device": Device}[sys.argv[1]]
if memory is Device:
    cuda = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0

world = MPI.COMM_WORLD
peer = 1 - world.rank
sent, received = memory(world.rank + 1), memory(0)
world.Sendrecv(sent.message, peer, recvbuf=received.message, source=peer)
assert received.holds(peer + 1)
world.Allreduce(sent.message, received.message)
assert received.holds(3)
assert (smipc.counters()["ipc_messages"] > 0) == (memory is Device), smipc.counters()
sys.stdout.write(f"verified {smipc.__file__}\n")
