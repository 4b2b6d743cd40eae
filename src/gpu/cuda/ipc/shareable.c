#include "config.h"

#include "gpu/cuda/ipc/shareable.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/state.h"

#include <errno.h>
#include <unistd.h>

#define SHARE(name, ...) smipc_shareable_check((int)smipc_cuda.name(__VA_ARGS__), #name)

_Static_assert(sizeof(CUipcMemHandle) == SMIPC_HANDLE_SIZE, "a record holds a handle");

static const CUmemAllocationHandleType by_descriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/* A pointer into a pool is imported once for the whole process, and its imports are not counted. */
static const smipc_gpu_context_t *pool_importer;
static size_t pool_imports;

bool smipc_shareable_check(int result, const char *call)
{
    static bool has_warned;

    if (result != CUDA_SUCCESS && !has_warned) {
        has_warned = true;
        smipc_warn("ipc-refused", call, smipc_cuda_error_name((CUresult)result));
    }
    return result == CUDA_SUCCESS;
}

bool smipc_shareable_get_handle(smipc_gpu_context_t *context, smipc_allocation_t *allocation)
{
    if (!smipc_gpu_push_context(context)) {
        return false;
    }

    const bool has_handle = SHARE(cuIpcGetMemHandle, (void *)allocation->handle, allocation->base);

    smipc_gpu_pop_context();
    return has_handle;
}

/* The label's words are the mappings' sizes. */
static bool export_mapping(const smipc_part_t *part, smipc_fd_bundle_t *bundle)
{
    CUmemGenericAllocationHandle memory = 0;

    if (!SHARE(cuMemRetainAllocationHandle, &memory, (void *)(uintptr_t)part->base)) {
        return false;
    }

    const bool is_exported = SHARE(cuMemExportToShareableHandle, &bundle->descriptor[bundle->count],
                                   memory, by_descriptor, 0);

    SMIPC_CUDA_TRY(cuMemRelease, memory);
    bundle->label.words[bundle->count] = part->size;
    return is_exported;
}

/* The label's words name the allocation within the pool, which has to be exported first. */
static bool export_from_pool(const smipc_part_t *part, smipc_fd_bundle_t *bundle)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
    CUmemoryPool pool = NULL;
    void *value = &pool;

    if (!SHARE(cuPointerGetAttributes, 1, &attribute, &value, part->base) ||
        !SHARE(cuMemPoolExportToShareableHandle, bundle->descriptor, pool, by_descriptor, 0)) {
        return false;
    }
    if (!SHARE(cuMemPoolExportPointer, (void *)bundle->label.words, part->base)) {
        smipc_require(close(bundle->descriptor[0]) == 0, "close");
        return false;
    }
    return true;
}

smipc_answer_t smipc_shareable_send(const smipc_allocation_t *allocation, const smipc_part_t *parts,
                                    size_t count, int local_rank)
{
    smipc_fd_bundle_t bundle = {.label = {.sender = (uint64_t)smipc_segment.self,
                                          .subject = allocation->id,
                                          .count = count}};
    smipc_answer_t answer = SMIPC_ANSWER_NEVER;

    while (bundle.count < count && (allocation->sharing == SMIPC_SHARED_BY_POOL
                                        ? export_from_pool
                                        : export_mapping)(&parts[bundle.count], &bundle)) {
        bundle.count++;
    }
    if (bundle.count == count) {
        if (smipc_fd_try_send(&smipc_segment.header->ranks[local_rank].fd_address, &bundle)) {
            answer = SMIPC_ANSWER_SENT;
        } else if (errno == EAGAIN) {
            answer = SMIPC_ANSWER_LATER;
        }
    }
    smipc_fd_bundle_close(&bundle);
    return answer;
}

static CUmemAccessDesc access_for(const smipc_gpu_context_t *context)
{
    return (CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, context->device},
                             CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

static bool map_part(CUdeviceptr address, size_t size, int descriptor)
{
    CUmemGenericAllocationHandle memory = 0;

    if (!SHARE(cuMemImportFromShareableHandle, &memory, (void *)(intptr_t)descriptor,
               by_descriptor)) {
        return false;
    }

    const bool is_mapped = SHARE(cuMemMap, address, size, 0, memory, 0);

    SMIPC_CUDA_TRY(cuMemRelease, memory);
    return is_mapped;
}

static void unmap_parts(CUdeviceptr address, size_t mapped, size_t reserved)
{
    if (mapped == 0 || SMIPC_CUDA_TRY(cuMemUnmap, address, mapped)) {
        SMIPC_CUDA_TRY(cuMemAddressFree, address, reserved);
    }
}

static bool map_parts(const smipc_gpu_context_t *context, smipc_import_t *import,
                      const smipc_fd_bundle_t *bundle)
{
    const CUmemAccessDesc access = access_for(context);
    const size_t size = import->allocation.size;
    CUdeviceptr address = 0;
    size_t mapped = 0;

    if (!SHARE(cuMemAddressReserve, &address, size, 0, 0, 0)) {
        return false;
    }
    for (size_t i = 0; i < bundle->count &&
                       map_part(address + mapped, bundle->label.words[i], bundle->descriptor[i]);
         i++) {
        mapped += bundle->label.words[i];
    }
    if (mapped != size || !SHARE(cuMemSetAccess, address, size, &access, 1)) {
        unmap_parts(address, mapped, size);
        return false;
    }
    import->mapped_at = address;
    return true;
}

/* The driver gives all imports of one pool the same handle, and counts them. */
static bool map_from_pool(const smipc_gpu_context_t *context, smipc_import_t *import,
                          const smipc_fd_bundle_t *bundle)
{
    const CUmemAccessDesc access = access_for(context);
    CUmemoryPool pool = NULL;
    CUdeviceptr address = 0;

    if ((pool_imports != 0 && pool_importer != context) ||
        !SHARE(cuMemPoolImportFromShareableHandle, &pool, (void *)(intptr_t)bundle->descriptor[0],
               by_descriptor, 0)) {
        return false;
    }
    /* The allocation may have been freed since the exporter answered, which is no cause to warn. */
    if (!SHARE(cuMemPoolSetAccess, pool, &access, 1) ||
        !SMIPC_CUDA_TRY(cuMemPoolImportPointer, &address, pool, (void *)bundle->label.words)) {
        SMIPC_CUDA_TRY(cuMemPoolDestroy, pool);
        return false;
    }
    import->mapped_at = address;
    import->pool = pool;
    pool_importer = context;
    pool_imports++;
    return true;
}

bool smipc_shareable_map(smipc_gpu_context_t *context, smipc_import_t *import,
                         const smipc_fd_bundle_t *bundle)
{
    return bundle->count == bundle->label.count &&
           (import->allocation.sharing == SMIPC_SHARED_BY_POOL ? map_from_pool : map_parts)(
               context, import, bundle);
}

void smipc_shareable_unmap(smipc_import_t *import)
{
    if (import->allocation.sharing == SMIPC_SHARED_BY_HANDLE) {
        SMIPC_CUDA_BLOCKING(SMIPC_CUDA_TRY(cuIpcCloseMemHandle, import->mapped_at));
    } else if (import->allocation.sharing == SMIPC_SHARED_BY_VMM) {
        unmap_parts(import->mapped_at, import->allocation.size, import->allocation.size);
    } else {
        SMIPC_CUDA_TRY(cuMemFree, import->mapped_at);
        SMIPC_CUDA_TRY(cuMemPoolDestroy, import->pool);
        pool_imports--;
    }
    import->mapped_at = 0;
}
