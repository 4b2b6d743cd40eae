/* Legacy IPC handles, and pointers into pools. A mapping holds the exporter's whole block, also
 * after it is freed. */
#include "config.h"

#include "fakecuda/driver.h"

#include <string.h>
#include <unistd.h>

#define EXPORT_MAGIC UINT64_C(0x66616b6563756461)

_Static_assert(sizeof(struct fake_export) == sizeof(CUipcMemHandle), "an export fills a handle");

static CUresult describe(CUdeviceptr address, enum fake_kind kind, void *handle)
{
    /* Like the real driver, describe the allocation whichever of its addresses is given. */
    const struct fake_region *const region = fake_region_find(address);
    if (region == NULL || region->kind != kind ||
        (region->pool != NULL && !region->pool->is_exported)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    const struct fake_export export = {.magic = EXPORT_MAGIC,
                                       .process = (uint64_t)getpid(),
                                       .buffer_id = region->buffer_id,
                                       .address = region->range.address,
                                       .size = region->range.size,
                                       .block_address = region->block->address,
                                       .block_size = region->block->size,
                                       .segment = region->block->segment,
                                       .device = region->device};
    memcpy(handle, &export, sizeof(export));
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return describe(address, FAKE_DEVICE, handle);
}

/* Two allocations that overlap in the exporter, or whose different blocks do, cannot both live. */
static bool exports_collide(const struct fake_export *first, const struct fake_export *second)
{
    if (first->segment == second->segment) {
        return fake_ranges_overlap((struct fake_range){first->address, first->size},
                                   (struct fake_range){second->address, second->size});
    }
    return first->process == second->process &&
           fake_ranges_overlap((struct fake_range){first->block_address, first->block_size},
                               (struct fake_range){second->block_address, second->block_size});
}

static CUresult map_export(const struct fake_export *export, CUmemoryPool pool,
                           CUdeviceptr *address)
{
    const uint64_t block = fake_addresses_take(export->block_size, FAKE_BLOCK_SIZE, true);
    if (block == 0) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (!fake_segment_map(export->segment, block + fake_shadow_offset, export->block_size)) {
        fake_addresses_give_back(block, export->block_size);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    *address = block + (export->address - export->block_address);
    struct fake_region *const region =
        fake_region_add(FAKE_IMPORT, (struct fake_range){*address, export->size},
                        pool == NULL ? fake_context() : NULL, export->device);
    region->pool = pool;
    region->origin = *export;
    region->opens = 1;
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_body(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_CONTEXT);
    CUcontext context = fake_context();
    struct fake_export export;
    memcpy(&export, &handle, sizeof(export));
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || export.magic != EXPORT_MAGIC) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (export.process == (uint64_t)getpid()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    const CUresult access = fake_peer_access(context->device, export.device);
    if (access != CUDA_SUCCESS) {
        return access;
    }
    for (size_t i = 0; i < fake_region_count; i++) {
        struct fake_region *const region = fake_regions[i];
        if (region->kind != FAKE_IMPORT || region->pool != NULL ||
            region->context->device != context->device) {
            continue;
        }
        if (region->context != context && region->device == export.device) {
            return CUDA_ERROR_INVALID_HANDLE;
        }
        if (memcmp(&region->origin, &export, sizeof(export)) == 0) {
            region->opens++;
            *address = region->range.address;
            return CUDA_SUCCESS;
        }
        if (exports_collide(&region->origin, &export)) {
            return CUDA_ERROR_ALREADY_MAPPED;
        }
    }
    return map_export(&export, NULL, address);
}

void fake_import_close(struct fake_region *region)
{
    const size_t size = region->origin.block_size;
    const uint64_t block =
        region->range.address - (region->origin.address - region->origin.block_address);
    fake_region_remove(region);
    fake_segment_unmap(block + fake_shadow_offset, size);
    fake_addresses_give_back(block, size);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    fake_queue_wait_spinning(fake_context());
    struct fake_region *const region = fake_region_starting_at(address, FAKE_IMPORT);
    if (region == NULL) {
        fake_abort("cuIpcCloseMemHandle of %p, which is not open", fake_pointer(address));
    }
    if (region->context != fake_context()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (--region->opens == 0) {
        fake_import_close(region);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemPoolExportToShareableHandle(void *descriptor, CUmemoryPool pool,
                                          CUmemAllocationHandleType type, unsigned long long flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    pool->is_exported = pool->is_exportable && flags == 0;
    return pool->is_exported ? fake_descriptor_export((struct fake_shared){.device = pool->device},
                                                      type, descriptor)
                             : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool *pool, void *descriptor,
                                            CUmemAllocationHandleType type,
                                            unsigned long long flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    struct fake_shared shared;
    if (flags != 0 || fake_descriptor_import(descriptor, type, &shared) != CUDA_SUCCESS ||
        shared.size != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *pool = fake_allocate_handle(sizeof(**pool));
    **pool = (struct CUmemPoolHandle_st){.device = shared.device, .is_imported = true};
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *accesses, size_t count)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const int device = count == 1 ? fake_device_of(accesses->location.id) : -1;
    const CUresult result =
        device >= 0 ? fake_peer_access(device, pool->device) : CUDA_ERROR_INVALID_VALUE;
    if (result == CUDA_SUCCESS) {
        pool->access_by_device |= 1U << device;
    }
    return result;
}

CUresult cuMemPoolExportPointer(CUmemPoolPtrExportData *data, CUdeviceptr address)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    return describe(address, FAKE_POOL, data);
}

CUresult cuMemPoolImportPointer(CUdeviceptr *address, CUmemoryPool pool,
                                CUmemPoolPtrExportData *data)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    struct fake_export export;
    memcpy(&export, data, sizeof(export));
    if (!pool->is_imported || pool->is_destroyed || export.magic != EXPORT_MAGIC) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    /* The real driver returns the same address again, and the first cuMemFree ends both. */
    for (size_t i = 0; i < fake_region_count; i++) {
        const struct fake_region *const region = fake_regions[i];
        if (region->kind == FAKE_IMPORT && region->pool != NULL &&
            region->origin.segment == export.segment && exports_collide(&region->origin, &export)) {
            fake_abort("pool memory is imported over an earlier import");
        }
    }
    return map_export(&export, pool, address);
}

size_t fakecuda_open_handles(void)
{
    size_t count = 0;
    pthread_mutex_lock(&fake_lock);
    for (size_t i = 0; i < fake_region_count; i++) {
        count += fake_regions[i]->kind == FAKE_IMPORT;
    }
    pthread_mutex_unlock(&fake_lock);
    return count;
}
