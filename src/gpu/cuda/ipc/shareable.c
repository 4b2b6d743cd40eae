#include "config.h"

#include "gpu/cuda/ipc/shareable.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/ipc/mirror.h"
#include "gpu/cuda/state.h"

#include <errno.h>

#define SHARE(name, ...) smipc_shareable_check((int)smipc_cuda.name(__VA_ARGS__), #name)

_Static_assert(sizeof(CUipcMemHandle) == SMIPC_HANDLE_SIZE, "a record holds a handle");
_Static_assert(sizeof(CUmemPoolPtrExportData) == SMIPC_FD_NOTE_SIZE, "a note holds a pointer");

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

bool smipc_shareable_get_reservation(smipc_allocation_t *allocation)
{
    CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    uint64_t base = 0;
    uint64_t size = 0;
    void *values[] = {&base, &size};

    if (!SHARE(cuPointerGetAttributes, 2, attributes, values, allocation->base)) {
        return false;
    }
    /* A reservation need only consist of the host's pages. */
    allocation->vmm.reserved_base = base - base % SMIPC_GPU_PAGE;
    allocation->vmm.reserved_size = smipc_round_up(base % SMIPC_GPU_PAGE + size, SMIPC_GPU_PAGE);
    return base <= allocation->base && allocation->base + allocation->size <= base + size;
}

/* For a call that makes or takes a descriptor. No error code says that the process had none left,
 * which will pass and gets no warning here. */
static smipc_answer_t judge(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS && smipc_fd_is_scarce()) {
        return SMIPC_ANSWER_LATER;
    }
    return smipc_shareable_check((int)result, call) ? SMIPC_ANSWER_SENT : SMIPC_ANSWER_NEVER;
}

#define JUDGE(name, ...) judge(smipc_cuda.name(__VA_ARGS__), #name)

static smipc_answer_t export_mapping(uint64_t base, int *descriptor)
{
    CUmemGenericAllocationHandle memory = 0;

    if (!SHARE(cuMemRetainAllocationHandle, &memory, (void *)(uintptr_t)base)) {
        return SMIPC_ANSWER_NEVER;
    }

    const smipc_answer_t answer =
        JUDGE(cuMemExportToShareableHandle, descriptor, memory, by_descriptor, 0);

    SMIPC_CUDA_TRY(cuMemRelease, memory);
    return answer;
}

/* The note names the allocation within the pool, which has to be exported first. An allocation that
 * has just been freed has no pool. */
static smipc_answer_t export_from_pool(uint64_t base, int *descriptor, void *note)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE;
    CUmemoryPool pool = NULL;
    void *value = &pool;

    if (!SHARE(cuPointerGetAttributes, 1, &attribute, &value, base) || pool == NULL) {
        return SMIPC_ANSWER_NEVER;
    }

    const smipc_answer_t answer =
        JUDGE(cuMemPoolExportToShareableHandle, descriptor, pool, by_descriptor, 0);

    if (answer == SMIPC_ANSWER_SENT && !SHARE(cuMemPoolExportPointer, note, base)) {
        smipc_fd_close(descriptor);
        return SMIPC_ANSWER_NEVER;
    }
    return answer;
}

smipc_answer_t smipc_shareable_export(const smipc_allocation_t *allocation,
                                      smipc_fd_parcel_t *parcel)
{
    int descriptor = -1;
    const smipc_answer_t answer =
        allocation->sharing == SMIPC_SHARED_BY_POOL
            ? export_from_pool(allocation->base, &descriptor, parcel->label.note)
            : export_mapping(allocation->base, &descriptor);

    parcel->descriptor = answer == SMIPC_ANSWER_SENT ? descriptor : -1;
    return answer;
}

smipc_answer_t smipc_shareable_send(const smipc_fd_parcel_t *parcel, int local_rank)
{
    if (smipc_fd_try_send(&smipc_segment.header->ranks[local_rank].fd_address, parcel)) {
        return SMIPC_ANSWER_SENT;
    }
    return smipc_fd_error_passes(errno) ? SMIPC_ANSWER_LATER : SMIPC_ANSWER_NEVER;
}

static CUmemAccessDesc access_for(const smipc_gpu_context_t *context)
{
    return (CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, context->device},
                             CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

static void map_in_mirror(const smipc_gpu_context_t *context, smipc_import_t *import,
                          CUmemGenericAllocationHandle memory)
{
    const CUmemAccessDesc access = access_for(context);
    const size_t size = import->allocation.size;
    uint64_t address = 0;

    if (!smipc_shareable_check((int)smipc_mirror_enter(context, import, &address),
                               "cuMemAddressReserve")) {
        return;
    }
    if (SHARE(cuMemMap, address, size, 0, memory, 0)) {
        if (SHARE(cuMemSetAccess, address, size, &access, 1)) {
            import->mapped_at = address;
            return;
        }
        SMIPC_CUDA_TRY(cuMemUnmap, address, size);
    }
    smipc_mirror_leave(import);
}

static smipc_answer_t map_vmm(const smipc_gpu_context_t *context, smipc_import_t *import,
                              const smipc_fd_parcel_t *parcel)
{
    CUmemGenericAllocationHandle memory = 0;
    const smipc_answer_t answer = JUDGE(cuMemImportFromShareableHandle, &memory,
                                        (void *)(intptr_t)parcel->descriptor, by_descriptor);

    if (answer == SMIPC_ANSWER_SENT) {
        map_in_mirror(context, import, memory);
        SMIPC_CUDA_TRY(cuMemRelease, memory);
    }
    return answer;
}

/* The driver gives all imports of one pool the same handle, and counts them. */
static smipc_answer_t map_from_pool(const smipc_gpu_context_t *context, smipc_import_t *import,
                                    const smipc_fd_parcel_t *parcel)
{
    const CUmemAccessDesc access = access_for(context);
    CUmemoryPool pool = NULL;
    CUdeviceptr address = 0;
    const smipc_answer_t answer =
        pool_imports != 0 && pool_importer != context
            ? SMIPC_ANSWER_NEVER
            : JUDGE(cuMemPoolImportFromShareableHandle, &pool, (void *)(intptr_t)parcel->descriptor,
                    by_descriptor, 0);

    if (answer != SMIPC_ANSWER_SENT) {
        return answer;
    }
    /* The allocation may have been freed since the exporter answered, which is no cause to warn. */
    if (!SHARE(cuMemPoolSetAccess, pool, &access, 1) ||
        !SMIPC_CUDA_TRY(cuMemPoolImportPointer, &address, pool, (void *)parcel->label.note)) {
        SMIPC_CUDA_TRY(cuMemPoolDestroy, pool);
        return SMIPC_ANSWER_NEVER;
    }
    import->mapped_at = address;
    import->pool = pool;
    pool_importer = context;
    pool_imports++;
    return answer;
}

smipc_map_result_t smipc_shareable_map(smipc_gpu_context_t *context, smipc_import_t *import,
                                       const smipc_fd_parcel_t *parcel)
{
    if (parcel->descriptor < 0 || (import->allocation.sharing == SMIPC_SHARED_BY_POOL
                                       ? map_from_pool
                                       : map_vmm)(context, import, parcel) == SMIPC_ANSWER_LATER) {
        return SMIPC_MAP_BLOCKED;
    }
    return import->mapped_at != 0 ? SMIPC_MAPPED : SMIPC_MAP_REFUSED;
}

void smipc_shareable_unmap(smipc_import_t *import)
{
    if (import->allocation.sharing == SMIPC_SHARED_BY_HANDLE) {
        SMIPC_CUDA_BLOCKING(SMIPC_CUDA_TRY(cuIpcCloseMemHandle, import->mapped_at));
    } else if (import->allocation.sharing == SMIPC_SHARED_BY_VMM) {
        SMIPC_CUDA_TRY(cuMemUnmap, import->mapped_at, import->allocation.size);
        smipc_mirror_leave(import);
    } else {
        SMIPC_CUDA_TRY(cuMemFree, import->mapped_at);
        SMIPC_CUDA_TRY(cuMemPoolDestroy, import->pool);
        pool_imports--;
    }
    import->mapped_at = 0;
}
