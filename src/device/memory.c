#include "config.h"

#include "device/memory.h"

#include "device/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

enum {
    START_BRK_FIELD = 47,
    MAIN_STACK_DEPTH = 8 * SMIPC_MIB, /* no other thread's stack lies this close to the top */
};

/* Host layouts that span more than this may reach into device memory, as absolute addresses can. */
static const uintptr_t plausible_host_span = (uintptr_t)1 << 30;

/* Memory that VMM placed on the host is out of the CPU's reach unless it was granted access. */
static bool is_reached_by_device(CUdeviceptr address, int *device)
{
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
    int count = 0;

    for (SMIPC_CUDA_TRY(cuDeviceGetCount, &count); location.id < count; location.id++) {
        unsigned long long access = 0;

        if (smipc_cuda.cuMemGetAccess(&access, &location, address) == CUDA_SUCCESS && access != 0) {
            *device = location.id;
            return true;
        }
    }
    return false;
}

/* Where glibc's heap ends. sbrk(0) will not do: UCX replaces it by a call that sets the end to the
 * value that it has just read, undoing whatever another thread's malloc did in between. */
extern void *__curbrk;

static uintptr_t heap_end(void)
{
    return (uintptr_t)__atomic_load_n(&__curbrk, __ATOMIC_RELAXED);
}

static uintptr_t heap_start = UINTPTR_MAX;
static uintptr_t stack_top;

/* The 47th field of /proc/self/stat. Without it, the driver is asked about the heap too. */
static uintptr_t find_heap_start(void)
{
    FILE *file = fopen("/proc/self/stat", "re");
    char line[1024];
    const char *field =
        file != NULL && fgets(line, sizeof(line), file) != NULL ? strrchr(line, ')') : NULL;

    smipc_require(file == NULL || fclose(file) == 0, "fclose");
    for (int number = 2; number < START_BRK_FIELD && field != NULL; number++) {
        field = strchr(field + 1, ' ');
    }

    const uintptr_t start = field != NULL ? strtoull(field, NULL, 10) : 0;

    return start != 0 ? start : UINTPTR_MAX;
}

void smipc_memory_start(void)
{
    heap_start = find_heap_start();
    stack_top = getauxval(AT_RANDOM); /* the kernel puts those bytes above the first frame */
}

bool smipc_supports_cuda(void)
{
    smipc_cuda_load();
    return smipc_cuda_is_loaded;
}

/* Small messages mostly come from the brk heap or the main stack, where CUDA maps nothing. Asking
 * the driver would be a third of their latency. */
static bool is_surely_host(uintptr_t address)
{
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

    return (address >= heap_start && address < heap_end()) ||
           (address >= frame && address < stack_top && stack_top - frame < MAIN_STACK_DEPTH);
}

/* False after an error has been reported. `memory` is set only for device memory. */
static bool query(uintptr_t address, bool *on_device, smipc_gpu_memory_t *memory)
{
    static CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,  CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
    };
    smipc_gpu_memory_t found = {0};
    unsigned type = 0;
    unsigned is_managed = 0;
    unsigned has_handle = 0;
    unsigned is_ordered = 0;

    void *values[] = {&type,         &found.cu_context, &found.id,   &found.base, &found.size,
                      &found.device, &is_managed,       &has_handle, &is_ordered};
    const CUresult result = smipc_cuda.cuPointerGetAttributes(sizeof(values) / sizeof(values[0]),
                                                              attributes, values, address);

    *on_device = false;
    if (result != CUDA_SUCCESS) {
        /* A driver that is not running has no memory. */
        return result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
               result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY ||
               smipc_cuda_check(result, "cuPointerGetAttributes");
    }
    *on_device = type == CU_MEMORYTYPE_DEVICE || is_managed != 0 ||
                 (type == CU_MEMORYTYPE_HOST && found.cu_context == NULL &&
                  is_reached_by_device(address, &found.device));
    if (*on_device) {
        found.is_managed = is_managed != 0;
        found.has_handle = has_handle != 0;
        found.is_ordered = found.has_handle && is_ordered != 0;
        *memory = found;
    }
    return true;
}

bool smipc_is_device_memory(const void *address)
{
    smipc_gpu_memory_t memory;
    bool on_device = false;

    /* After a failure the answer that keeps the CPU's hands off is the safe one. */
    return smipc_cuda_is_loaded && !is_surely_host((uintptr_t)address) &&
           (!query((uintptr_t)address, &on_device, &memory) || (on_device && !memory.is_managed));
}

static smipc_status_t check_far_end(uintptr_t last_byte, bool starts_on_device,
                                    const smipc_gpu_memory_t *start)
{
    smipc_gpu_memory_t end;
    bool on_device = false;

    if (!query(last_byte, &on_device, &end)) {
        return SMIPC_GPU_FAILED;
    }
    if (on_device != starts_on_device ||
        (on_device &&
         (end.device != start->device || (end.cu_context != NULL && start->cu_context != NULL &&
                                          end.cu_context != start->cu_context)))) {
        smipc_warn("mixed-memory");
        return SMIPC_MIXED_MEMORY;
    }
    return SMIPC_OK;
}

smipc_status_t smipc_memory_classify(uintptr_t lowest, uintptr_t highest, bool is_sparse,
                                     bool *on_device, smipc_gpu_memory_t *memory)
{
    if (!smipc_cuda_is_loaded) {
        return SMIPC_OK;
    }
    if (!is_surely_host(lowest) && !query(lowest, on_device, memory)) {
        return SMIPC_GPU_FAILED;
    }
    if (*on_device && highest > memory->base + memory->size) {
        /* Neither a handle nor an attribute covers more than one allocation. */
        memory->is_exceeded = true;
        memory->has_handle = memory->is_ordered = false;
        return check_far_end(highest - 1, true, memory);
    }
    if (!*on_device && is_sparse && highest - lowest > plausible_host_span) {
        return check_far_end(highest - 1, false, memory);
    }
    return SMIPC_OK;
}
