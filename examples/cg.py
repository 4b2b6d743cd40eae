#!/usr/bin/env python3
"""Conjugate gradient in CuPy, with each step's messages in a CUDA graph.

    smipc-run --mps -n 4 python3 cg.py

Solves the Poisson equation on a grid whose rows are split over the ranks. A step has one halo
exchange and two dot products. It runs twice: waiting for the GPU before each MPI call, and then
as a graph, which the CPU only launches.
"""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial

import cupy
import smipc
from mpi4py import MPI

world = MPI.COMM_WORLD
UP = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
DOWN = world.rank + 1 if world.rank < world.size - 1 else MPI.PROC_NULL

# The tests for zero let a solver that has converged stand still.
turn = cupy.ElementwiseKernel(
    "T r, T rr, T old_rr", "T p", "p = r + (old_rr > 0 ? rr / old_rr : 0) * p", "cg_turn"
)
laplace = cupy.ElementwiseKernel(
    "T p, T up, T down, T west, T east", "T q", "q = 4 * p - up - down - west - east", "cg_laplace"
)
advance = cupy.ElementwiseKernel(
    "T p, T q, T rr, T pq",
    "T x, T r",
    "const T alpha = pq > 0 ? rr / pq : 0; x += alpha * p; r -= alpha * q",
    "cg_advance",
)


class Synchronized:
    def exchange(self, grid: cupy.ndarray) -> None:
        cupy.cuda.get_current_stream().synchronize()
        requests = [world.Irecv(grid[0], UP), world.Irecv(grid[-1], DOWN)]
        requests += [world.Isend(grid[1], UP), world.Isend(grid[-2], DOWN)]
        MPI.Request.Waitall(requests)

    def add_up(self, number: cupy.ndarray) -> None:
        cupy.cuda.get_current_stream().synchronize()
        world.Allreduce(MPI.IN_PLACE, smipc.buffer(number))


class Enqueued:
    def __init__(self, comm: smipc.StreamComm) -> None:
        self.comm = comm

    def exchange(self, grid: cupy.ndarray) -> None:
        comm = self.comm
        requests = [comm.Irecv_enqueue(grid[0], UP), comm.Irecv_enqueue(grid[-1], DOWN)]
        requests += [comm.Isend_enqueue(grid[1], UP), comm.Isend_enqueue(grid[-2], DOWN)]
        comm.Waitall_enqueue(requests)

    def add_up(self, number: cupy.ndarray) -> None:
        self.comm.Allreduce_enqueue(MPI.IN_PLACE, number)


class Solver:
    """The right-hand side is 1, and the boundary 0. The scalars stay on the GPU."""

    def __init__(self, size: int) -> None:
        self.x, self.q = cupy.zeros((size, size)), cupy.zeros((size, size))
        self.r = cupy.ones((size, size))
        self.grid = cupy.zeros((size + 2, size + 2))  # the direction, with its halo
        self.rr = cupy.full((), float(size * size * world.size))
        self.old_rr, self.pq = cupy.ones(()), cupy.zeros(())

    def step(self, calls: Synchronized | Enqueued) -> None:
        grid, p = self.grid, self.grid[1:-1, 1:-1]
        turn(self.r, self.rr, self.old_rr, p)
        calls.exchange(grid)
        laplace(p, grid[:-2, 1:-1], grid[2:, 1:-1], grid[1:-1, :-2], grid[1:-1, 2:], self.q)
        # Not vdot: CuPy refuses cuBLAS calls during a capture.
        (p * self.q).sum(out=self.pq)
        calls.add_up(self.pq)
        advance(p, self.q, self.rr, self.pq, self.x, self.r)
        cupy.copyto(self.old_rr, self.rr)
        (self.r * self.r).sum(out=self.rr)
        calls.add_up(self.rr)


def run(name: str, solver: Solver, step: Callable[[], None], steps: int) -> None:
    stream = cupy.cuda.get_current_stream()
    stream.synchronize()
    world.Barrier()
    start = MPI.Wtime()
    for _ in range(steps):
        step()
    stream.synchronize()
    each = (MPI.Wtime() - start) / steps * 1e6
    if world.rank == 0:
        print(f"{name}: {each:.1f} us a step, residual {float(solver.rr) ** 0.5:.6e}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description="Conjugate gradient in a CUDA graph.")
    parser.add_argument("--size", type=int, default=1024, help="rows and columns of each rank")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    if options.size < 1 or options.steps < 1:
        parser.error("the size and the steps must be positive")
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    cupy.cuda.Device(node.rank % cupy.cuda.runtime.getDeviceCount()).use()

    with cupy.cuda.Stream(non_blocking=True) as stream, smipc.StreamComm(world, stream) as comm:
        Solver(options.size).step(Synchronized())  # compiles the kernels
        plain, graphed = Solver(options.size), Solver(options.size)
        run("synchronized", plain, partial(plain.step, Synchronized()), options.steps)

        # The graph goes on using the step's temporary arrays, so no others may get their memory.
        temporaries = cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(temporaries.malloc):
            stream.begin_capture()
            graphed.step(Enqueued(comm))
            graph = stream.end_capture()
        graph.upload()
        run("graph", graphed, graph.launch, options.steps)
        comm.check()
        difference = float(abs(graphed.x - plain.x).max() / abs(plain.x).max())

    agrees = world.allreduce(difference <= 1e-6, MPI.LAND)
    largest = world.allreduce(difference, MPI.MAX)
    if world.rank == 0:
        print(f"the solutions {'agree' if agrees else 'DIFFER'}: relative difference {largest:g}")
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())
