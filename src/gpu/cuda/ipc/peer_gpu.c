#include "config.h"

#include "gpu/cuda/ipc/peer_gpu.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/kernel_module.h"
#include "gpu/cuda/exec/kernel_stream.h"
#include "gpu/cuda/exec/queue.h"
#include "gpu/cuda/idle.h"
#include "gpu/cuda/ipc/shareable.h"
#include "gpu/cuda/links.h"
#include "util/tuning.h"

enum {
    PROOF_PAGE = SMIPC_GPU_PAGE, /* a smaller one would keep a block of the program's alive */
    SAMPLE_WORDS = 16,
    SAMPLE_SIZE = SAMPLE_WORDS * sizeof(uint64_t),
    /* Places in a page: two for its exporter, and then one for each local rank. */
    OUTGOING = 0,
    INCOMING = SAMPLE_SIZE,
    GUESTS = 2 * SAMPLE_SIZE
};

typedef enum outcome {
    INTACT,
    GARBLED,
    INCONCLUSIVE
} outcome_t;

uint64_t smipc_peer_gpu_offer_proof(smipc_gpu_context_t *context)
{
    if (context->proof_record == NULL) {
        context->proof_record = smipc_segment_get_chunk(sizeof(smipc_allocation_t));
        memset(smipc_segment_at(context->proof_record->address), 0, sizeof(smipc_allocation_t));
    }
    if (context->proof_page == 0 && smipc_gpu_push_context(context)) {
        smipc_allocation_t *record = smipc_segment_at(context->proof_record->address);

        if (SMIPC_CUDA_TRY(cuMemAlloc, &context->proof_page, PROOF_PAGE)) {
            /* Above the ids of exports. */
            record->id = (uint64_t)1 << 47 | context->id;
            record->base = context->proof_page;
            record->sharing = SMIPC_SHARED_BY_HANDLE;
            if (smipc_shareable_get_handle(context, record)) {
                __atomic_store_n(&record->size, PROOF_PAGE, __ATOMIC_RELEASE);
            }
        }
        smipc_gpu_pop_context();
    }
    return context->proof_record->address;
}

smipc_reach_t smipc_peer_gpu_reach(const smipc_gpu_context_t *context, uint64_t gpu)
{
    return (smipc_reach_t)(uintptr_t)smipc_map_find(&context->peer_gpus, gpu);
}

/* True the first time that any GPU is given up. */
static bool conclude(smipc_gpu_context_t *context, uint64_t gpu, smipc_reach_t reach)
{
    static bool has_given_up;
    const bool is_first = reach == SMIPC_REACH_NONE && !has_given_up;

    *smipc_map_insert(&context->peer_gpus, gpu) = (void *)(uintptr_t)reach;
    smipc_link_note(context, gpu, reach == SMIPC_REACH_PROVEN);
    has_given_up |= is_first;
    return is_first;
}

void smipc_peer_gpu_give_up(smipc_gpu_context_t *context, uint64_t gpu, CUresult open_error)
{
    CUdevice device = 0;

    if (conclude(context, gpu, SMIPC_REACH_NONE)) {
        smipc_warn(smipc_find_device(gpu, &device) ? "no-peer-access" : "hidden-gpu",
                   smipc_cuda_error_name(open_error));
    }
}

void smipc_note_failed_open(smipc_gpu_context_t *context, int local_rank, uint64_t allocation)
{
    context->failed_opens[context->failed_open_count++ % SMIPC_FAILED_OPENS] =
        (smipc_failed_open_t){allocation, smipc_now() + smipc_tuning.open_retry, local_rank};
}

bool smipc_has_failed_to_open(const smipc_gpu_context_t *context, int local_rank,
                              uint64_t allocation)
{
    for (size_t i = 0; i < smipc_min(context->failed_open_count, SMIPC_FAILED_OPENS); i++) {
        const smipc_failed_open_t *failure = &context->failed_opens[i];

        if (failure->allocation == allocation && failure->local_rank == local_rank &&
            smipc_now() < failure->retry_at) {
            return true;
        }
    }
    return false;
}

static bool copy_by_dma(smipc_gpu_context_t *context, CUdeviceptr to, CUdeviceptr from)
{
    CUstream stream = context->queues[SMIPC_ROUTE_OTHER_GPU].stream;

    return SMIPC_CUDA_TRY(cuMemcpyAsync, to, from, SAMPLE_SIZE, stream) &&
           SMIPC_CUDA_TRY(cuStreamSynchronize, stream);
}

/* A kernel that finds no room is left behind. It touches only the two pages. */
static bool copy_by_kernel(smipc_gpu_context_t *context, CUdeviceptr to, CUdeviceptr from)
{
    smipc_queue_t *queue = &context->queues[SMIPC_ROUTE_OTHER_GPU];
    const smipc_few_ranges_t list = {
        {smipc_kernel_pass(context, queue), {.scope = SMIPC_SCOPE_SYSTEM}, 1, 1},
        {{0, SAMPLE_SIZE, from, to}}};
    CUresult result = CUDA_ERROR_NOT_READY;

    if (smipc_kernel_stream_open(queue) &&
        smipc_kernel_launch(context, queue, smipc_copy_few_ranges_kernel, 1, SMIPC_BLOCK_THREADS,
                            &list)) {
        const uint64_t deadline = smipc_now() + smipc_tuning.proof_timeout;

        do {
            result = smipc_cuda.cuStreamQuery(queue->kernels.handle);
        } while (result == CUDA_ERROR_NOT_READY && smipc_now() < deadline);
    }
    return result == CUDA_SUCCESS;
}

/* Takes bytes that nobody has used before to the other GPU and back. */
static outcome_t round_trip(smipc_gpu_context_t *context, CUdeviceptr theirs,
                            bool (*copy)(smipc_gpu_context_t *, CUdeviceptr, CUdeviceptr))
{
    smipc_chunk_t *chunk = smipc_segment_get_chunk(2 * SAMPLE_SIZE);
    uint64_t *words = smipc_segment_at(chunk->address);
    const CUdeviceptr host = smipc_context_reach(context, chunk->address);
    const CUdeviceptr own = context->proof_page;
    outcome_t outcome = INCONCLUSIVE;

    for (int i = 0; i < 2 * SAMPLE_WORDS; i++) {
        words[i] = (smipc_now() + (uint64_t)i) * 0x9e3779b97f4a7c15U;
    }
    if (host != 0 && copy_by_dma(context, own + OUTGOING, host) &&
        copy(context, theirs, own + OUTGOING) && copy(context, own + INCOMING, theirs) &&
        copy_by_dma(context, host + SAMPLE_SIZE, own + INCOMING)) {
        outcome = memcmp(words, words + SAMPLE_WORDS, SAMPLE_SIZE) == 0 ? INTACT : GARBLED;
    }
    smipc_pool_put(chunk);
    return outcome;
}

/* Only the first call waits long for an idle context, since a program may never leave it so. */
bool smipc_peer_gpu_can_prove(smipc_gpu_context_t *context)
{
    if (!context->has_sought_proof && context->module == NULL &&
        !smipc_kernels_are_ruled_out(context)) {
        (void)smipc_context_is_idle(context, smipc_tuning.proof_timeout);
    }
    context->has_sought_proof = true;
    return smipc_kernels_load_to_save(context, smipc_tuning.idle_check_timeout) ||
           smipc_kernels_are_ruled_out(context);
}

void smipc_peer_gpu_prove(smipc_gpu_context_t *context, uint64_t gpu, CUdeviceptr their_page)
{
    const CUdeviceptr theirs = their_page + GUESTS + (size_t)smipc_segment.self * SAMPLE_SIZE;

    smipc_peer_gpu_offer_proof(context);
    if (context->proof_page == 0 ||
        !smipc_queue_open(context, &context->queues[SMIPC_ROUTE_OTHER_GPU])) {
        return;
    }

    outcome_t outcome = round_trip(context, theirs, copy_by_dma);

    if (outcome == INTACT && !smipc_kernels_are_ruled_out(context)) {
        outcome = round_trip(context, theirs, copy_by_kernel);
    }
    if (outcome != INCONCLUSIVE &&
        conclude(context, gpu, outcome == INTACT ? SMIPC_REACH_PROVEN : SMIPC_REACH_NONE)) {
        smipc_warn("broken-peer-access");
    }
}
