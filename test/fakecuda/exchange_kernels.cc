/* The kernels of the stream-ordered calls. */
#define BLOCK_STORAGE static thread_local
#include "fakecuda/cuda_on_cpu.hh"

#include "stream/kernels/exchange_kernels.cu"

const fake_kernel fake_exchange_kernels[] = {
    FAKE_KERNEL(smipc_exchange_few, smipc_few_steps_t, true)          //
    FAKE_KERNEL(smipc_exchange, smipc_steps_t, true)                  //
    FAKE_KERNEL(smipc_exchange_team, smipc_team_steps_t, true)        //
    FAKE_KERNEL(smipc_stream_reduce, smipc_stream_reduction_t, false) //
    {nullptr, 0, nullptr, nullptr, false},
};
