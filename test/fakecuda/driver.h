/* The fake driver's objects. One lock guards them all; every function here expects it held. */
#ifndef SMIPC_FAKECUDA_DRIVER_H
#define SMIPC_FAKECUDA_DRIVER_H

#include "fakecuda/fakecuda.h"
#include "fakecuda/kernel.h"

#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>

#define FAKE_MAX_DEVICES 8
#define FAKE_BLOCK_SIZE ((size_t)2 << 20)
/* The device number of VMM memory that is located on the host. */
#define FAKE_HOST_DEVICE FAKE_MAX_DEVICES

static inline uint64_t fake_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static inline void *fake_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

/* calls.c */

enum fake_need {
    FAKE_NEED_NOTHING,
    FAKE_NEED_INIT,
    FAKE_NEED_CONTEXT
};

struct fake_function {
    char name[48];
    uint64_t library_calls;
};

extern pthread_mutex_t fake_lock;
/* The thread runs a host function, so every call of its is refused. */
extern _Thread_local bool fake_is_in_host_function;

CUresult fake_enter(struct fake_function *function, const char *symbol, const void *caller,
                    enum fake_need need);
const void *fake_caller_behind_hook(void);
void fake_leave(const CUresult *entry);
void *fake_allocate(size_t size);
/* For an object that is never freed, so that a use after its destruction can be told. */
void *fake_allocate_handle(size_t size);
/* Hides the object, which may be NULL, from LeakSanitizer. */
void fake_keep(const void *object);
uint64_t fake_setting(const char *name, uint64_t fallback);

/* Opens each driver function: locks until it returns, counts the call, and fails it on demand. */
#define FAKE_ENTER(need) FAKE_ENTER_TO_FREE(need, NULL)

/* Opens one that frees `object`. If it fails, the object's leak is not the caller's. */
#define FAKE_ENTER_TO_FREE(need, object) FAKE_ENTER_FROM(__builtin_return_address(0), need, object)

/* Opens one of entries.c, which a hook may have called on the executable's behalf. */
#define FAKE_ENTER_PATCHABLE(need) FAKE_ENTER_FROM(fake_caller_behind_hook(), need, NULL)

#define FAKE_ENTER_FROM(caller, need, object)                                                      \
    static struct fake_function fake_this;                                                         \
    __attribute__((cleanup(fake_leave))) const CUresult fake_entry =                               \
        fake_enter(&fake_this, __func__, caller, need);                                            \
    if (fake_entry != CUDA_SUCCESS) {                                                              \
        fake_keep(object);                                                                         \
        return fake_entry;                                                                         \
    }                                                                                              \
    (void)0

/* What the entry points of entries.c jump to. */

#pragma GCC visibility push(hidden)
CUresult cuCtxSetFlags_body(unsigned flags);
CUresult cuCtxSynchronize_body(void);
CUresult cuCtxSynchronize_given(CUcontext context);
CUresult cuInit_body(unsigned flags);
CUresult cuIpcOpenMemHandle_body(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags);
CUresult cuMemFree_body(CUdeviceptr address);
CUresult cuMemFreeAsync_body(CUdeviceptr address, CUstream handle);
CUresult cuMemUnmap_body(CUdeviceptr address, size_t size);
CUresult cuStreamBeginCapture_body(CUstream stream, CUstreamCaptureMode mode);
CUresult cuStreamEndCapture_body(CUstream stream, CUgraph *graph);
CUresult cuStreamSynchronize_body(CUstream handle);
#pragma GCC visibility pop

/* device.c. A device is the machine's number for a GPU; an ordinal is this process's. */

/* CUDA_SUCCESS between cuInit and the driver's exit handler. */
extern CUresult fake_driver_state;

int fake_driver_version(void);
bool fake_has_wide_stream_operations(void);
int fake_device_of(CUdevice ordinal);
CUdevice fake_ordinal_of(int device);
/* Why a device cannot map another's memory, or CUDA_SUCCESS. */
CUresult fake_peer_access(int device, int owner);

enum fake_peer_loss {
    FAKE_LOSS_NONE,
    FAKE_LOSS_OF_COPIES,
    FAKE_LOSS_IN_KERNELS
};

extern enum fake_peer_loss fake_peer_loss;

/* queue.c and stream.c */

struct CUstream_st {
    CUcontext context;
    struct fake_work *head;
    struct fake_work *tail;
    struct CUstream_st *next_busy;
    /* Ordered with the context's legacy stream. */
    bool blocking;
    bool destroyed;
    uint64_t context_id;
};

struct fake_range {
    uint64_t address;
    size_t size;
};

struct fake_blocks;

struct fake_work {
    /* Runs without the lock. CUDA_ERROR_NOT_READY asks for another try; an error is sticky. */
    CUresult (*run)(struct fake_work *work);
    /* Memory that has to stay mapped until the work is done. */
    struct fake_range uses[2];
    /* Unless a pitch is 0, only rows of this width are used, one at each pitch. */
    size_t width;
    size_t pitches[2];
    /* A synchronous call that returned early. */
    bool plain;
    /* A kernel, or a copy within one device, which the real driver makes with a kernel. */
    bool needs_multiprocessors;
    /* A kernel that runs until it is released. With several blocks it fills the GPU. */
    bool spins;
    bool fills_gpu;
    /* Of the block that it starts. Only work that sets this can be captured. */
    size_t size;
    uint64_t sequence;
    uint64_t due_ns;
    struct fake_work *next;
};

void fake_queue_start(void);
/* Takes over work, which starts a block from fake_allocate. Returns its sequence number. */
uint64_t fake_queue_add(CUstream stream, struct fake_work *work);
bool fake_queue_reached(CUstream stream, uint64_t sequence);
void fake_queue_run_due(void);
/* These five let go of the lock while they wait. */
void fake_queue_run_until(uint64_t sequence);
void fake_queue_wait(CUstream stream, uint64_t sequence);
void fake_queue_wait_context(CUcontext context);
void fake_queue_wait_spinning(CUcontext context);
void fake_queue_wait_plain(struct fake_range range);
void fake_queue_discard(CUcontext context);
void fake_queue_require_unused(struct fake_range range);
CUresult fake_stream_resolve(CUstream handle, CUstream *stream);

/* capture.c. The first three invalidate a capture that forbids the call. */

CUresult fake_capture_check_call(const char *name);
CUresult fake_capture_check_legacy_stream(void);
CUresult fake_capture_check_wait(CUstream stream);
/* Takes over the work if its stream is being captured. */
bool fake_capture_take(CUstream stream, struct fake_work *work);

/* graph.c */

CUgraph fake_graph_create(void);
void fake_graph_append(CUgraph graph, CUcontext context, struct fake_work *work);
/* NULL while it is empty. */
struct fake_work *fake_graph_last(CUgraph graph);
/* What follows `work` becomes a side branch, which is never run. */
void fake_graph_cut_after(CUgraph graph, struct fake_work *work);
void fake_graph_destroy(CUgraph graph);

/* blocks.c, without the lock. Runs a launch until its blocks have ended, which frees `*blocks` and
 * returns true, or have paused. `*blocks` starts as NULL. */
bool fake_blocks_run(struct fake_blocks **blocks, const struct fake_kernel *kernel,
                     const void *argument);

/* threads.c, without the lock. The second lets other work run during `wait`, amid the first. */
void fake_threads_run(void (*kernel)(const void *argument), const void *argument, unsigned count);
void fake_threads_suspend(void (*wait)(void));

/* ordering.c, for those two files. */
void fake_ordering_end_turn(void);
void fake_ordering_pass_barrier(void);
void fake_ordering_end_block(void);

/* context.c */

struct CUctx_st {
    /* Zero when destroyed or reset; never reused. */
    uint64_t id;
    int device;
    unsigned flags;
    unsigned retains;
    bool is_green;
    CUresult sticky_error;
    struct CUstream_st legacy_stream;
    /* Follows every other stream, for cuCtxRecordEvent. */
    struct CUstream_st joined_stream;
};

CUcontext fake_context(void);
CUresult fake_context_state(CUcontext context);

/* backing.c */

struct fake_block {
    int segment;
    int device;
    size_t size;
    uint64_t address;
    unsigned references;
};

/* What to add to a device address to get one that the CPU can use. */
extern uint64_t fake_shadow_offset;

void fake_backing_start(void);
bool fake_is_device_address(uint64_t address);
/* Returns the lowest free range, or 0. Imports rotate instead, so that a late use is noticed. */
uint64_t fake_addresses_take(size_t size, size_t alignment, bool import);
void fake_addresses_give_back(uint64_t address, size_t size);
/* The segment lives while *anchor, or any other mapping in any process, does. */
CUresult fake_segment_create(int device, size_t size, int *segment, void **anchor);
/* A further anchor, or NULL if the segment is gone. */
void *fake_segment_attach(int segment);
void fake_segment_release(void *anchor);
bool fake_segment_map(int segment, uint64_t at, size_t size);
void fake_segment_unmap(uint64_t at, size_t size);
size_t fake_memory_total(void);
size_t fake_memory_free(int device);

/* Streams and modules need some memory too. */
static inline bool fake_gpu_is_full(void)
{
    return fake_memory_free(fake_context()->device) < FAKE_BLOCK_SIZE;
}

/* region.c */

enum fake_kind {
    FAKE_DEVICE,
    FAKE_POOL,
    FAKE_IMPORT,
    FAKE_VMM,
    FAKE_MANAGED,
    FAKE_PINNED,
    FAKE_REGISTERED
};

/* The content of a CUipcMemHandle. */
struct fake_export {
    uint64_t magic;
    uint64_t process;
    uint64_t buffer_id;
    uint64_t address;
    uint64_t size;
    uint64_t block_address;
    uint64_t block_size;
    int32_t segment;
    int32_t device;
};

struct CUmemPoolHandle_st {
    int device;
    bool is_exportable;
    bool is_exported;
    bool is_imported;
    bool is_destroyed;
    unsigned access_by_device; /* if it is imported */
};

struct fake_region {
    struct fake_range range;
    enum fake_kind kind;
    uint64_t buffer_id;
    /* NULL for pool and VMM memory, imported or not. */
    CUcontext context;
    int device;
    bool sync_memops;
    struct fake_block *block;
    CUmemoryPool pool;
    /* FAKE_REGISTERED: every context may use it. */
    bool portable;
    /* FAKE_VMM */
    struct fake_range reservation;
    unsigned access_by_device;
    bool is_exportable;
    /* FAKE_IMPORT */
    struct fake_export origin;
    unsigned opens;
};

/* Sorted by address. */
extern struct fake_region **fake_regions;
extern size_t fake_region_count;

struct fake_region *fake_region_add(enum fake_kind kind, struct fake_range range, CUcontext context,
                                    int device);
void fake_region_remove(struct fake_region *region);
struct fake_region *fake_region_find(uint64_t address);
struct fake_region *fake_region_starting_at(uint64_t address, enum fake_kind kind);
bool fake_region_any_in(struct fake_range range);
bool fake_region_reachable(const struct fake_region *region, CUcontext context);
/* The end of the memory that continues from region, across the seams of VMM chunks. */
uint64_t fake_region_end(const struct fake_region *region);
bool fake_ranges_overlap(struct fake_range first, struct fake_range second);
void *fake_cpu_view(uint64_t address);

/* links.c */

enum fake_links {
    FAKE_LINKS_SWITCH,
    FAKE_LINKS_MESH,
    FAKE_LINKS_PCIE
};

enum fake_links fake_links(void);
bool fake_link_is_missing(int one, int other);
uint64_t *fake_link(int from, int to);
/* After each piece of work. */
void fake_links_note_work(CUstream stream);

/* memory.c, ipc.c */

void fake_memory_release(struct fake_region *region);
CUresult fake_allocate_on_host(enum fake_kind kind, size_t size, void **pointer);
void fake_import_close(struct fake_region *region);

/* descriptor.c */

/* What a descriptor stands for: a chunk of VMM memory, or a pool, which has no size. */
struct fake_shared {
    int segment;
    int device;
    size_t size;
};

CUresult fake_descriptor_export(struct fake_shared shared, CUmemAllocationHandleType type,
                                void *descriptor);
CUresult fake_descriptor_import(void *descriptor, CUmemAllocationHandleType type,
                                struct fake_shared *shared);
/* Lets go of the memory whose descriptors have been closed in every process. */
void fake_descriptors_reap(void);

#endif
