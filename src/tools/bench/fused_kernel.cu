#include "part/device/smipc_device_calls.h"
#include "tools/bench/fused_kernel.h"

/* A partition is started again while the answer to it is on its way. The leader's answer is its
 * next round's message. */
extern "C" __global__ void
smipc_bench_rally(const __grid_constant__ smipc_rally_arguments arguments)
{
    int error = arguments.leads ? MPIX_Pready_block(0, arguments.send) : 0;

    for (uint32_t round = 0; round < arguments.rounds && error == 0; round++) {
        const uint32_t answer = round + arguments.leads;

        error = MPIX_Pwait_block(static_cast<int>(round % 2), arguments.receive);
        if (answer < arguments.rounds) {
            error |= MPIX_Pready_block(static_cast<int>(answer % 2), arguments.send);
        }
        MPIX_Pstart_block(static_cast<int>(round % 2), arguments.receive);
    }
}

/* As smipc_bench_stencil, to the bit. */
static __device__ __forceinline__ double relax_cell(const smipc_stencil_arguments &sweep,
                                                    uint32_t cell)
{
    const auto source = [&](uint32_t index) {
        return *smipc_device::at<const double>(sweep.source + index * sizeof(double));
    };
    const uint32_t pitch = sweep.edge + 2;
    const double value =
        0.25 * (source(cell - 1) + source(cell + 1) + source(cell - pitch) + source(cell + pitch));

    *smipc_device::at<double>(sweep.target + cell * sizeof(double)) = value;
    return value;
}

/* The code for the edges must not take the registers that let the others fill a multiprocessor. */
#if defined(__CUDA_ARCH__) &&                                                                      \
    (__CUDA_ARCH__ < 750 || __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000)
#define RESIDENT_THREADS 2048
#else
#define RESIDENT_THREADS 1024
#endif

/* The blocks of the two edges come first, so the others hide their waits. */
extern "C" __global__ void __launch_bounds__(SMIPC_BENCH_THREADS,
                                             RESIDENT_THREADS / SMIPC_BENCH_THREADS)
    smipc_bench_fused(const __grid_constant__ smipc_fused_arguments arguments)
{
    const uint32_t edge = arguments.sweep.edge;
    const uint32_t partitions = arguments.halo[0].partitions;

    if (blockIdx.x >= 2 * partitions) {
        for (uint32_t i = (blockIdx.x - 2 * partitions) * blockDim.x + threadIdx.x;
             i < (edge - 2) * edge; i += (gridDim.x - 2 * partitions) * blockDim.x) {
            relax_cell(arguments.sweep, (i / edge + 2) * (edge + 2) + i % edge + 1);
        }
        return;
    }

    const uint32_t side = blockIdx.x / partitions;
    const int partition = static_cast<int>(blockIdx.x % partitions);
    const uint32_t width = edge / partitions;
    const uint32_t first = (side == 0 ? 1 : edge) * (edge + 2) + 1 + partition * width;

    MPIX_Pwait_block(partition, arguments.halo[side]);

    const smipc_word_t theirs =
        reinterpret_cast<smipc_word_t>(MPIX_Paddress_block(partition, arguments.edge[side]));

    for (uint32_t i = threadIdx.x; i < width; i += blockDim.x) {
        const double value = relax_cell(arguments.sweep, first + i);

        if (theirs != 0) {
            *smipc_device::at<double>(theirs + i * sizeof(double)) = value;
        }
    }
    if (theirs != 0) {
        MPIX_Pnotify_block(partition, arguments.edge[side]);
    } else {
        MPIX_Pready_block(partition, arguments.edge[side]);
    }
    MPIX_Pstart_block(partition, arguments.halo[side]);
}

extern "C" __global__ void
smipc_bench_whole(const __grid_constant__ smipc_whole_arguments arguments)
{
    if (arguments.starts) {
        MPIX_Pstart_block(static_cast<int>(blockIdx.x), arguments.receive);
    } else {
        MPIX_Pwait_block(static_cast<int>(blockIdx.x), arguments.receive);
    }
}
