/* A way to make a batch of GPU copies. copy_engines/table.c lists them. */
#ifndef SMIPC_DEVICE_COPY_ENGINE_H
#define SMIPC_DEVICE_COPY_ENGINE_H

#include "device/state.h"

/* The batch is the queue's submitted copies. Both functions run with the context current. */
typedef struct smipc_copy_engine {
    const char *name;
    /* The nanoseconds that the batch would take, or INFINITY if this engine cannot or should not
     * make it. `to_beat` is the least cost of the engines before it; the cheapest gets the batch.
     */
    double (*cost)(smipc_gpu_context_t *context, const smipc_queue_t *queue, double to_beat);
    /* Puts the batch on the queue's stream, and has the GPU write `sequence` to the queue's flag
     * once every byte has landed. Must not wait for the GPU. False after an error has been
     * reported, and then the flag must not be raised. */
    bool (*submit)(smipc_gpu_context_t *context, smipc_queue_t *queue, uint64_t sequence);
} smipc_copy_engine_t;

/* The plain way to raise the flag: behind all that is on the stream. */
static inline bool smipc_raise_flag_on_stream(const smipc_queue_t *queue, uint64_t sequence)
{
    return SMIPC_CUDA(cuStreamWriteValue64, queue->stream, queue->flag_on_device, sequence,
                      CU_STREAM_WRITE_VALUE_DEFAULT);
}

#endif
