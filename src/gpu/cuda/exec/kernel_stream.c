#include "config.h"

#include "gpu/cuda/exec/kernel_stream.h"

#include "gpu/cuda/owner.h"

bool smipc_stream_create(CUstream *stream)
{
    CUstream created = NULL;
    int lowest = 0;
    int highest = 0;

    if (!SMIPC_CUDA_TRY(cuCtxGetStreamPriorityRange, &lowest, &highest) ||
        !SMIPC_CUDA_TRY(cuStreamCreateWithPriority, &created, CU_STREAM_NON_BLOCKING, highest)) {
        return false;
    }
    *stream = created;
    return true;
}

/* In halves the low one goes first, so that the word never stands too high. */
CUresult smipc_stream_raise(const smipc_queue_t *queue, CUstream stream, CUdeviceptr flag,
                            uint64_t value)
{
    if (queue->has_wide_writes) {
        return smipc_cuda.cuStreamWriteValue64(stream, flag, value, CU_STREAM_WRITE_VALUE_DEFAULT);
    }

    const CUresult result = smipc_cuda.cuStreamWriteValue32(stream, flag, (uint32_t)value,
                                                            CU_STREAM_WRITE_VALUE_DEFAULT);

    return result != CUDA_SUCCESS || value >> 32 == 0
               ? result
               : smipc_cuda.cuStreamWriteValue32(stream, flag + sizeof(uint32_t),
                                                 (uint32_t)(value >> 32),
                                                 CU_STREAM_WRITE_VALUE_DEFAULT);
}

bool smipc_kernel_stream_open(smipc_queue_t *queue)
{
    return queue->kernels.handle != NULL || smipc_stream_create(&queue->kernels.handle);
}

CUdeviceptr smipc_kernel_gate(const smipc_gpu_context_t *context, const smipc_queue_t *queue)
{
    return context->gates + queue->route * sizeof(smipc_gate_t);
}

smipc_pass_t smipc_kernel_pass(const smipc_gpu_context_t *context, smipc_queue_t *queue)
{
    smipc_kernel_stream_t *stream = &queue->kernels;

    /* Tickets wrap around. 0 stands for none. */
    do {
        stream->last_ticket++;
    } while (stream->last_ticket == 0 ||
             SMIPC_IS_WITHDRAWN(stream->last_ticket, stream->withdrawn_ticket));
    return (smipc_pass_t){smipc_kernel_gate(context, queue), stream->last_ticket};
}

smipc_signal_t smipc_kernel_signal(const smipc_batch_t *batch)
{
    const smipc_gpu_copy_t *copy = NULL;
    bool stays_on_gpu = batch->queue->route == SMIPC_ROUTE_SAME_GPU;

    ucs_list_for_each(copy, &batch->copies, link)
    {
        stays_on_gpu = stays_on_gpu && copy->to.may_be_on_host == 0;
    }
    return (smipc_signal_t){batch->flags_on_device, batch->sequence,
                            stays_on_gpu ? SMIPC_SCOPE_GPU : SMIPC_SCOPE_SYSTEM};
}

bool smipc_kernel_launch(smipc_gpu_context_t *context, smipc_queue_t *queue, smipc_kernel_t kernel,
                         uint64_t blocks, unsigned threads, const void *argument)
{
    void *arguments[] = {(void *)argument};

    smipc_owner_take(context);
    return SMIPC_CUDA(cuLaunchKernel, context->kernels[kernel],
                      (unsigned)smipc_min(blocks, context->full_grid), 1, 1, threads, 1, 1, 0,
                      queue->kernels.handle, arguments, NULL);
}

/* A stream's operations on values need no compute units. */
bool smipc_kernel_withdraw(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    smipc_queue_t *queue = batch->queue;
    const CUdeviceptr gate = smipc_kernel_gate(context, queue);

    if (!SMIPC_CUDA_TRY(cuStreamWriteValue32, queue->stream,
                        gate + offsetof(smipc_gate_t, withdrawn), batch->ticket,
                        CU_STREAM_WRITE_VALUE_DEFAULT)) {
        return false;
    }
    queue->kernels.withdrawn_ticket = batch->ticket;
    queue->kernels.withdrawals++;
    return SMIPC_CUDA_TRY(cuStreamWaitValue32, queue->stream,
                          gate + offsetof(smipc_gate_t, running), 0, CU_STREAM_WAIT_VALUE_EQ) &&
           smipc_cuda_try(
               smipc_stream_raise(queue, queue->stream,
                                  batch->flags_on_device + offsetof(smipc_batch_flags_t, withdrawn),
                                  batch->sequence),
               "cuStreamWriteValue32 or cuStreamWriteValue64");
}

size_t smipc_kernels_stuck(smipc_queue_t *queue)
{
    smipc_kernel_stream_t *stream = &queue->kernels;

    /* An error shows again at the next launch. */
    if (stream->withdrawals != 0 &&
        smipc_cuda.cuStreamQuery(stream->handle) != CUDA_ERROR_NOT_READY) {
        stream->withdrawals = 0;
    }
    return stream->withdrawals;
}
