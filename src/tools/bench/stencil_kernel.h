#ifndef SMIPC_BENCH_STENCIL_KERNEL_H
#define SMIPC_BENCH_STENCIL_KERNEL_H

#include "tools/bench/cg_kernel.h"

#include <stdint.h>

/* Both grids hold a square or a cube of doubles inside a border one cell wide, row by row. */
struct smipc_stencil_arguments {
    uint64_t source;
    uint64_t target;
    uint32_t edge;
};

struct smipc_busy_arguments {
    uint64_t sink; /* a word that nobody reads */
    uint32_t rounds;
};

struct smipc_touch_arguments {
    uint64_t target;
    uint64_t words;
    uint64_t mask; /* 0, but the compiler must not know that */
};

/* X(name, its argument's type), for every kernel in stencil_kernel.cu. */
// clang-format off
#define SMIPC_BENCH_KERNELS(X)                                                                     \
    X(smipc_bench_stencil, smipc_stencil_arguments)                                                \
    X(smipc_bench_cube, smipc_stencil_arguments)                                                   \
    X(smipc_bench_busy, smipc_busy_arguments)                                                      \
    X(smipc_bench_touch, smipc_touch_arguments)                                                    \
    X(smipc_bench_cg_curvature, smipc_cg_arguments)                                                \
    X(smipc_bench_cg_residual, smipc_cg_arguments)                                                 \
    X(smipc_bench_cg_advance, smipc_cg_arguments)
// clang-format on

#endif
