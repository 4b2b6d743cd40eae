/* The kernels of the engine and the tools that never pause. */
#define BLOCK_STORAGE static
#include "fakecuda/cuda_on_cpu.hh"

#include "gpu/cuda/kernels/kernels.cu"
#include "tools/bench/stencil_kernel.cu"

#define LIST_KERNEL(name, type) FAKE_KERNEL(name, type, false)

const fake_kernel fake_product_kernels[] = {
    SMIPC_KERNELS(LIST_KERNEL)       //
    SMIPC_BENCH_KERNELS(LIST_KERNEL) //
    {nullptr, 0, nullptr, nullptr, false},
};
