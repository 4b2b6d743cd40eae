#include "config.h"

#include "part/enqueue.h"

#include "part/kernels/round_args.h"
#include "util/tuning.h"

_Static_assert(sizeof(smipc_round_args_t) <= 4 * SMIPC_KIB, "it fits a launch's arguments");

#define ENUMERATOR(name, argument) name##_kernel,
#define NAME(name, argument) #name,

enum {
    SMIPC_ROUND_KERNELS(ENUMERATOR) KERNEL_COUNT
};

static smipc_map_t modules; /* by context */

bool smipc_parts_open_stream(const smipc_stream_t *stream, smipc_user_stream_t *gpu)
{
    static const char *const names[] = {SMIPC_ROUND_KERNELS(NAME)};
    static const _Alignas(16) unsigned char fatbin[] = {
#if SMIPC_HAVE_CUDA
#include "part/kernels/round_kernels.fatbin.h"
#else
        0
#endif
    };
    static const smipc_gpu_image_t image = {fatbin, names, KERNEL_COUNT};
    const uint64_t context = (uintptr_t)stream->gpu.context;

    *gpu = stream->gpu;
    gpu->module = smipc_map_find(&modules, context);
    if (gpu->module == NULL && smipc_user_stream_open(stream->gpu.handle, &image, gpu)) {
        *smipc_map_insert(&modules, context) = (void *)gpu->module;
    }
    return gpu->module != NULL;
}

void smipc_parts_forget_streams(void)
{
    smipc_map_clear(&modules, NULL);
}

/* A wait has a block for each partition, but leaves most of a shared GPU to the peers' kernels. */
static bool launch(const smipc_user_stream_t *gpu, const smipc_round_args_t *args, bool is_start)
{
    size_t most = 0;

    for (size_t i = 0; i < args->count; i++) {
        most = smipc_max(most, args->request[i].partitions);
    }

    const size_t share = is_start
                             ? smipc_divide_up(most, SMIPC_ROUND_THREADS)
                             : smipc_min(most, smipc_divide_up(gpu->multiprocessors, args->count));

    return smipc_user_stream_launch(
        gpu, is_start ? smipc_round_start_all_kernel : smipc_round_await_all_kernel,
        (unsigned)share * args->count, SMIPC_ROUND_THREADS, args);
}

bool smipc_parts_enqueue(const smipc_stream_t *stream, const smipc_user_stream_t *gpu,
                         const MPIX_Prequest *requests, size_t count, bool is_start)
{
    smipc_round_args_t args = {
        .failure = stream->head.watch + offsetof(smipc_stream_watch_t, failure),
        .peer_failure = SMIPC_FAILURE_WORD(SMIPC_FAILURE_PEER),
        .ending_failure = SMIPC_FAILURE_WORD(SMIPC_FAILURE_ENDING),
    };
    bool is_enqueued = true;

    for (size_t first = 0; first < count && is_enqueued; first += args.count) {
        args.count = (unsigned)smipc_min(count - first, SMIPC_ROUND_REQUESTS);
        memcpy(args.request, &requests[first], args.count * sizeof(*requests));
        is_enqueued = launch(gpu, &args, is_start);
    }
    if (is_enqueued && !is_start && count != 0 && smipc_tuning.stream_hold != 0) {
        is_enqueued = smipc_user_stream_await(gpu, args.failure, 0);
    }
    if (!is_enqueued) {
        smipc_watch_fail(stream->watch, SMIPC_FAILURE_ENQUEUE);
    }
    return is_enqueued;
}
