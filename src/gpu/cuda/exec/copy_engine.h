/* A way to make a batch of GPU copies. copy_engines/table.c lists them. */
#ifndef SMIPC_GPU_CUDA_EXEC_COPY_ENGINE_H
#define SMIPC_GPU_CUDA_EXEC_COPY_ENGINE_H

#include "gpu/cuda/exec/kernel_stream.h"

/* All run with the context current. */
typedef struct smipc_copy_engine {
    const char *name;
    /* The nanoseconds that the batch would take, or INFINITY if this engine cannot or should not
     * make it. `to_beat` is the least cost of the engines before it; the cheapest gets
     * the batch. */
    double (*cost)(smipc_gpu_context_t *context, const smipc_batch_t *batch, double to_beat);
    /* Starts the copies, and has the GPU raise the batch's flag once every byte has landed. Must
     * not wait for kernels. False after an error has been reported, and then the flag must not be
     * raised while a byte is missing. */
    bool (*submit)(smipc_gpu_context_t *context, smipc_batch_t *batch);
    /* NULL unless it needs the compute units, which the program's kernels may fill. Takes back an
     * overdue batch for another engine, and has the GPU raise its `withdrawn` flag. False if that
     * flag will not rise. */
    bool (*withdraw)(smipc_gpu_context_t *context, smipc_batch_t *batch);
} smipc_copy_engine_t;

/* NULL for a batch of copies. A reduction is a batch by itself. */
static inline smipc_reduction_t *smipc_batch_reduction(const smipc_batch_t *batch)
{
    return ucs_list_head(&batch->copies, smipc_gpu_copy_t, link)->reduction;
}

/* The plain way to raise the flag: behind all that is on a stream. */
static inline bool smipc_raise_flag_on_stream(const smipc_batch_t *batch, CUstream stream)
{
    return smipc_cuda_check(
        smipc_stream_raise(batch->queue, stream, batch->flags_on_device, batch->sequence),
        batch->queue->has_wide_writes ? "cuStreamWriteValue64" : "cuStreamWriteValue32");
}

#endif
