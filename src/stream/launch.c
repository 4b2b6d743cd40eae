#include "config.h"

#include "stream/launch.h"

#include <string.h>

_Static_assert(sizeof(smipc_steps_t) <= 4 * SMIPC_KIB, "the steps fit a launch's arguments");

#define ENUMERATOR(name, argument) name##_kernel,
#define NAME(name, argument) #name,

enum {
    SMIPC_EXCHANGE_KERNELS(ENUMERATOR) KERNEL_COUNT
};

static const char *const names[] = {SMIPC_EXCHANGE_KERNELS(NAME)};

static const _Alignas(16) unsigned char fatbin[] = {
#if SMIPC_HAVE_CUDA
#include "stream/kernels/exchange_kernels.fatbin.h"
#else
    0
#endif
};

const smipc_gpu_image_t smipc_exchange_image = {fatbin, names, KERNEL_COUNT};

bool smipc_launch_exchange(const smipc_user_stream_t *stream, const smipc_steps_t *steps,
                           smipc_grid_t grid)
{
    smipc_few_steps_t few;

    if (steps->head.count > SMIPC_FEW_STEPS) {
        return smipc_user_stream_launch(stream, smipc_exchange_kernel, grid.blocks, grid.threads,
                                        steps);
    }
    few.head = steps->head;
    memcpy(few.range, steps->range, sizeof(few.range));
    memcpy(few.port, steps->port, sizeof(few.port));
    memcpy(few.step, steps->step, sizeof(few.step));
    return smipc_user_stream_launch(stream, smipc_exchange_few_kernel, grid.blocks, grid.threads,
                                    &few);
}

bool smipc_launch_team(const smipc_user_stream_t *stream, const smipc_team_steps_t *steps,
                       smipc_grid_t grid)
{
    return smipc_user_stream_launch(stream, smipc_exchange_team_kernel, grid.blocks, grid.threads,
                                    steps);
}

bool smipc_launch_reduction(const smipc_user_stream_t *stream,
                            const smipc_stream_reduction_t *reduction)
{
    const size_t blocks = smipc_divide_up(reduction->length / reduction->arithmetic.element_size,
                                          SMIPC_BLOCK_THREADS);

    return smipc_user_stream_launch(stream, smipc_stream_reduce_kernel,
                                    (unsigned)smipc_min(blocks, stream->full_grid),
                                    SMIPC_BLOCK_THREADS, reduction);
}
