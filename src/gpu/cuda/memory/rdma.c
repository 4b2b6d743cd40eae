#include "config.h"

#include "gpu/rdma.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/state.h"
#include "util/counters.h"

bool smipc_rdma_is_one_mapping(const smipc_buffer_t *buffer)
{
    static CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
        CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
        CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
    };
    const smipc_gpu_memory_t *memory = &buffer->memory;
    uint64_t base = 0;
    uint64_t size = 0;
    CUmemoryPool pool = NULL;
    unsigned is_capable = 0;
    void *values[] = {&base, &size, &pool, &is_capable};

    return memory->cu_context == NULL && !memory->may_be_on_host &&
           SMIPC_CUDA_TRY(cuPointerGetAttributes, sizeof(values) / sizeof(values[0]), attributes,
                          values, buffer->origin) &&
           pool == NULL && is_capable != 0 && memory->end <= base + size;
}

static smipc_rdma_writes_t ask_device(CUdevice device)
{
    int has_rdma = 0;
    int ordering = 0;
    int options = 0;

    if (!SMIPC_CUDA_TRY(cuDeviceGetAttribute, &has_rdma,
                        CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, device) ||
        !SMIPC_CUDA_TRY(cuDeviceGetAttribute, &ordering,
                        CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING, device) ||
        !SMIPC_CUDA_TRY(cuDeviceGetAttribute, &options,
                        CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS, device)) {
        return SMIPC_RDMA_UNKNOWN;
    }
    if (has_rdma == 0 || ordering >= CU_GPU_DIRECT_RDMA_WRITES_ORDERING_ALL_DEVICES) {
        return SMIPC_RDMA_ORDERED;
    }
    if ((options & CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) != 0) {
        return SMIPC_RDMA_FLUSHED;
    }
    /* A GPU that orders them for its own kernels needs no more, and offers no more. */
    return ordering >= CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER ? SMIPC_RDMA_ORDERED
                                                                : SMIPC_RDMA_UNSAFE;
}

bool smipc_rdma_can_flush(smipc_gpu_context_t *context)
{
    if (context->rdma_writes == SMIPC_RDMA_UNKNOWN) {
        context->rdma_writes = ask_device(context->device);
    }
    return context->rdma_writes == SMIPC_RDMA_ORDERED || context->rdma_writes == SMIPC_RDMA_FLUSHED;
}

/* For all GPUs, since a peer's waiting kernel may be the next to read the buffer. */
bool smipc_rdma_flush(smipc_gpu_context_t *context)
{
    if (context->rdma_writes != SMIPC_RDMA_FLUSHED) {
        return true;
    }
    if (!smipc_gpu_push_context(context)) {
        return false;
    }

    const bool is_flushed =
        SMIPC_CUDA(cuFlushGPUDirectRDMAWrites, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                   CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES);

    smipc_gpu_pop_context();
    smipc_counters.gpudirect_flushes++;
    return is_flushed;
}
