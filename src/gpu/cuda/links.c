#include "config.h"

#include "gpu/cuda/links.h"

#include "gpu/cuda/driver/nvml.h"
#include "util/tuning.h"

bool smipc_find_device(uint64_t gpu, CUdevice *device)
{
    int count = 0;

    SMIPC_CUDA_TRY(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUuuid uuid;

        if (SMIPC_CUDA_TRY(cuDeviceGet, device, ordinal) &&
            SMIPC_CUDA_TRY(cuDeviceGetUuid, &uuid, *device) && smipc_gpu_digest(&uuid) == gpu) {
            return true;
        }
    }
    return false;
}

/* CUDA does not name the link, but only NVLink carries atomic operations. Of a GPU that
 * CUDA_VISIBLE_DEVICES hides it says nothing, whereas NVML sees all. */
static bool is_pcie(const smipc_gpu_context_t *context, uint64_t gpu)
{
    CUdevice peer = 0;
    CUuuid own;
    int has_atomics = 0;

    if (smipc_tuning.assume_pcie != 0) {
        return true;
    }
    if (smipc_find_device(gpu, &peer)) {
        return SMIPC_CUDA_TRY(cuDeviceGetP2PAttribute, &has_atomics,
                              CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, context->device,
                              peer) &&
               has_atomics == 0;
    }
    if (!SMIPC_CUDA_TRY(cuDeviceGetUuid, &own, context->device)) {
        return false;
    }

    const smipc_nvml_gpus_t *gpus = smipc_nvml_gpus();

    for (unsigned i = 0; i < gpus->count; i++) {
        if (smipc_gpu_digest(&gpus->uuid[i]) == gpu) {
            return smipc_nvml_lacks_nvlink(&own, &gpus->uuid[i]);
        }
    }
    return false;
}

smipc_link_t smipc_link_to(smipc_gpu_context_t *context, uint64_t gpu)
{
    for (size_t i = 0; i < context->link_count; i++) {
        if (context->links[i].gpu == gpu) {
            return context->links[i];
        }
    }

    const smipc_link_t link = {gpu, (uint32_t)(context->link_count % SMIPC_LINK_STREAMS),
                               is_pcie(context, gpu)};

    context->links = smipc_reallocate(context->links, (context->link_count + 1) * sizeof(link));
    context->links[context->link_count++] = link;
    return link;
}

void smipc_link_note(smipc_gpu_context_t *context, uint64_t gpu, bool works)
{
    smipc_link_summary_t *summary = &context->link_summary;

    if (works) {
        summary->has_pcie |= smipc_link_to(context, gpu).is_pcie;
    } else if (summary->missing_count < SMIPC_MISSING_LINKS) {
        summary->missing[summary->missing_count++] = gpu;
    }
}

const smipc_link_summary_t *smipc_gpu_links(const smipc_gpu_context_t *context)
{
    return &context->link_summary;
}

/* Over PCIe a write is posted, but a read waits for its answer. Either carries little for each
 * block of a strided layout, so if only one end is strided, that end should copy. */
bool smipc_link_prefers_push(smipc_gpu_context_t *context, uint64_t gpu, const smipc_shape_t *from,
                             const smipc_shape_t *to, size_t length)
{
    const bool writes_are_faster =
        smipc_shape_is_contiguous(from)
            ? smipc_shape_is_contiguous(to) && length >= smipc_tuning.pcie_push_min
            : length >= smipc_tuning.pcie_strided_push_min;

    return writes_are_faster && gpu != context->gpu && smipc_link_to(context, gpu).is_pcie;
}
