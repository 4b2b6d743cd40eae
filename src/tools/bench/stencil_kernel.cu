#include "gpu/cuda/kernels/kernel_memory.cuh"
#include "tools/bench/cg_kernel.cuh"
#include "tools/bench/stencil_kernel.h"

static __device__ double *stencil_cell(uint64_t grid, uint32_t index)
{
    return smipc_global<double>(grid + index * sizeof(double));
}

/* One Jacobi sweep. stencil.c checks it bit for bit, so both add in the same order. */
extern "C" __global__ void smipc_bench_stencil(struct smipc_stencil_arguments arguments)
{
    const uint32_t edge = arguments.edge;
    const uint32_t pitch = edge + 2;
    const uint64_t source = arguments.source;
    for (uint32_t i = blockIdx.x * blockDim.x + threadIdx.x; i < edge * edge;
         i += gridDim.x * blockDim.x) {
        const uint32_t cell = (i / edge + 1) * pitch + i % edge + 1;
        *stencil_cell(arguments.target, cell) =
            0.25 * (*stencil_cell(source, cell - 1) + *stencil_cell(source, cell + 1) +
                    *stencil_cell(source, cell - pitch) + *stencil_cell(source, cell + pitch));
    }
}

/* The same in three dimensions, which halo.c checks. Its factors are powers of two, so that a fused
 * multiply and add gives the same bits. */
extern "C" __global__ void smipc_bench_cube(struct smipc_stencil_arguments arguments)
{
    const uint32_t edge = arguments.edge;
    const uint32_t pitch = edge + 2;
    const uint32_t plane = pitch * pitch;
    const uint64_t source = arguments.source;
    for (uint32_t i = blockIdx.x * blockDim.x + threadIdx.x; i < edge * edge * edge;
         i += gridDim.x * blockDim.x) {
        const uint32_t cell =
            (i / (edge * edge) + 1) * plane + (i / edge % edge + 1) * pitch + i % edge + 1;
        *stencil_cell(arguments.target, cell) =
            0.125 * (2 * *stencil_cell(source, cell) + *stencil_cell(source, cell - 1) +
                     *stencil_cell(source, cell + 1) + *stencil_cell(source, cell - pitch) +
                     *stencil_cell(source, cell + pitch) + *stencil_cell(source, cell - plane) +
                     *stencil_cell(source, cell + plane));
    }
}

/* Stands in for a program's computation, and takes a time in proportion to the rounds. */
extern "C" __global__ void smipc_bench_busy(struct smipc_busy_arguments arguments)
{
    uint32_t value = blockIdx.x * blockDim.x + threadIdx.x;
    for (uint32_t round = 0; round < arguments.rounds; round++) {
        value = (value ^ value >> 15) * 1664525U + 1013904223U;
    }
    /* Hardly ever true, yet every thread has to do its work to find that out. */
    if (value == 0) {
        *smipc_global<uint32_t>(arguments.sink) = arguments.rounds;
    }
}

extern "C" __global__ void smipc_bench_touch(struct smipc_touch_arguments arguments)
{
    for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < arguments.words;
         i += (uint64_t)gridDim.x * blockDim.x) {
        *smipc_global<uint64_t>(arguments.target + i * sizeof(uint64_t)) ^= arguments.mask;
    }
}
