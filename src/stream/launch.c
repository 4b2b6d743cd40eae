#include "config.h"

#include "stream/launch.h"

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
                           unsigned blocks)
{
    return smipc_user_stream_launch(stream, smipc_exchange_kernel, blocks, SMIPC_EXCHANGE_THREADS,
                                    steps);
}

bool smipc_launch_quick_exchange(const smipc_user_stream_t *stream, const smipc_quick_steps_t *list)
{
    return smipc_user_stream_launch(stream, smipc_exchange_quick_kernel, list->head.count,
                                    SMIPC_EXCHANGE_THREADS, list);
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
