/* Drives the copy queues, and gives back GPU memory in between. */
#include "config.h"

#include "device/context.h"

enum {
    TIDY_INTERVAL = 100 * SMIPC_MS,
    CLOSE_INTERVAL = 5 * SMIPC_MS, /* between tries while the program's kernels are running */
    BOUNCE_LIFETIME = SMIPC_SECOND,
};

static void free_unused_memory(smipc_gpu_context_t *context, uint64_t now)
{
    if (context->bounce.pool.chunks_in_use == 0 &&
        now > context->bounce.last_use + BOUNCE_LIFETIME) {
        smipc_bounce_release(context);
    }
    if (context->garbage_count != 0 && smipc_context_is_alive(context) &&
        smipc_gpu_push_context(context)) {
        if (smipc_context_is_idle(context, SMIPC_IDLE_CHECK_PATIENCE)) {
            smipc_context_collect_garbage(context);
        }
        smipc_gpu_pop_context();
    }
}

static void free_in_all_contexts(uint64_t now)
{
    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
        free_unused_memory(each, now);
    }
}

void smipc_gpu_reclaim(void)
{
    free_in_all_contexts(smipc_gpu_clock());
    smipc_exports_sweep_all();
}

int smipc_gpu_progress(uint64_t now)
{
    static uint64_t next_reclaim;
    static uint64_t next_close;
    int events = smipc_queues_progress(now);

    if (now >= next_reclaim) {
        next_reclaim = now + TIDY_INTERVAL;
        free_in_all_contexts(now);
        smipc_exports_sweep_some();
        events++;
    }
    if (smipc_imports_need_closing && now >= next_close) {
        next_close = smipc_gpu_close_unused() ? 0 : now + CLOSE_INTERVAL;
        events++;
    }
    return events;
}
