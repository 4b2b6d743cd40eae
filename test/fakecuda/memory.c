/* Device, pool, managed, pinned and registered memory. */
#include "config.h"

#include "fakecuda/driver.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Allocations up to this size share blocks, and IPC then shares the whole block. */
#define SMALL_ALLOCATION (FAKE_BLOCK_SIZE / 2)
#define ALLOCATION_ALIGNMENT 512

struct pool_free {
    struct fake_work work;
    CUdeviceptr address;
};

static struct CUmemPoolHandle_st default_pools[FAKE_MAX_DEVICES];

/* The lowest gap in a block that holds allocations of the same owner, or 0. */
static uint64_t find_gap(const struct fake_region *wanted, struct fake_block **block)
{
    const size_t size = wanted->range.size;
    for (size_t i = 0; i < fake_region_count && size <= SMALL_ALLOCATION; i++) {
        const struct fake_region *const region = fake_regions[i];
        if (region->kind != wanted->kind || region->context != wanted->context ||
            region->device != wanted->device || region->pool != wanted->pool ||
            region->range.size > SMALL_ALLOCATION) {
            continue;
        }
        *block = region->block;
        const uint64_t start = (*block)->address;
        if ((i == 0 || fake_regions[i - 1]->block != *block) &&
            start + size <= region->range.address) {
            return start;
        }
        const uint64_t after =
            fake_round_up(region->range.address + region->range.size, ALLOCATION_ALIGNMENT);
        const bool last = i + 1 == fake_region_count || fake_regions[i + 1]->block != *block;
        if (after + size <= (last ? start + FAKE_BLOCK_SIZE : fake_regions[i + 1]->range.address)) {
            return after;
        }
    }
    return 0;
}

static struct fake_block *create_block(int device, size_t size)
{
    struct fake_block block = {.device = device, .size = fake_round_up(size, FAKE_BLOCK_SIZE)};
    void *anchor = NULL;
    if (block.size < size ||
        fake_segment_create(device, block.size, &block.segment, &anchor) != CUDA_SUCCESS) {
        return NULL;
    }
    block.address = fake_addresses_take(block.size, FAKE_BLOCK_SIZE, false);
    const bool mapped =
        block.address != 0 &&
        fake_segment_map(block.segment, block.address + fake_shadow_offset, block.size);
    fake_segment_release(anchor);
    return mapped ? memcpy(fake_allocate(sizeof(block)), &block, sizeof(block)) : NULL;
}

static CUresult allocate_on_device(struct fake_region wanted, CUdeviceptr *address)
{
    if (wanted.range.size == 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    struct fake_block *block = NULL;
    wanted.range.address = find_gap(&wanted, &block);
    if (wanted.range.address == 0) {
        block = create_block(wanted.device, wanted.range.size);
        if (block == NULL) {
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        wanted.range.address = block->address;
    }
    struct fake_region *const region =
        fake_region_add(wanted.kind, wanted.range, wanted.context, wanted.device);
    region->pool = wanted.pool;
    region->block = block;
    block->references++;
    *address = wanted.range.address;
    return CUDA_SUCCESS;
}

void fake_memory_release(struct fake_region *region)
{
    const struct fake_region old = *region;
    if (old.kind == FAKE_IMPORT) {
        fake_import_close(region);
        return;
    }
    fake_region_remove(region);
    if (old.block != NULL && --old.block->references == 0) {
        fake_segment_unmap(old.block->address + fake_shadow_offset, old.block->size);
        fake_addresses_give_back(old.block->address, old.block->size);
        free(old.block);
    }
    if ((old.kind == FAKE_MANAGED || old.kind == FAKE_PINNED) &&
        munmap(fake_pointer(old.range.address), old.range.size) != 0) {
        fake_abort("munmap: %s", strerror(errno));
    }
}

/* Like the real calls, this waits for all of the context's work, related or not. */
static CUresult wait_and_release(uint64_t address, enum fake_kind kind)
{
    struct fake_region *region = fake_region_starting_at(address, kind);
    if (region == NULL) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    CUcontext context = region->context != NULL ? region->context : fake_context();
    if (context != NULL) {
        fake_queue_wait_context(context);
        if (context->sticky_error != CUDA_SUCCESS) {
            return context->sticky_error;
        }
    }
    region = fake_region_starting_at(address, kind);
    if (region == NULL) {
        fake_abort("two threads free %p", fake_pointer(address));
    }
    fake_memory_release(region);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    *available = fake_memory_free(fake_context()->device);
    *total = fake_memory_total();
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return allocate_on_device((struct fake_region){.kind = FAKE_DEVICE,
                                                   .range.size = size,
                                                   .context = fake_context(),
                                                   .device = fake_context()->device},
                              address);
}

CUresult cuMemFree_body(CUdeviceptr address)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_INIT);
    struct fake_region *const region = fake_region_find(address);
    if (region == NULL) {
        return address == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    }
    if (region->kind == FAKE_IMPORT && region->pool != NULL) {
        fake_import_close(region); /* waits for nothing */
        return CUDA_SUCCESS;
    }
    const bool other = region->kind == FAKE_POOL || region->kind == FAKE_MANAGED;
    return wait_and_release(address, other ? region->kind : FAKE_DEVICE);
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream handle)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUstream stream = NULL;
    const CUresult result = fake_stream_resolve(handle, &stream);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    const int device = stream->context->device;
    return allocate_on_device((struct fake_region){.kind = FAKE_POOL,
                                                   .range.size = size,
                                                   .pool = &default_pools[device],
                                                   .device = device},
                              address);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const int device = fake_device_of(properties->location.id);
    if (device < 0 || properties->allocType != CU_MEM_ALLOCATION_TYPE_PINNED) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *pool = fake_allocate_handle(sizeof(**pool));
    (*pool)->device = device;
    (*pool)->is_exportable = properties->handleTypes == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    if (pool->is_destroyed) {
        fake_abort("a pool is destroyed twice");
    }
    pool->is_destroyed = true;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream handle)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    (void)handle;
    return allocate_on_device(
        (struct fake_region){
            .kind = FAKE_POOL, .range.size = size, .pool = pool, .device = pool->device},
        address);
}

static CUresult run_pool_free(struct fake_work *work)
{
    const CUdeviceptr address = ((struct pool_free *)work)->address;
    pthread_mutex_lock(&fake_lock);
    struct fake_region *const region = fake_region_starting_at(address, FAKE_POOL);
    if (region == NULL) {
        fake_abort("pool memory at %p is freed twice", fake_pointer(address));
    }
    fake_memory_release(region);
    pthread_mutex_unlock(&fake_lock);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync_body(CUdeviceptr address, CUstream handle)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_INIT);
    CUstream stream = NULL;
    const CUresult result = fake_stream_resolve(handle, &stream);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (fake_region_starting_at(address, FAKE_POOL) == NULL) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    struct pool_free *const pool_free = fake_allocate(sizeof(*pool_free));
    *pool_free = (struct pool_free){.work.run = run_pool_free, .address = address};
    fake_queue_add(stream, &pool_free->work);
    return CUDA_SUCCESS;
}

CUresult fake_allocate_on_host(enum fake_kind kind, size_t size, void **pointer)
{
    if (size == 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    void *const memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    fake_region_add(kind, (struct fake_range){(uintptr_t)memory, size}, fake_context(),
                    fake_context()->device);
    *pointer = memory;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    void *pointer = NULL;
    const CUresult result = fake_allocate_on_host(FAKE_MANAGED, size, &pointer);
    *address = (uintptr_t)pointer;
    return result;
}

CUresult cuMemAllocHost(void **pointer, size_t size)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    return fake_allocate_on_host(FAKE_PINNED, size, pointer);
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    (void)flags;
    return fake_allocate_on_host(FAKE_PINNED, size, pointer);
}

CUresult cuMemFreeHost(void *pointer)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    return wait_and_release((uintptr_t)pointer, FAKE_PINNED);
}

/* Linux pins writable private and in-memory mappings for DMA, but not a shared one of a file. */
static bool can_pin(struct fake_range range)
{
    FILE *const maps = fopen("/proc/self/maps", "re");
    if (maps == NULL) {
        return false;
    }
    uint64_t checked = range.address;
    char line[512];
    while (checked < range.address + range.size && fgets(line, sizeof(line), maps) != NULL) {
        char *field = NULL;
        const uint64_t begin = strtoull(line, &field, 16);
        const uint64_t end = *field == '-' ? strtoull(field + 1, &field, 16) : 0;
        if (checked < begin || checked >= end) {
            continue;
        }
        const bool in_memory = strstr(field, " /memfd:") != NULL ||
                               strstr(field, " /dev/") != NULL || strstr(field, " /SYSV") != NULL;
        if (strncmp(field, " rw", 3) != 0 || (field[4] == 's' && !in_memory)) {
            break;
        }
        checked = end;
    }
    (void)fclose(maps);
    return checked >= range.address + range.size;
}

CUresult cuMemHostRegister(void *pointer, size_t size, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    const struct fake_range range = {(uintptr_t)pointer, size};
    if (size == 0 || !can_pin(range)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (fake_region_any_in(range)) {
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    fake_region_add(FAKE_REGISTERED, range, fake_context(), fake_context()->device)->portable =
        (flags & CU_MEMHOSTREGISTER_PORTABLE) != 0;
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *pointer)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    if (fake_region_find((uintptr_t)pointer) == NULL) {
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    }
    return wait_and_release((uintptr_t)pointer, FAKE_REGISTERED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *pointer, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    const struct fake_region *const region = fake_region_find((uintptr_t)pointer);
    if (flags != 0 || region == NULL || fake_is_device_address((uintptr_t)pointer) ||
        !fake_region_reachable(region, fake_context())) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *address = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}
