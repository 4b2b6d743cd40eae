/* Each request has an equal share of the grid's blocks. */
#include "part/device/smipc_device_calls.h"
#include "part/kernels/round_args.h"

extern "C" __global__ void smipc_round_start_all(const __grid_constant__ smipc_round_args_t args)
{
    const MPIX_Prequest &request = args.request[blockIdx.x % args.count];

    for (unsigned partition = blockIdx.x / args.count * blockDim.x + threadIdx.x;
         partition < request.partitions; partition += gridDim.x / args.count * blockDim.x) {
        MPIX_Pstart(static_cast<int>(partition), request);
    }
}

/* Ends a wait once the stream has failed for another reason. */
struct stream_has_failed {
    smipc_word_t failure;
    smipc_word_t next_check;

    __device__ __forceinline__ bool operator()()
    {
        const smipc_word_t now = smipc_device::nanoseconds();

        if (now < next_check) {
            return false;
        }

        const bool is_first = next_check == 0;

        next_check = now + smipc_device::SMIPC_CHECK_INTERVAL;
        return !is_first && smipc_device::peek(failure) != 0;
    }
};

static __device__ void fail_stream(const smipc_round_args_t &args, const MPIX_Prequest &request)
{
    using smipc_device::peek;

    const smipc_part_head_t *head = smipc_device::at<const smipc_part_head_t>(request.state);
    const bool is_ending =
        peek(SMIPC_WORD_OF(smipc_part_process_t, head->process, is_ending)) != 0 ||
        (peek(head->life) & smipc_device::SMIPC_OWNER_DIED) != 0;

    if (peek(args.failure) == 0) {
        smipc_device::store(args.failure, is_ending ? args.ending_failure : args.peer_failure);
    }
}

extern "C" __global__ void smipc_round_await_all(const __grid_constant__ smipc_round_args_t args)
{
    const MPIX_Prequest &request = args.request[blockIdx.x % args.count];

    for (unsigned partition = blockIdx.x / args.count; partition < request.partitions;
         partition += gridDim.x / args.count) {
        if (smipc_device::settle<smipc_device::block>(request, partition,
                                                      stream_has_failed{args.failure, 0}) !=
            smipc_device::SMIPC_DIRECT) {
            if (threadIdx.x == 0) {
                fail_stream(args, request);
            }
            return;
        }
    }
}
