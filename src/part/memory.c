#include "config.h"

#include "part/memory.h"

#include "gpu/stream.h"
#include "part/device/smipc_prequest.h"
#include "shm/segment.h"
#include "util/containers.h"
#include "util/ending.h"
#include "util/tuning.h"

enum {
    QUIET_TIME = 6 * SMIPC_MS /* a kernel that waits has changed the heartbeat by then */
};

/* Whole pages, or peers would map memory of the program's with them. */
typedef struct heap {
    smipc_pool_t pool;
    smipc_user_stream_t gpu; /* only its context is set */
    uint64_t *pages;
    size_t page_count;
} heap_t;

static smipc_map_t heaps; /* by context */
static uint64_t process_offset;
static _Atomic(smipc_part_process_t *) process;
static _Atomic unsigned hooks_running;

static bool add_page(smipc_pool_t *pool, uint64_t *page)
{
    heap_t *heap = ucs_container_of(pool, heap_t, pool);

    *page = smipc_user_stream_allocate(&heap->gpu, SMIPC_GPU_PAGE, false);
    if (*page != 0) {
        heap->pages = smipc_reallocate(heap->pages, (heap->page_count + 1) * sizeof(*page));
        heap->pages[heap->page_count++] = *page;
    }
    return *page != 0;
}

smipc_chunk_t *smipc_part_memory_get(smipc_gpu_context_t *context, size_t size,
                                     smipc_buffer_t *buffer)
{
    heap_t *heap = smipc_map_find(&heaps, (uintptr_t)context);

    if (heap == NULL) {
        heap = smipc_allocate(sizeof(*heap));
        *heap = (heap_t){.pool = {.block_size = SMIPC_GPU_PAGE, .grow = add_page},
                         .gpu.context = context};
        *smipc_map_insert(&heaps, (uintptr_t)context) = heap;
    }

    smipc_chunk_t *chunk = smipc_pool_get(&heap->pool, size);

    if (chunk == NULL) {
        return NULL;
    }
    smipc_buffer_init(buffer, chunk->address, size);
    if (!buffer->on_device) {
        smipc_pool_put(chunk);
        return NULL;
    }
    buffer->memory.context = context;
    return chunk;
}

/* False if kernels still wait after that time. */
static bool await_quiet(const smipc_part_process_t *words, uint64_t timeout)
{
    const uint64_t deadline = smipc_now() + timeout;

    do {
        const uint64_t before = __atomic_load_n(&words->heartbeat, __ATOMIC_RELAXED);

        smipc_ending_sleep(QUIET_TIME);
        if (__atomic_load_n(&words->heartbeat, __ATOMIC_RELAXED) == before &&
            __atomic_load_n(&words->is_waiting, __ATOMIC_RELAXED) == 0) {
            return true;
        }
    } while (smipc_now() < deadline);
    return false;
}

/* At exit, kernels that get on are left to do so, since a later handler may call MPI_Finalize. */
static void stop_kernels(smipc_ending_t ending)
{
    hooks_running++;

    smipc_part_process_t *words = process;

    if (words != NULL &&
        (ending == SMIPC_ENDING_FINAL || !await_quiet(words, smipc_tuning.stream_exit_grace))) {
        __atomic_store_n(&words->is_ending, 1, __ATOMIC_SEQ_CST);
        await_quiet(words, smipc_tuning.stream_orphan_timeout);
    }
    hooks_running--;
}

uint64_t smipc_part_process_words(void)
{
    static smipc_ending_hook_t hook = {.stop_kernels = stop_kernels};

    if (process == NULL) {
        process_offset = smipc_segment_reserve(sizeof(smipc_part_process_t));
        process = memset(smipc_segment_at(process_offset), 0, sizeof(smipc_part_process_t));
        smipc_ending_add_hook(&hook);
    }
    return process_offset;
}

static void destroy_heap(void *value)
{
    heap_t *heap = value;

    while (heap->page_count > 0) {
        smipc_user_stream_free(&heap->gpu, heap->pages[--heap->page_count], false);
    }
    smipc_pool_reset(&heap->pool);
    free(heap->pages);
    free(heap);
}

void smipc_part_memory_stop(void)
{
    smipc_map_clear(&heaps, destroy_heap);
    process = NULL;
    while (hooks_running != 0) {
        smipc_ending_sleep(QUIET_TIME);
    }
}
