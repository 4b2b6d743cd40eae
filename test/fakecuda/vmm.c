/* Virtual memory management: reserved address ranges with chunks mapped into them. */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct chunk {
    int segment;
    int device;
    size_t size;
    void *anchor;
    bool is_exportable;
};

struct reservation {
    struct fake_range range;
    struct reservation *next;
};

/* A thread amid cuMemUnmap or cuMemExportToShareableHandle. */
struct call {
    int segment;
    bool is_unmap;
    struct call *next;
};

static struct reservation *reservations;
static struct call *calls;

/* Lets go of the lock for FAKECUDA_OVERLAP_US. Driver 580 crashes where this aborts. */
static void linger(int segment, bool is_unmap)
{
    const uint64_t duration = fake_setting("FAKECUDA_OVERLAP_US", 0);
    if (duration == 0) {
        return;
    }
    for (const struct call *other = calls; other != NULL; other = other->next) {
        if (other->segment == segment && other->is_unmap != is_unmap) {
            fake_abort("memory is exported while another thread unmaps it");
        }
    }
    struct call *const own = fake_allocate(sizeof(*own));
    *own = (struct call){segment, is_unmap, calls};
    calls = own;
    pthread_mutex_unlock(&fake_lock);
    usleep((useconds_t)duration);
    pthread_mutex_lock(&fake_lock);
    struct call **link = &calls;
    while (*link != own) {
        link = &(*link)->next;
    }
    *link = own->next;
    free(own);
}

static bool is_granular(uint64_t value)
{
    return value % FAKE_BLOCK_SIZE == 0;
}

/* A device, FAKE_HOST_DEVICE or -1. */
static int device_at(const CUmemLocation *location)
{
    if (location->type == CU_MEM_LOCATION_TYPE_DEVICE) {
        return fake_device_of(location->id);
    }
    return location->type == CU_MEM_LOCATION_TYPE_INVALID ? -1 : FAKE_HOST_DEVICE;
}

/* Whether chunks cover the range exactly. */
static bool is_mapped(CUdeviceptr address, size_t size)
{
    const uint64_t end = address + size;
    while (address < end) {
        const struct fake_region *const region = fake_region_starting_at(address, FAKE_VMM);
        if (region == NULL) {
            return false;
        }
        address += region->range.size;
    }
    return size > 0 && address == end;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    (void)option;
    *granularity = FAKE_BLOCK_SIZE;
    return device_at(&properties->location) >= 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    (void)hint;
    if (size == 0 || !is_granular(size) || flags != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *address = fake_addresses_take(size, alignment != 0 ? alignment : FAKE_BLOCK_SIZE, false);
    if (*address == 0) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    struct reservation *const reservation = fake_allocate(sizeof(*reservation));
    *reservation = (struct reservation){{*address, size}, reservations};
    reservations = reservation;
    return CUDA_SUCCESS;
}

/* The link to the reservation that holds range, or to the list's end. */
static struct reservation **find_reservation(struct fake_range range)
{
    struct reservation **link = &reservations;
    while (*link != NULL &&
           (range.address < (*link)->range.address ||
            range.address + range.size > (*link)->range.address + (*link)->range.size)) {
        link = &(*link)->next;
    }
    return link;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const struct fake_range range = {address, size};
    struct reservation **const link = find_reservation(range);
    struct reservation *const reservation = *link;
    if (reservation == NULL || reservation->range.size != size || fake_region_any_in(range)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *link = reservation->next;
    free(reservation);
    fake_addresses_give_back(address, size);
    return CUDA_SUCCESS;
}

static CUmemGenericAllocationHandle handle_of(struct chunk chunk)
{
    return (uintptr_t)memcpy(fake_allocate(sizeof(chunk)), &chunk, sizeof(chunk));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const int device = device_at(&properties->location);
    if (size == 0 || !is_granular(size) || flags != 0 || device < 0 ||
        properties->type != CU_MEM_ALLOCATION_TYPE_PINNED) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    struct chunk created = {.device = device,
                            .size = size,
                            .is_exportable = properties->requestedHandleTypes ==
                                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};
    const CUresult result = fake_segment_create(device, size, &created.segment, &created.anchor);
    if (result == CUDA_SUCCESS) {
        *handle = handle_of(created);
    }
    return result;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const struct fake_region *const region = fake_region_find((uintptr_t)address);
    if (region == NULL || region->kind != FAKE_VMM) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = handle_of((struct chunk){region->origin.segment, region->device, region->range.size,
                                       fake_segment_attach(region->origin.segment),
                                       region->is_exportable});
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *descriptor, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const struct chunk *const chunk = fake_pointer(handle);
    linger(chunk->segment, false);
    return chunk->is_exportable && flags == 0
               ? fake_descriptor_export(
                     (struct fake_shared){chunk->segment, chunk->device, chunk->size}, type,
                     descriptor)
               : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *descriptor,
                                        CUmemAllocationHandleType type)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    struct fake_shared shared;
    if (fake_descriptor_import(descriptor, type, &shared) != CUDA_SUCCESS || shared.size == 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    void *const anchor = fake_segment_attach(shared.segment);
    if (anchor == NULL) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *handle = handle_of((struct chunk){shared.segment, shared.device, shared.size, anchor, false});
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    struct chunk *const chunk = fake_pointer(handle);
    FAKE_ENTER_TO_FREE(FAKE_NEED_INIT, chunk);
    fake_segment_release(chunk->anchor);
    free(chunk);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const struct chunk *const chunk = fake_pointer(handle);
    const struct fake_range range = {address, size};
    const struct reservation *const reservation = *find_reservation(range);
    if (reservation == NULL || !is_granular(address) || size != chunk->size || offset != 0 ||
        flags != 0 || fake_region_any_in(range) ||
        !fake_segment_map(chunk->segment, address + fake_shadow_offset, size)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    struct fake_region *const region = fake_region_add(FAKE_VMM, range, NULL, chunk->device);
    region->reservation = reservation->range;
    region->origin.segment = chunk->segment;
    region->is_exportable = chunk->is_exportable;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap_body(CUdeviceptr address, size_t size)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_INIT);
    if (!is_mapped(address, size)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    for (uint64_t at = address; at < address + size;) {
        struct fake_region *const region = fake_region_find(at);
        at += region->range.size;
        linger(region->origin.segment, true);
        fake_region_remove(region);
    }
    fake_segment_unmap(address + fake_shadow_offset, size);
    fake_segment_unmap(address, size);
    return CUDA_SUCCESS;
}

static CUresult set_access(struct fake_region *region, const CUmemAccessDesc *access)
{
    const int device = device_at(&access->location);
    const bool granted = access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE;
    if (device < 0 || (device == FAKE_HOST_DEVICE && region->device != FAKE_HOST_DEVICE)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (fake_peer_access(device, region->device) != CUDA_SUCCESS) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    if (device == FAKE_HOST_DEVICE && !granted) {
        fake_segment_unmap(region->range.address, region->range.size);
    } else if (device == FAKE_HOST_DEVICE &&
               !fake_segment_map(region->origin.segment, region->range.address,
                                 region->range.size)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    region->access_by_device &= ~(1U << device);
    region->access_by_device |= (unsigned)granted << device;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *accesses,
                        size_t count)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUresult result = is_mapped(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    for (uint64_t at = address; at < address + size && result == CUDA_SUCCESS;) {
        struct fake_region *const region = fake_region_find(at);
        for (size_t i = 0; i < count && result == CUDA_SUCCESS; i++) {
            result = set_access(region, &accesses[i]);
        }
        at += region->range.size;
    }
    return result;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location,
                        CUdeviceptr address)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const struct fake_region *const region = fake_region_find(address);
    const int device = device_at(location);
    if (region == NULL || region->kind != FAKE_VMM || device < 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *flags = (region->access_by_device >> device & 1) != 0 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                           : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}
