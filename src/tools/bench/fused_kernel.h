/* The kernels that send and await partitions themselves. */
#ifndef SMIPC_BENCH_FUSED_KERNEL_H
#define SMIPC_BENCH_FUSED_KERNEL_H

#include "part/device/smipc_prequest.h"
#include "tools/bench/stencil_kernel.h"

/* Round trips by the two partitions of each request, in turn. */
struct smipc_rally_arguments {
    MPIX_Prequest send;
    MPIX_Prequest receive;
    uint32_t rounds;
    uint32_t leads;
};

/* Each pair is for the top and the bottom of the grid. A block takes one partition of an edge. */
struct smipc_fused_arguments {
    struct smipc_stencil_arguments sweep;
    MPIX_Prequest halo[2]; /* of the source */
    MPIX_Prequest edge[2]; /* of the target */
};

/* Starts or awaits all partitions of a receive. */
struct smipc_whole_arguments {
    MPIX_Prequest receive;
    uint32_t starts;
};

/* X(name, its argument's type), for every kernel in fused_kernel.cu. */
// clang-format off
#define SMIPC_FUSED_KERNELS(X)                                                                     \
    X(smipc_bench_rally, smipc_rally_arguments)                                                    \
    X(smipc_bench_fused, smipc_fused_arguments)                                                    \
    X(smipc_bench_whole, smipc_whole_arguments)
// clang-format on

enum smipc_fused_kernel {
#define SMIPC_FUSED_ENUMERATOR(name, type) name##_kernel,
    SMIPC_FUSED_KERNELS(SMIPC_FUSED_ENUMERATOR) SMIPC_FUSED_KERNEL_COUNT
};

#endif
