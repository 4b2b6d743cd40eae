/* The module of the stream-ordered calls. */
#include "device/combine.cuh"
#include "device/exchange_quick.cuh"

/* Half a multiprocessor's registers, so that a block fits beside the program's. */
extern "C" __global__ void __launch_bounds__(SMIPC_EXCHANGE_THREADS, 2)
    smipc_exchange_quick(const __grid_constant__ smipc_quick_steps_t list)
{
    exchange_quickly(list);
}

extern "C" __global__ void __launch_bounds__(SMIPC_EXCHANGE_THREADS, 2)
    smipc_exchange_few(const __grid_constant__ smipc_few_steps_t list)
{
    exchange_list<SMIPC_FEW_STEPS>(list);
}

extern "C" __global__ void __launch_bounds__(SMIPC_EXCHANGE_THREADS, 2)
    smipc_exchange_many(const __grid_constant__ smipc_many_steps_t list)
{
    exchange_list<SMIPC_MANY_STEPS>(list);
}

template <typename T> struct folding {
    static __device__ void run(const smipc_fold_t &fold)
    {
        for (uint64_t at = ((uint64_t)blockIdx.x * blockDim.x + threadIdx.x) * sizeof(T);
             at < fold.length; at += (uint64_t)gridDim.x * blockDim.x * sizeof(T)) {
            auto total = number<T>::load(*smipc_global<const T>(fold.operands + at));

            for (uint32_t rank = 1; rank < fold.ranks; rank++) {
                const auto next =
                    number<T>::load(*smipc_global<const T>(fold.operands + rank * fold.pitch + at));

                combine<T, 1>(fold.arithmetic.op, &total, &next);
            }
            *smipc_global<T>(fold.result + at) = number<T>::store(total);
        }
    }
};

extern "C" __global__ void smipc_fold(const __grid_constant__ smipc_fold_t fold)
{
    dispatch<folding>(fold.arithmetic, fold);
}
