#include "part/device/smipc_device_calls.h"
#include "test_kernels.h"

using smipc_device::address_in;
using smipc_device::at;

#define PART_FORMS(type, group, suffix)                                                            \
    struct type : smipc_device::group {                                                            \
        static __device__ int start(int partition, const MPIX_Prequest &request)                   \
        {                                                                                          \
            return MPIX_Pstart##suffix(partition, request);                                        \
        }                                                                                          \
        static __device__ int ready(int partition, const MPIX_Prequest &request)                   \
        {                                                                                          \
            return MPIX_Pready##suffix(partition, request);                                        \
        }                                                                                          \
        static __device__ void *address(int partition, const MPIX_Prequest &request)               \
        {                                                                                          \
            return MPIX_Paddress##suffix(partition, request);                                      \
        }                                                                                          \
        static __device__ int notify(int partition, const MPIX_Prequest &request)                  \
        {                                                                                          \
            return MPIX_Pnotify##suffix(partition, request);                                       \
        }                                                                                          \
        static __device__ int wait(int partition, const MPIX_Prequest &request)                    \
        {                                                                                          \
            return MPIX_Pwait##suffix(partition, request);                                         \
        }                                                                                          \
        static __device__ int arrived(const MPIX_Prequest &request, int partition, int *flag)      \
        {                                                                                          \
            return MPIX_Parrived##suffix(request, partition, flag);                                \
        }                                                                                          \
    };

PART_FORMS(by_thread, thread, )
PART_FORMS(by_warp, warp, _warp)
PART_FORMS(by_block, block, _block)

/* The tally is no data of any flag's, so it is not reached through `at`. */
static __device__ void tally(const part_arguments &arguments, unsigned part_tally::*field)
{
    atomicAdd(&(const_cast<part_tally *>(at<const part_tally>(arguments.tally))->*field), 1U);
}

template <typename Group>
static __device__ int send(const part_arguments &arguments, int partition, unsigned round)
{
    const MPIX_Prequest &request = arguments.send;
    const smipc_word_t begin = partition * request.size;
    const smipc_word_t theirs =
        (arguments.steps & PART_STORES) != 0
            ? reinterpret_cast<smipc_word_t>(Group::address(partition + arguments.shift, request))
            : 0;

    for (smipc_word_t i = Group::rank(); i < request.size; i += Group::size()) {
        *at<unsigned char>(theirs != 0 ? theirs + i : address_in(request.own, begin + i)) =
            part_byte(begin + i, round);
    }
    if (theirs == 0) {
        return Group::ready(partition + arguments.shift, request);
    }
    tally(arguments, &part_tally::addresses);
    return Group::notify(partition, request);
}

template <typename Group>
static __device__ int receive(const part_arguments &arguments, int partition, unsigned round)
{
    const MPIX_Prequest &request = arguments.receive;
    const smipc_word_t begin = partition * request.size;
    int error = (arguments.steps & PART_WAITS) != 0 ? Group::wait(partition, request) : 0;

    for (int flag = (arguments.steps & PART_POLLS) == 0; !flag;) {
        error = Group::arrived(request, partition, &flag);
    }
    for (smipc_word_t i = Group::rank();
         i < request.size && error == 0 && (arguments.steps & PART_CHECKS) != 0;
         i += Group::size()) {
        if (*at<const unsigned char>(address_in(request.own, begin + i)) !=
            part_byte(begin + i, round)) {
            tally(arguments, &part_tally::wrong_bytes);
        }
    }
    return error;
}

/* The groups deal the partitions out among themselves. A block's barriers keep a group that waits
 * from being ahead of one that has yet to send, since on the CPU they take turns. */
template <typename Group> static __device__ void run_rounds(const part_arguments &arguments)
{
    const unsigned groups = gridDim.x * blockDim.x / Group::size();
    const unsigned own = (blockIdx.x * blockDim.x + threadIdx.x) / Group::size();
    const unsigned sends = (arguments.steps & PART_SENDS) != 0 ? arguments.send.partitions : 0;
    const unsigned receives = arguments.receive.partitions;
    const unsigned first = at<const part_tally>(arguments.tally)->round + 1;
    int error = 0;

    for (unsigned round = first; round < first + arguments.rounds; round++) {
        for (unsigned i = own; i < receives && (arguments.steps & PART_STARTS) != 0; i += groups) {
            error |= Group::start(static_cast<int>(i), arguments.receive);
        }
        __syncthreads();
        for (unsigned i = own; i < sends; i += groups) {
            error |= send<Group>(arguments, static_cast<int>(i), round);
            Group::sync();
        }
        __syncthreads();
        for (unsigned i = own; i < receives; i += groups) {
            error |= receive<Group>(arguments, static_cast<int>(i), round);
        }
        __syncthreads();
    }
    if (error != 0) {
        tally(arguments, &part_tally::errors);
    }
}

extern "C" __global__ void part_rounds(const __grid_constant__ part_arguments arguments)
{
    if (arguments.group == PART_THREAD) {
        run_rounds<by_thread>(arguments);
    } else if (arguments.group == PART_WARP) {
        run_rounds<by_warp>(arguments);
    } else {
        run_rounds<by_block>(arguments);
    }
}

extern "C" __global__ void part_count_rounds(const __grid_constant__ part_arguments arguments)
{
    if (blockIdx.x == 0 && threadIdx.x == 0) {
        at<part_tally>(arguments.tally)->round += arguments.rounds;
    }
}
