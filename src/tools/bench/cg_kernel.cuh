/* The three kernels of a step of conjugate gradient, with a block for each row. The Laplacian of
 * the direction is computed twice, which costs less than a fourth vector's memory traffic. */
#ifndef SMIPC_BENCH_CG_KERNEL_CUH
#define SMIPC_BENCH_CG_KERNEL_CUH

#include "gpu/cuda/kernels/kernel_memory.cuh"
#include "tools/bench/cg_kernel.h"

static __device__ double &cg_cell(uint64_t vector, uint32_t index)
{
    return *smipc_global<double>(vector + index * sizeof(double));
}

/* The index of a column of the block's row. */
static __device__ uint32_t cg_index(const smipc_cg_arguments &arguments, uint32_t column)
{
    return (blockIdx.x + 1) * (arguments.edge + 2) + column + 1;
}

static __device__ double cg_laplacian(const smipc_cg_arguments &arguments, uint32_t cell)
{
    const uint64_t p = arguments.direction;
    const uint32_t pitch = arguments.edge + 2;
    return 4 * cg_cell(p, cell) - (cg_cell(p, cell - 1) + cg_cell(p, cell + 1) +
                                   cg_cell(p, cell - pitch) + cg_cell(p, cell + pitch));
}

/* A solver that has converged stands still. */
static __device__ double cg_ratio(double numerator, double denominator)
{
    return denominator > SMIPC_CG_LEAST ? numerator / denominator : 0;
}

static __device__ double cg_block_sum(double own)
{
    __shared__ double sums[SMIPC_BENCH_THREADS];
    sums[threadIdx.x] = own;
    __syncthreads();
    for (uint32_t half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) {
            sums[threadIdx.x] += sums[threadIdx.x + half];
        }
        __syncthreads();
    }
    return sums[0];
}

/* Whichever block ends last adds the rows' sums, in a fixed order, so the result never varies. */
static __device__ void cg_grid_sum(const smipc_cg_arguments &arguments, double own)
{
    __shared__ bool is_last;
    smipc_cg_scalars *const scalars = smipc_global<smipc_cg_scalars>(arguments.scalars);
    const double row_sum = cg_block_sum(own);
    if (threadIdx.x == 0) {
        cg_cell(arguments.row_sums, blockIdx.x) = row_sum;
        __threadfence();
        is_last = (atomicAdd(&scalars->ended_blocks, 1ULL) + 1) % gridDim.x == 0;
        __threadfence();
    }
    __syncthreads();
    if (is_last) {
        double sum = 0;
        for (uint32_t row = threadIdx.x; row < gridDim.x; row += blockDim.x) {
            sum += *smipc_global<volatile double>(arguments.row_sums + row * sizeof(double));
        }
        sum = cg_block_sum(sum);
        if (threadIdx.x == 0) {
            scalars->own = sum;
        }
    }
}

extern "C" __global__ void smipc_bench_cg_curvature(struct smipc_cg_arguments arguments)
{
    double sum = 0;
    for (uint32_t column = threadIdx.x; column < arguments.edge; column += blockDim.x) {
        const uint32_t cell = cg_index(arguments, column);
        sum += cg_cell(arguments.direction, cell) * cg_laplacian(arguments, cell);
    }
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        smipc_cg_scalars *const scalars = smipc_global<smipc_cg_scalars>(arguments.scalars);
        scalars->last_norm = scalars->norm;
    }
    cg_grid_sum(arguments, sum);
}

extern "C" __global__ void smipc_bench_cg_residual(struct smipc_cg_arguments arguments)
{
    const smipc_cg_scalars *const scalars = smipc_global<smipc_cg_scalars>(arguments.scalars);
    const double alpha = cg_ratio(scalars->last_norm, scalars->curvature);
    double sum = 0;
    for (uint32_t column = threadIdx.x; column < arguments.edge; column += blockDim.x) {
        const uint32_t cell = cg_index(arguments, column);
        const double residual =
            cg_cell(arguments.residual, cell) - alpha * cg_laplacian(arguments, cell);
        cg_cell(arguments.residual, cell) = residual;
        sum += residual * residual;
    }
    cg_grid_sum(arguments, sum);
}

extern "C" __global__ void smipc_bench_cg_advance(struct smipc_cg_arguments arguments)
{
    const smipc_cg_scalars *const scalars = smipc_global<smipc_cg_scalars>(arguments.scalars);
    const double alpha = cg_ratio(scalars->last_norm, scalars->curvature);
    const double beta = cg_ratio(scalars->norm, scalars->last_norm);
    for (uint32_t column = threadIdx.x; column < arguments.edge; column += blockDim.x) {
        const uint32_t cell = cg_index(arguments, column);
        const double direction = cg_cell(arguments.direction, cell);
        const double residual = cg_cell(arguments.residual, cell);
        cg_cell(arguments.solution, cell) += alpha * direction;
        cg_cell(arguments.direction, cell) = residual + beta * direction;
    }
}

#endif
