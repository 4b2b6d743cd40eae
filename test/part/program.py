"""Partitioned messages through the Python module: `program.py numpy` or `program.py cupy`."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "api/programs"))
from common import MPI, WORLD, np

smipc = importlib.import_module("smipc")  # after those, whose absence is a skip
NEXT = (WORLD.rank + 1) % WORLD.size
PREVIOUS = (WORLD.rank - 1) % WORLD.size
SOURCE = r"""
#include <smipc_device.h>

extern "C" __global__ void shift(double *out, const double *in, int rounds, MPIX_Prequest send,
                                 MPIX_Prequest receive)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int round = 0; round < rounds; round++) {
        MPIX_Pstart_block(blockIdx.x, receive);
        MPIX_Pready_warp(i / 32, send);
        MPIX_Pwait_block(blockIdx.x, receive);
        out[i] = in[i] + 1;
    }
}
"""


def on_host() -> None:
    out, received = np.zeros(12), np.zeros(12)
    send = smipc.Psend_init(WORLD, out, 4, NEXT, tag=3)
    receive = smipc.Precv_init(WORLD, received, 3, PREVIOUS, tag=3)
    for step in range(2):
        out[:] = np.arange(12) + WORLD.rank + step
        receive.Start()
        send.Start()
        send.Pready(3)
        send.Pready_range(0, 1)
        send.Pready_list([2])
        while not receive.Parrived(2):
            pass
        receive.Wait()
        send.Wait()
        assert (received == np.arange(12) + PREVIOUS + step).all()
    for wrong, error in (
        (send.prequest, MPI.Exception),
        (lambda: smipc.Psend_init(WORLD, out, 5, NEXT), ValueError),
    ):
        try:
            wrong()
        except error:
            continue
        raise AssertionError(f"no {error.__name__}")
    send.Free()
    receive.Free()


def on_gpu() -> None:
    import cupy

    cupy.cuda.Device(WORLD.rank % cupy.cuda.runtime.getDeviceCount()).use()
    kernel = cupy.RawKernel(SOURCE, "shift", options=("-I" + smipc.include_dir(),))
    kernel.compile()
    out, received = cupy.full(512, WORLD.rank, dtype="float64"), cupy.zeros(512)
    send = smipc.Psend_init(WORLD, out, 16, NEXT)
    receive = smipc.Precv_init(WORLD, received, 4, PREVIOUS)
    kernel((4,), (128,), (out, received, np.int32(5), send.prequest(), receive.prequest()))
    assert (out.get() == (WORLD.rank - 5) % WORLD.size + 5).all()
    receive.check()
    send.Free()
    receive.Free()


if __name__ == "__main__":
    on_gpu() if sys.argv[1] == "cupy" else on_host()
    print("done")
