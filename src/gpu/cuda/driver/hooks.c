#include "config.h"

#include "gpu/cuda/driver/hooks.h"

#include "gpu/cuda/driver/libcuda.h"
#include "gpu/cuda/driver/patcher.h"
#include "gpu/cuda/driver/unmaps.h"
#include "util/base.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

enum {
    TRIES_TO_MAKE_WAY = 2 /* with the mappings that are known to be stale, and then with all */
};

/* Where there are two, the second serves code that is built for per-thread default streams. */
static struct {
    CUresult (*initialize)(unsigned);
    CUresult (*set_flags)(unsigned);
    CUresult (*begin_capture[2])(CUstream, CUstreamCaptureMode);
    CUresult (*begin_capture_to_graph[2])(CUstream, CUgraph, const void *, const void *, size_t,
                                          CUstreamCaptureMode);
    CUresult (*end_capture[2])(CUstream, CUgraph *);
    CUresult (*synchronize)(void);
    CUresult (*synchronize_given)(CUcontext);
    CUresult (*await_stream[2])(CUstream);
    CUresult (*free_memory)(CUdeviceptr);
    CUresult (*free_async[2])(CUdeviceptr, CUstream);
    CUresult (*unmap)(CUdeviceptr, size_t);
    CUresult (*open_handle)(CUdeviceptr *, CUipcMemHandle, unsigned);
} driver;

static pthread_mutex_t install_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool is_heard[SMIPC_HOOK_KINDS];

static pthread_mutex_t capture_lock = PTHREAD_MUTEX_INITIALIZER;
static size_t captures;

static _Atomic unsigned context_waits;
static _Thread_local bool drops_flag_changes;

static pthread_mutex_t frees_lock = PTHREAD_MUTEX_INITIALIZER;
static smipc_freed_range_t frees[SMIPC_FREED_RANGES];
static size_t free_count;
_Atomic bool smipc_hooks_have_frees;

static _Atomic(smipc_hook_listener_t *) current_listener;
static _Atomic unsigned threads_in_listener;

static void lock(pthread_mutex_t *mutex)
{
    smipc_require(pthread_mutex_lock(mutex) == 0, "pthread_mutex_lock");
}

static void unlock(pthread_mutex_t *mutex)
{
    smipc_require(pthread_mutex_unlock(mutex) == 0, "pthread_mutex_unlock");
}

void smipc_hooks_listen(smipc_hook_listener_t *listener)
{
    current_listener = listener;
    while (listener == NULL && threads_in_listener != 0) {
        sched_yield();
    }
}

static bool tell(smipc_program_event_t event, CUstream stream)
{
    threads_in_listener++;

    smipc_hook_listener_t *const listener = current_listener;
    const bool result = listener != NULL && listener(event, stream);

    threads_in_listener--;
    return result;
}

bool smipc_hooks_hold_captures(void)
{
    lock(&capture_lock);
    if (captures != 0) {
        unlock(&capture_lock);
        return false;
    }
    return true;
}

void smipc_hooks_release_captures(void)
{
    unlock(&capture_lock);
}

/* A capture counts from before the driver knows of it. False for a probe. */
static bool count_capture(void)
{
    if (smipc_patch_takes_probe()) {
        return false;
    }
    lock(&capture_lock);
    captures++;
    unlock(&capture_lock);
    return true;
}

/* One that began before the hooks were there was never counted. */
static void discount_capture(void)
{
    lock(&capture_lock);
    captures -= captures != 0 ? 1 : 0;
    unlock(&capture_lock);
}

static CUresult after_begin(CUresult result)
{
    if (result != CUDA_SUCCESS) {
        discount_capture();
    }
    return result;
}

/* With any other error the capture may go on, and counting it costs only speed. */
static CUresult after_end(CUresult result)
{
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
        result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED) {
        discount_capture();
    }
    return result;
}

static CUresult begin_capture(CUstream stream, CUstreamCaptureMode mode)
{
    return count_capture() ? after_begin(driver.begin_capture[0](stream, mode)) : CUDA_SUCCESS;
}

static CUresult begin_capture_ptsz(CUstream stream, CUstreamCaptureMode mode)
{
    return count_capture() ? after_begin(driver.begin_capture[1](stream, mode)) : CUDA_SUCCESS;
}

static CUresult begin_capture_to_graph(CUstream stream, CUgraph graph, const void *nodes,
                                       const void *edges, size_t count, CUstreamCaptureMode mode)
{
    return count_capture() ? after_begin(driver.begin_capture_to_graph[0](stream, graph, nodes,
                                                                          edges, count, mode))
                           : CUDA_SUCCESS;
}

static CUresult begin_capture_to_graph_ptsz(CUstream stream, CUgraph graph, const void *nodes,
                                            const void *edges, size_t count,
                                            CUstreamCaptureMode mode)
{
    return count_capture() ? after_begin(driver.begin_capture_to_graph[1](stream, graph, nodes,
                                                                          edges, count, mode))
                           : CUDA_SUCCESS;
}

static CUresult end_capture(CUstream stream, CUgraph *graph)
{
    return smipc_patch_takes_probe() ? CUDA_SUCCESS
                                     : after_end(driver.end_capture[0](stream, graph));
}

static CUresult end_capture_ptsz(CUstream stream, CUgraph *graph)
{
    return smipc_patch_takes_probe() ? CUDA_SUCCESS
                                     : after_end(driver.end_capture[1](stream, graph));
}

bool smipc_hooks_has_context_wait(void)
{
    return atomic_load_explicit(&context_waits, memory_order_relaxed) != 0;
}

/* False for a probe. */
static bool count_wait(void)
{
    if (smipc_patch_takes_probe()) {
        return false;
    }
    atomic_fetch_add_explicit(&context_waits, 1, memory_order_relaxed);
    return true;
}

static CUresult after_wait(CUresult result)
{
    atomic_fetch_sub_explicit(&context_waits, 1, memory_order_relaxed);
    if (result == CUDA_SUCCESS) {
        tell(SMIPC_PROGRAM_WAITED, NULL);
    }
    return result;
}

static CUresult synchronize(void)
{
    return count_wait() ? after_wait(driver.synchronize()) : CUDA_SUCCESS;
}

static CUresult synchronize_given(CUcontext context)
{
    return count_wait() ? after_wait(driver.synchronize_given(context)) : CUDA_SUCCESS;
}

static CUresult await_with(CUresult (*call)(CUstream), CUstream stream, CUstream default_stream)
{
    CUstream meant = stream != NULL ? stream : default_stream;

    if (smipc_patch_takes_probe()) {
        return CUDA_SUCCESS;
    }
    tell(SMIPC_PROGRAM_AWAITS_STREAM, meant);

    const CUresult result = call(stream);

    tell(SMIPC_PROGRAM_AWAITED_STREAM, meant);
    return result;
}

static CUresult await_stream(CUstream stream)
{
    return await_with(driver.await_stream[0], stream, CU_STREAM_LEGACY);
}

static CUresult await_stream_ptsz(CUstream stream)
{
    return await_with(driver.await_stream[1], stream, CU_STREAM_PER_THREAD);
}

static void (*_Atomic free_listener)(uint64_t address, size_t size);

void smipc_gpu_listen_to_frees(void (*listener)(uint64_t address, size_t size))
{
    free_listener = listener;
}

bool smipc_gpu_hears_frees(void)
{
    return smipc_hooks_hear(SMIPC_HOOK_FREES);
}

/* When the list is full, its last range grows to cover the rest. */
static void note_free(uint64_t address, size_t size)
{
    void (*const listener)(uint64_t address, size_t size) = free_listener;

    if (listener != NULL) {
        listener(address, size);
    }
    lock(&frees_lock);
    if (free_count < SMIPC_FREED_RANGES) {
        frees[free_count++] = (smipc_freed_range_t){address, size};
    } else {
        smipc_freed_range_t *last = &frees[free_count - 1];
        const uint64_t end =
            smipc_max(last->address + smipc_max(last->size, 1), address + smipc_max(size, 1));

        last->address = smipc_min(last->address, address);
        last->size = end - last->address;
    }
    smipc_hooks_have_frees = true;
    unlock(&frees_lock);
}

/* UCX tells of a free before it happens, and not of its end. */
static void note_early(uint64_t address, size_t size)
{
    smipc_unmaps_announce(address, size);
    note_free(address, size);
}

size_t smipc_hooks_take_frees(smipc_freed_range_t ranges[SMIPC_FREED_RANGES])
{
    lock(&frees_lock);

    const size_t count = free_count;

    memcpy(ranges, frees, count * sizeof(*ranges));
    free_count = 0;
    smipc_hooks_have_frees = false;
    unlock(&frees_lock);
    return count;
}

static CUresult after_free(CUresult result, CUdeviceptr address, size_t size)
{
    if (result == CUDA_SUCCESS) {
        note_free(address, size);
    }
    return result;
}

static CUresult free_memory(CUdeviceptr address)
{
    return count_wait() ? after_wait(after_free(driver.free_memory(address), address, 0))
                        : CUDA_SUCCESS;
}

/* The memory goes only when the stream gets there, so the listener would find nothing yet. */
static CUresult free_async(CUdeviceptr address, CUstream stream)
{
    return smipc_patch_takes_probe()
               ? CUDA_SUCCESS
               : after_free(driver.free_async[0](address, stream), address, 0);
}

static CUresult free_async_ptsz(CUdeviceptr address, CUstream stream)
{
    return smipc_patch_takes_probe()
               ? CUDA_SUCCESS
               : after_free(driver.free_async[1](address, stream), address, 0);
}

static CUresult unmap(CUdeviceptr address, size_t size)
{
    if (smipc_patch_takes_probe()) {
        return CUDA_SUCCESS;
    }
    smipc_unmaps_begin();

    const CUresult result = driver.unmap(address, size);

    smipc_unmaps_end();
    if (after_free(result, address, size) == CUDA_SUCCESS) {
        tell(SMIPC_PROGRAM_FREED, NULL);
    }
    return result;
}

/* The driver refuses a handle that overlaps a mapping of freed memory, which may be smipc's. */
static CUresult open_handle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    if (smipc_patch_takes_probe()) {
        return CUDA_SUCCESS;
    }

    CUresult result = driver.open_handle(address, handle, flags);

    for (int tries = 0; result == CUDA_ERROR_ALREADY_MAPPED && tries < TRIES_TO_MAKE_WAY &&
                        tell(SMIPC_PROGRAM_FOUND_MAPPING, NULL);
         tries++) {
        result = driver.open_handle(address, handle, flags);
    }
    return result;
}

#define HOOK(kind, name, suffix, version, hook, original, on_free)                                 \
    {                                                                                              \
        SMIPC_HOOK_##kind,                                                                         \
        {                                                                                          \
            name suffix, name, version, (void (*)(void))(hook), &driver.original, on_free, false   \
        }                                                                                          \
    }

static const struct {
    smipc_hook_kind_t kind;
    smipc_patch_t patch;
} hooks[] = {
    HOOK(CAPTURES, "cuStreamBeginCapture", "_v2", 10010, begin_capture, begin_capture[0], NULL),
    HOOK(CAPTURES, "cuStreamBeginCapture", "_v2_ptsz", 10010, begin_capture_ptsz, begin_capture[1],
         NULL),
    HOOK(CAPTURES, "cuStreamBeginCaptureToGraph", "", 12030, begin_capture_to_graph,
         begin_capture_to_graph[0], NULL),
    HOOK(CAPTURES, "cuStreamBeginCaptureToGraph", "_ptsz", 12030, begin_capture_to_graph_ptsz,
         begin_capture_to_graph[1], NULL),
    HOOK(CAPTURES, "cuStreamEndCapture", "", 10000, end_capture, end_capture[0], NULL),
    HOOK(CAPTURES, "cuStreamEndCapture", "_ptsz", 10000, end_capture_ptsz, end_capture[1], NULL),
    HOOK(WAITS, "cuCtxSynchronize", "", 2000, synchronize, synchronize, NULL),
    HOOK(WAITS, "cuCtxSynchronize", "_v2", 13000, synchronize_given, synchronize_given, NULL),
    HOOK(WAITS, "cuStreamSynchronize", "", 2000, await_stream, await_stream[0], NULL),
    HOOK(WAITS, "cuStreamSynchronize", "_ptsz", 7000, await_stream_ptsz, await_stream[1], NULL),
    HOOK(FREES, "cuMemFree", "_v2", 3020, free_memory, free_memory, note_early),
    HOOK(FREES, "cuMemFreeAsync", "", 11020, free_async, free_async[0], note_early),
    HOOK(FREES, "cuMemFreeAsync", "_ptsz", 11020, free_async_ptsz, free_async[1], note_early),
    HOOK(FREES, "cuMemUnmap", "", 10020, unmap, unmap, note_early),
    HOOK(OPENS, "cuIpcOpenMemHandle", "_v2", 11000, open_handle, open_handle, NULL),
};

/* A child has the patches, but neither the engine nor the threads that may have held a lock. */
static void forget_in_child(void)
{
    current_listener = NULL;
    threads_in_listener = 0;
    install_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    capture_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    frees_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    smipc_unmaps_forget_in_child();
}

static bool patch(const smipc_patch_t *wanted)
{
    static bool has_patched;

    smipc_require(has_patched || pthread_atfork(NULL, NULL, forget_in_child) == 0,
                  "pthread_atfork");
    has_patched = true;
    return smipc_patch_driver(wanted);
}

void smipc_hooks_install(smipc_hook_kind_t kind)
{
    static unsigned tried;
    bool is_proven = true;

    lock(&install_lock);
    if ((tried >> kind & 1) == 0) {
        tried |= 1U << kind;
        for (size_t i = 0; i < sizeof(hooks) / sizeof(hooks[0]) && is_proven; i++) {
            is_proven = hooks[i].kind != kind || patch(&hooks[i].patch);
        }
        is_heard[kind] = is_proven;
    }
    unlock(&install_lock);
}

static CUresult initialize(unsigned flags)
{
    if (smipc_patch_takes_probe()) {
        return CUDA_SUCCESS;
    }
    smipc_hooks_install(SMIPC_HOOK_CAPTURES);
    return driver.initialize(flags);
}

static bool is_driver_dormant(void)
{
    int count = 0;

    return smipc_cuda.cuDeviceGetCount(&count) == CUDA_ERROR_NOT_INITIALIZED;
}

/* UCX spends 5 ms or more on each patch, which a job that never starts CUDA is spared. */
void smipc_hooks_start(void)
{
    static const smipc_patch_t start = {
        "cuInit", "cuInit", 2000, (void (*)(void))initialize, &driver.initialize, NULL, true};
    static bool has_started;

    if (has_started) {
        return;
    }
    has_started = true;
    lock(&install_lock);

    const bool hears_start = is_driver_dormant() && patch(&start);

    unlock(&install_lock);
    /* Another thread may have started the driver meanwhile. */
    if (!hears_start || !is_driver_dormant()) {
        smipc_hooks_install(SMIPC_HOOK_CAPTURES);
    }
}

static CUresult set_flags(unsigned flags)
{
    return smipc_patch_takes_probe() || drops_flag_changes ? CUDA_SUCCESS : driver.set_flags(flags);
}

void smipc_hooks_drop_flag_changes(bool should_drop)
{
    static const smipc_patch_t change = {"cuCtxSetFlags",
                                         "cuCtxSetFlags",
                                         12010,
                                         (void (*)(void))set_flags,
                                         &driver.set_flags,
                                         NULL,
                                         false};
    static bool has_tried;

    if (!has_tried) {
        has_tried = true;
        lock(&install_lock);
        (void)patch(&change); /* without it the calls go through, as they do without any hooks */
        unlock(&install_lock);
    }
    drops_flag_changes = should_drop;
}

bool smipc_hooks_hear(smipc_hook_kind_t kind)
{
    return atomic_load_explicit(&is_heard[kind], memory_order_relaxed);
}
