/* The kernels of the stream-ordered calls. */
#define BLOCK_STORAGE static thread_local
#include "fakecuda/cuda_on_cpu.hh"

#include "device/exchange_kernels.cu"

template <typename Argument, void (*Kernel)(Argument)>
static void run_block(const void *argument, unsigned block, unsigned blocks)
{
    gridDim = {blocks, 1, 1};
    blockIdx = {block, 0, 0};
    Kernel(*static_cast<const Argument *>(argument));
}

#define POLLING_KERNEL(name, type)                                                                 \
    {                                                                                              \
#name, sizeof(type), nullptr, true, run_block < type, name>                                \
    }

const fake_kernel fake_exchange_kernels[] = {
    POLLING_KERNEL(smipc_exchange_quick, smipc_quick_steps_t),
    POLLING_KERNEL(smipc_exchange_few, smipc_few_steps_t),
    POLLING_KERNEL(smipc_exchange_many, smipc_many_steps_t),
    {"smipc_fold", sizeof(smipc_fold_t), run_blocks<smipc_fold_t, smipc_fold>, false, nullptr},
    {nullptr, 0, nullptr, false, nullptr},
};
