#include "config.h"

#include "gpu/cuda/memory/classify.h"

#include "gpu/cuda/driver/driver.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    START_BRK_FIELD = 47,
    KNOWN_ALLOCATIONS = 256,
    KNOWN_HOST_PAGES = 4096,
    MAIN_STACK_DEPTH = 8 * SMIPC_MIB, /* no other thread's stack lies this close to the top */
};

/* Host layouts that span more than this may reach into device memory, as absolute addresses can. */
static const uintptr_t plausible_host_span = (uintptr_t)1 << 30;

/* Memory that VMM placed on the host is out of the CPU's reach unless it was granted access. Of the
 * GPUs that reach it, it goes to this thread's, or else to one that the program uses. */
static bool is_reached_by_device(CUdeviceptr address, int *device)
{
    CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUdevice current = CU_DEVICE_INVALID;
    int count = 0;
    int best = -1;

    (void)smipc_cuda.cuCtxGetDevice(&current); /* which fails in a thread without a context */
    for (SMIPC_CUDA_TRY(cuDeviceGetCount, &count); location.id < count; location.id++) {
        unsigned long long access = 0;
        unsigned flags = 0;
        int merit = 2; /* for another GPU, 1 if its primary context is active and else 0 */

        if (smipc_cuda.cuMemGetAccess(&access, &location, address) != CUDA_SUCCESS || access == 0) {
            continue;
        }
        if (location.id != current &&
            !SMIPC_CUDA_TRY(cuDevicePrimaryCtxGetState, location.id, &flags, &merit)) {
            merit = 0;
        }
        if (merit > best) {
            best = merit;
            *device = location.id;
        }
    }
    return best >= 0;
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

bool smipc_has_cuda_context(void)
{
    CUcontext current = NULL;

    return smipc_cuda_is_loaded && smipc_cuda.cuCtxGetCurrent(&current) == CUDA_SUCCESS &&
           current != NULL;
}

/* Small messages mostly come from the brk heap or the main stack, where CUDA maps nothing. Asking
 * the driver would be a third of their latency. */
static bool is_surely_host(uintptr_t address)
{
    const uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

    return (address >= heap_start && address < heap_end()) ||
           (address >= frame && address < stack_top && stack_top - frame < MAIN_STACK_DEPTH);
}

/* What never changes about an allocation. */
typedef struct known {
    smipc_gpu_memory_t memory;
    uint64_t limit;        /* of the allocation, or of the range that VMM has reserved */
    uint64_t mapped_limit; /* up to which there is surely memory */
    bool on_device;
} known_t;

/* A driver that is not running has no memory. */
static bool means_no_memory(CUresult result)
{
    return result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
           result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY;
}

static _Atomic bool is_driver_running;

static SMIPC_ALWAYS_INLINE CUresult ask_id(uint64_t address, uint64_t *id)
{
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_BUFFER_ID;
    void *value = id;

    *id = 0;

    const CUresult result = smipc_cuda.cuPointerGetAttributes(1, &attribute, &value, address);

    if (result != CUDA_SUCCESS) {
        return means_no_memory(result) ? CUDA_SUCCESS : result;
    }
    if (!atomic_load_explicit(&is_driver_running, memory_order_relaxed)) {
        atomic_store_explicit(&is_driver_running, true, memory_order_relaxed);
    }
    return CUDA_SUCCESS;
}

bool smipc_memory_identify(uint64_t address, uint64_t *id)
{
    return smipc_cuda_try(ask_id(address, id), "cuPointerGetAttributes");
}

/* CUDA runs host functions in threads of its own, so the answer holds for the thread's life. */
bool smipc_is_in_host_function(void)
{
    static _Thread_local bool has_asked;
    static _Thread_local bool is_refused;
    uint64_t id = 0;

    if (!has_asked) {
        has_asked = true;
        is_refused = ask_id((uintptr_t)&id, &id) == CUDA_ERROR_NOT_PERMITTED;
    }
    return is_refused;
}

static bool ask_all(uintptr_t address, known_t *known)
{
    static CUpointer_attribute attributes[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,       CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,         CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,       CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES,
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
    };
    smipc_gpu_memory_t found = {0};
    unsigned type = 0;
    unsigned is_managed = 0;
    unsigned has_handle = 0;
    unsigned is_ordered = 0;
    uint64_t handle_types = 0;
    uint64_t mapping_base = 0;
    uint64_t mapping_size = 0;
    CUmemoryPool pool = NULL;

    void *values[] = {&type,         &found.cu_context, &found.id,   &found.base, &found.size,
                      &found.device, &is_managed,       &has_handle, &is_ordered, &handle_types,
                      &mapping_base, &mapping_size,     &pool};

    if (!SMIPC_CUDA(cuPointerGetAttributes, sizeof(values) / sizeof(values[0]), attributes, values,
                    address)) {
        return false;
    }
    if (found.cu_context != NULL && !SMIPC_CUDA(cuCtxGetId, found.cu_context, &found.context_id)) {
        return false;
    }
    known->on_device = type == CU_MEMORYTYPE_DEVICE || is_managed != 0 ||
                       (type == CU_MEMORYTYPE_HOST && found.cu_context == NULL &&
                        is_reached_by_device(address, &found.device));
    known->limit = found.base + found.size;
    known->mapped_limit =
        found.cu_context == NULL && pool == NULL ? mapping_base + mapping_size : known->limit;
    found.is_managed = is_managed != 0;
    found.may_be_on_host = found.is_managed || type != CU_MEMORYTYPE_DEVICE;
    found.is_ordered = has_handle != 0 && is_ordered != 0;
    if (has_handle != 0) {
        found.sharing = SMIPC_SHARED_BY_HANDLE;
    } else if ((handle_types & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) != 0 &&
               !found.may_be_on_host) {
        found.sharing = pool != NULL ? SMIPC_SHARED_BY_POOL : SMIPC_SHARED_BY_VMM;
    }
    if (found.sharing == SMIPC_SHARED_BY_VMM) {
        found.base = mapping_base;
        found.size = mapping_size;
    }
    known->memory = found;
    return true;
}

/* Not cudaMalloc memory that has yet to be bound, nor host VMM memory, whose access can change. */
static bool is_settled(const known_t *known)
{
    const smipc_gpu_memory_t *memory = &known->memory;

    return memory->sharing == SMIPC_SHARED_BY_HANDLE
               ? memory->is_ordered
               : !memory->may_be_on_host || memory->cu_context != NULL;
}

static const known_t host;

/* Where the driver gives no answer, the CPU can tell what it may read. That keeps a failing driver
 * from failing host messages, after which Open MPI's collectives would leave receives posted. */
static const known_t *ask_cpu(uintptr_t address)
{
    return address < SMIPC_GPU_PAGE || smipc_is_readable(address) ? &host : NULL;
}

/* In a host function the driver refuses every question, which is no failure of its own. */
static SMIPC_NOINLINE const known_t *go_without_id(uintptr_t address, CUresult result)
{
    const known_t *known = ask_cpu(address);

    if (result != CUDA_ERROR_NOT_PERMITTED) {
        smipc_cuda_check(result, "cuPointerGetAttributes");
    } else if (known == NULL) {
        smipc_warn("gpu-memory-in-host-function", (void *)address);
    }
    return known;
}

static SMIPC_NOINLINE const known_t *learn(uintptr_t address, known_t *known)
{
    return ask_all(address, known) ? known : ask_cpu(address);
}

/* Valid until the thread's next call. NULL after an error has been reported. Ids never repeat, and
 * asking for one takes half as long as asking for the rest too. */
static SMIPC_ALWAYS_INLINE const known_t *query(uintptr_t address)
{
    static _Thread_local known_t cache[KNOWN_ALLOCATIONS];
    uint64_t id = 0;
    const CUresult result = ask_id(address, &id);

    if (result != CUDA_SUCCESS) {
        return go_without_id(address, result);
    }
    if (id == 0) {
        return &host;
    }

    known_t *known = &cache[id % KNOWN_ALLOCATIONS];

    return known->memory.id == id && is_settled(known) ? known : learn(address, known);
}

bool smipc_memory_describe(uint64_t address, smipc_gpu_memory_t *memory)
{
    const known_t *known = query(address);

    if (known == NULL || !known->on_device) {
        return false;
    }
    *memory = known->memory;
    return true;
}

bool smipc_memory_is_with_cpu(uintptr_t address)
{
    unsigned char residency = 0;

    return mincore((void *)(address - address % (uintptr_t)getpagesize()), 1, &residency) == 0 &&
           (residency & 1) != 0;
}

bool smipc_is_device_memory(const void *address)
{
    if (!smipc_cuda_is_loaded || is_surely_host((uintptr_t)address)) {
        return false;
    }

    const known_t *known = query((uintptr_t)address);

    /* After a failure the answer that keeps the CPU's hands off is the safe one. */
    return known == NULL || (known->on_device && !known->memory.is_managed);
}

static uintptr_t *record_of(uintptr_t address)
{
    static uintptr_t host_pages[KNOWN_HOST_PAGES];

    return &host_pages[address / SMIPC_GPU_PAGE % KNOWN_HOST_PAGES];
}

/* To the driver, freed device memory looks like host memory. GPU pages hold nothing else, so one
 * look serves a whole page, until device memory is seen there. */
static smipc_status_t check_host_start(uintptr_t address)
{
    uintptr_t *record = record_of(address);

    if (!atomic_load_explicit(&is_driver_running, memory_order_relaxed) ||
        __atomic_load_n(record, __ATOMIC_RELAXED) == address / SMIPC_GPU_PAGE) {
        return SMIPC_OK;
    }
    if (!smipc_is_readable(address)) {
        smipc_warn("no-such-memory", (void *)address);
        return SMIPC_BAD_BUFFER;
    }
    __atomic_store_n(record, address / SMIPC_GPU_PAGE, __ATOMIC_RELAXED);
    return SMIPC_OK;
}

static smipc_status_t report_overrun(uintptr_t limit, uintptr_t end)
{
    smipc_warn("overrun", (size_t)(end - limit), (void *)limit);
    return SMIPC_BAD_BUFFER;
}

/* For a VMM buffer that goes on beyond `limit`, where its first mapping ends. */
static SMIPC_NOINLINE smipc_status_t check_mapped(uintptr_t limit, uintptr_t end)
{
    uint64_t id = 0;

    if (!smipc_cuda_check(ask_id(end - 1, &id), "cuPointerGetAttributes")) {
        return SMIPC_GPU_FAILED;
    }
    return id != 0 ? SMIPC_OK : report_overrun(limit, end);
}

static SMIPC_NOINLINE smipc_status_t check_far_end(uintptr_t last_byte, bool starts_on_device,
                                                   const smipc_gpu_memory_t *start)
{
    const known_t *known = query(last_byte);

    if (known == NULL) {
        return SMIPC_GPU_FAILED;
    }

    const smipc_gpu_memory_t *end = &known->memory;

    if (known->on_device != starts_on_device ||
        (starts_on_device &&
         (end->device != start->device || (end->cu_context != NULL && start->cu_context != NULL &&
                                           end->cu_context != start->cu_context)))) {
        smipc_warn("mixed-memory");
        return SMIPC_BAD_BUFFER;
    }
    return SMIPC_OK;
}

/* For a device buffer that goes on beyond `limit`, where its allocation ends. Adjacent bytes may
 * run into the next allocation, but not across a gap. */
static SMIPC_NOINLINE smipc_status_t check_beyond(uintptr_t limit, bool is_sparse,
                                                  const smipc_gpu_memory_t *start)
{
    const uintptr_t last_byte = start->end - 1;

    while (limit <= last_byte) {
        const known_t *known = query(is_sparse ? last_byte : limit);

        if (known == NULL) {
            return SMIPC_GPU_FAILED;
        }
        if (!known->on_device && !(is_sparse && smipc_is_readable(last_byte))) {
            return report_overrun(limit, start->end);
        }
        limit = is_sparse ? start->end : known->limit;
    }
    return check_far_end(last_byte, true, start);
}

smipc_status_t smipc_memory_classify(uintptr_t lowest, uintptr_t highest, bool is_sparse,
                                     bool *on_device, smipc_gpu_memory_t *memory)
{
    if (!smipc_cuda_is_loaded) {
        return SMIPC_OK;
    }
    if (!is_surely_host(lowest)) {
        const known_t *known = query(lowest);

        if (known == NULL) {
            return SMIPC_GPU_FAILED;
        }
        if (!known->on_device && check_host_start(lowest) != SMIPC_OK) {
            return SMIPC_BAD_BUFFER;
        }
        if (known->on_device) {
            if (__atomic_load_n(record_of(lowest), __ATOMIC_RELAXED) == lowest / SMIPC_GPU_PAGE) {
                __atomic_store_n(record_of(lowest), 0, __ATOMIC_RELAXED);
            }
            *on_device = true;
            *memory = known->memory;
            memory->end = highest;
            if (highest <= known->limit) {
                return highest <= known->mapped_limit ? SMIPC_OK
                                                      : check_mapped(known->mapped_limit, highest);
            }
            /* Neither a handle nor an attribute covers more than one allocation. */
            memory->is_exceeded = memory->may_be_on_host = true;
            memory->sharing = SMIPC_SHARED_NOT;
            memory->is_ordered = false;
            return check_beyond(known->limit, is_sparse, memory);
        }
    }
    return is_sparse && highest - lowest > plausible_host_span
               ? check_far_end(highest - 1, false, memory)
               : SMIPC_OK;
}
