#ifndef SMIPC_BENCH_CG_KERNEL_H
#define SMIPC_BENCH_CG_KERNEL_H

#include <stdint.h>

#define SMIPC_BENCH_THREADS 256 /* in a block; a power of two */
#define SMIPC_CG_LEAST 1e-200   /* a dot product below it counts as zero */

struct smipc_cg_scalars {
    double own;       /* this rank's share of the next sum, the curvature or the norm */
    double curvature; /* the direction times its Laplacian */
    double norm;      /* the residual times itself */
    double last_norm;
    unsigned long long ended_blocks;
};

/* The vectors are grids like the stencil's. */
struct smipc_cg_arguments {
    uint64_t solution;
    uint64_t residual;
    uint64_t direction;
    uint64_t scalars;
    uint64_t row_sums;
    uint32_t edge;
};

#endif
