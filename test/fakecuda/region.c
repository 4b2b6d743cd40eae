/* The table of all memory that the driver knows, and the pointer attributes that it yields. */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdlib.h>
#include <string.h>

struct fake_region **fake_regions;
size_t fake_region_count;

static size_t capacity;
static uint64_t last_buffer_id;

static uint64_t end_of(struct fake_range range)
{
    return range.address + range.size;
}

bool fake_ranges_overlap(struct fake_range first, struct fake_range second)
{
    return first.address < end_of(second) && second.address < end_of(first);
}

void *fake_cpu_view(uint64_t address)
{
    return fake_pointer(fake_is_device_address(address) ? address + fake_shadow_offset : address);
}

static size_t first_ending_after(uint64_t address)
{
    size_t low = 0;
    size_t high = fake_region_count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (end_of(fake_regions[middle]->range) > address) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

struct fake_region *fake_region_add(enum fake_kind kind, struct fake_range range, CUcontext context,
                                    int device)
{
    if (fake_region_any_in(range)) {
        fake_abort("memory at %p was unmapped while it was registered",
                   fake_pointer(range.address));
    }
    if (fake_region_count == capacity) {
        capacity = 2 * capacity + 64;
        fake_regions = reallocarray(fake_regions, capacity, sizeof(struct fake_region *));
        if (fake_regions == NULL) {
            fake_abort("no host memory for %zu regions", capacity);
        }
    }
    struct fake_region *const region = fake_allocate(sizeof(*region));
    *region = (struct fake_region){.kind = kind,
                                   .range = range,
                                   .context = context,
                                   .device = device,
                                   .buffer_id = ++last_buffer_id};
    const size_t index = first_ending_after(range.address);
    memmove(&fake_regions[index + 1], &fake_regions[index],
            (fake_region_count++ - index) * sizeof(struct fake_region *));
    fake_regions[index] = region;
    return region;
}

void fake_region_remove(struct fake_region *region)
{
    fake_queue_require_unused(region->range);
    const size_t index = first_ending_after(region->range.address);
    memmove(&fake_regions[index], &fake_regions[index + 1],
            (--fake_region_count - index) * sizeof(struct fake_region *));
    free(region);
}

static struct fake_region *first_in(struct fake_range range)
{
    const size_t index = first_ending_after(range.address);
    return index < fake_region_count && fake_ranges_overlap(fake_regions[index]->range, range)
               ? fake_regions[index]
               : NULL;
}

bool fake_region_any_in(struct fake_range range)
{
    return first_in(range) != NULL;
}

struct fake_region *fake_region_find(uint64_t address)
{
    return first_in((struct fake_range){address, 1});
}

struct fake_region *fake_region_starting_at(uint64_t address, enum fake_kind kind)
{
    struct fake_region *const region = fake_region_find(address);
    return region != NULL && region->range.address == address && region->kind == kind ? region
                                                                                      : NULL;
}

/* Copies cross contexts, but kernels do not: each context has page tables of its own. */
bool fake_region_reachable(const struct fake_region *region, CUcontext context)
{
    switch (region->kind) {
    case FAKE_DEVICE:
        return region->context == context;
    case FAKE_IMPORT:
        return region->pool != NULL ? (region->pool->access_by_device >> context->device & 1) != 0
                                    : region->context == context;
    case FAKE_POOL:
        return region->device == context->device;
    case FAKE_VMM:
        return (region->access_by_device >> context->device & 1) != 0;
    case FAKE_REGISTERED:
        return region->portable || region->context == context;
    default:
        return true;
    }
}

uint64_t fake_region_end(const struct fake_region *region)
{
    for (;;) {
        const uint64_t end = end_of(region->range);
        const struct fake_region *const next = fake_region_find(end);
        if (region->kind != FAKE_VMM || next == NULL || next->kind != FAKE_VMM ||
            next->access_by_device != region->access_by_device) {
            return end;
        }
        region = next;
    }
}

static unsigned memory_type(const struct fake_region *region)
{
    const bool host = region->kind == FAKE_PINNED || region->kind == FAKE_REGISTERED ||
                      region->device == FAKE_HOST_DEVICE;
    return host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

/* A NULL region is memory that the driver does not know. */
static CUresult read_attribute(const struct fake_region *region, CUpointer_attribute attribute,
                               CUdeviceptr address, void *value)
{
    static const struct fake_region unknown = {.kind = FAKE_REGISTERED, .device = -1};
    const bool known = region != NULL;
    region = known ? region : &unknown;
    const struct fake_range range = region->kind == FAKE_VMM ? region->reservation : region->range;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = known ? memory_type(region) : 0;
        break;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = region->context;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = known ? address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)value = !known || fake_is_device_address(address) ? NULL : fake_pointer(address);
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = region->buffer_id;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = range.address;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = range.size;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = region->kind == FAKE_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)value = region->kind == FAKE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        *(unsigned *)value = known && fake_setting("FAKECUDA_RDMA", 0) != 0;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned *)value = region->sync_memops;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = region->device == FAKE_HOST_DEVICE ? 0 : fake_ordinal_of(region->device);
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = region->pool;
        break;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        *(uint64_t *)value =
            region->is_exportable || (region->pool != NULL && region->pool->is_exportable)
                ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                : CU_MEM_HANDLE_TYPE_NONE;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        *(CUdeviceptr *)value =
            region->block != NULL ? region->block->address : region->range.address;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        *(size_t *)value = region->block != NULL ? region->block->size : region->range.size;
        break;
    default:
        fake_abort("pointer attribute %d is not implemented", (int)attribute);
    }
    return known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    return read_attribute(fake_region_find(address), attribute, address, value);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    const struct fake_region *const region = fake_region_find(address);
    for (unsigned i = 0; i < count; i++) {
        (void)read_attribute(region, attributes[i], address, values[i]);
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr address)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    struct fake_region *const region = fake_region_find(address);
    if (region == NULL || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (region->kind == FAKE_VMM) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    region->sync_memops = *(const unsigned *)value != 0;
    /* On pool memory the real driver lets the copies that are pending land late. */
    if (region->pool == NULL) {
        fake_queue_wait_plain(region->range);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    const struct fake_region *const region = fake_region_find(address);
    if (region == NULL) {
        return CUDA_ERROR_NOT_FOUND;
    }
    if (base != NULL) {
        *base = region->range.address;
    }
    if (size != NULL) {
        *size = region->range.size;
    }
    return CUDA_SUCCESS;
}
