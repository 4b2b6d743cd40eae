#ifndef SMIPC_BENCH_STENCIL_KERNEL_H
#define SMIPC_BENCH_STENCIL_KERNEL_H

#include <stdint.h>

/* Both grids hold edge x edge doubles inside a border one cell wide, row by row. */
struct smipc_stencil_arguments {
    uint64_t source;
    uint64_t target;
    uint32_t edge;
};

/* X(name, its argument's type), for every kernel in stencil_kernel.cu. */
#define SMIPC_BENCH_KERNELS(X) X(smipc_bench_stencil, smipc_stencil_arguments)

#endif
