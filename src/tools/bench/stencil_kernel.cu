#include "device/kernel_memory.cuh"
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
