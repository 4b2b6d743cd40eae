/* Reductions by the CPU, for when no kernel can run: one of the program's that fills the GPU may be
 * waiting for the result. DMA fetches the operands, and the order and so the bits are
 * the kernel's. */
#include "config.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/copy_engine.h"
#include "gpu/cuda/exec/copy_engines/dma.h"
#include "reduce/arithmetic.h"
#include "util/counters.h"
#include "util/tuning.h"

#include <math.h>

/* Pinned memory for a part of each operand. */
typedef struct workspace {
    CUstream stream;
    smipc_chunk_t *chunks[SMIPC_TEAM_LIMIT];
    void *operands[SMIPC_TEAM_LIMIT];
    CUdeviceptr on_device[SMIPC_TEAM_LIMIT];
} workspace_t;

static double cost(smipc_gpu_context_t *context, const smipc_batch_t *batch, double to_beat)
{
    const smipc_reduction_t *reduction = smipc_batch_reduction(batch);

    (void)context;
    (void)to_beat;
    return reduction == NULL ? INFINITY
                             : reduction->head.ranks * ((double)smipc_tuning.host_reduce_latency +
                                                        (double)batch->bytes * SMIPC_US /
                                                            (double)smipc_tuning.host_reduce_rate);
}

static bool fetch(const workspace_t *space, const smipc_reduction_t *reduction, uint64_t first,
                  uint64_t end)
{
    const uint64_t scale = reduction->head.mode == SMIPC_NARROW ? 2 : 1;

    for (int rank = 0; rank < reduction->head.ranks; rank++) {
        if (!smipc_dma_copy(space->stream, false, space->on_device[rank],
                            reduction->rank[rank].input + scale * first, scale * (end - first))) {
            return false;
        }
    }
    return SMIPC_CUDA(cuStreamSynchronize, space->stream);
}

static bool deliver(const workspace_t *space, const smipc_reduction_t *reduction, uint64_t first,
                    uint64_t end)
{
    const smipc_reduce_mode_t mode = reduction->head.mode;
    const uint64_t scale = mode == SMIPC_WIDEN ? 2 : 1;

    for (int rank = mode == SMIPC_EXSCAN ? 1 : 0; rank < reduction->head.ranks; rank++) {
        const int source = mode == SMIPC_SCAN     ? rank
                           : mode == SMIPC_EXSCAN ? rank - 1
                                                  : reduction->head.ranks - 1;
        const uint64_t from = smipc_max(first, reduction->rank[rank].first);
        const uint64_t to = smipc_min(end, reduction->rank[rank].end);

        if (from < to &&
            !smipc_dma_copy(space->stream, true, space->on_device[source] + scale * (from - first),
                            reduction->rank[rank].output + scale * from, scale * (to - from))) {
            return false;
        }
    }
    return true;
}

static bool submit(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    const smipc_reduction_t *reduction = smipc_batch_reduction(batch);
    const smipc_reduction_head_t *head = &reduction->head;
    const int ranks = head->ranks;
    const size_t growth = smipc_arithmetic_is_16_bit_float(&head->arithmetic) ? 2 : 1;
    const size_t step = smipc_min(batch->bytes, smipc_tuning.host_reduce_step / growth /
                                                    SMIPC_REDUCE_GRAIN * SMIPC_REDUCE_GRAIN);
    workspace_t space = {.stream = batch->queue->stream};
    bool succeeded = true;

    smipc_counters.cpu_reductions++;
    for (int rank = 0; rank < ranks; rank++) {
        space.chunks[rank] = smipc_segment_get_chunk(step * growth);
        space.operands[rank] = smipc_segment_at(space.chunks[rank]->address);
        space.on_device[rank] = smipc_context_reach(context, space.chunks[rank]->address);
        succeeded = succeeded && space.on_device[rank] != 0;
    }
    for (uint64_t first = head->first; first < head->end && succeeded; first += step) {
        const uint64_t end = smipc_min(head->end, first + step);

        succeeded = fetch(&space, reduction, first, end);
        if (succeeded) {
            smipc_reduce_on_cpu(&head->arithmetic, head->mode, space.operands, ranks, end - first);
            succeeded = deliver(&space, reduction, first, end);
        }
    }
    /* After a failure too, since queued copies may still use the chunks. */
    succeeded = SMIPC_CUDA(cuStreamSynchronize, space.stream) && succeeded;
    for (int rank = 0; rank < ranks; rank++) {
        smipc_pool_put(space.chunks[rank]);
    }
    return succeeded && smipc_raise_flag_on_stream(batch, space.stream);
}

const smipc_copy_engine_t smipc_copy_engine_cpu = {.name = "cpu", .cost = cost, .submit = submit};
