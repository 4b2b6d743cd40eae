"""The calls through mpi4py. The argument is the folder of the Python programs of test/api."""

from __future__ import annotations

import ctypes
import importlib
import sys
from typing import Any

sys.path.append(sys.argv[1])
common = importlib.import_module("common")
MPI, WORLD, np = common.MPI, common.WORLD, common.np
GPU = importlib.import_module("libraries").Driver()
COUNT = 1000


def ramp(start: int) -> Any:
    return GPU.array(np.arange(start, start + COUNT), "int32")


def expect(array: Any, start: int) -> None:
    assert np.array_equal(GPU.values(array), np.arange(start, start + COUNT))


def query() -> None:
    """The handle of mpi4py's module finds the function in libmpi."""
    assert ctypes.CDLL(MPI.__file__).MPIX_Query_cuda_support() == 1


def replace() -> None:
    data, source = ramp(WORLD.rank), (WORLD.rank - 1) % WORLD.size
    WORLD.Sendrecv_replace(data, (WORLD.rank + 1) % WORLD.size, source=source)
    expect(data, source)


def pack() -> None:
    packed, native, external = ramp(0), ramp(0), ramp(0)
    MPI.INT.Pack(ramp(1), packed, 0, WORLD)
    MPI.INT.Unpack(packed, 0, native, WORLD)
    expect(native, 1)
    MPI.INT.Pack_external("external32", ramp(2), packed, 0)
    assert GPU.values(packed).view(">i4")[0] == 2
    MPI.INT.Unpack_external("external32", packed, 0, external)
    expect(external, 2)


def file() -> None:
    data, offset = ramp(0), WORLD.rank * COUNT * 4
    opened = MPI.File.Open(WORLD, "python.data", MPI.MODE_CREATE | MPI.MODE_RDWR)
    opened.Write_at_all(offset, ramp(3 + WORLD.rank))
    opened.Iread_at(offset, data).Wait()
    opened.Close()
    expect(data, 3 + WORLD.rank)


def buffered_send() -> None:
    attached, data = GPU.array(np.zeros(2 * COUNT), "int32"), ramp(0)
    MPI.Attach_buffer(MPI.memory.fromaddress(attached.address.value, 8 * COUNT))
    MPI.COMM_SELF.Bsend(ramp(4), 0)
    MPI.COMM_SELF.Recv(data, 0)
    MPI.Detach_buffer()
    expect(data, 4)


common.run(query, replace, pack, file, buffered_send)
