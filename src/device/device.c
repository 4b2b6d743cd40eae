#include "config.h"

#include "device/device.h"

#include "device/bounce.h"
#include "device/context.h"
#include "device/idle.h"
#include "device/context_cache.h"
#include "device/export.h"
#include "device/import.h"
#include "device/owner.h"
#include "device/queue.h"
#include "util/background.h"
#include "util/tuning.h"

void smipc_gpu_start(const smipc_gpu_callbacks_t *callbacks)
{
    smipc_cuda_load();
    smipc_memory_start();
    smipc_exports_start(callbacks);
    smipc_imports_start(callbacks);
}

void smipc_gpu_stop(void)
{
    smipc_contexts_stop();
    smipc_exports_stop();
}

const char *smipc_gpu_last_error(void)
{
    return smipc_cuda_last_error();
}

static void free_unused_memory(smipc_gpu_context_t *context, uint64_t now)
{
    if (context->bounce.block_count != 0 && context->bounce.pool.chunks_in_use == 0 &&
        now > context->bounce.last_use + smipc_tuning.bounce_lifetime) {
        smipc_bounce_release(context);
    }
    if (context->garbage_count != 0 && smipc_context_is_alive(context) &&
        smipc_gpu_push_context(context)) {
        if (smipc_context_is_idle(context, smipc_tuning.idle_check_timeout)) {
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
    smipc_exports_sweep_largest(smipc_gpu_clock());
}

int smipc_gpu_launch(uint64_t now)
{
    return smipc_queues_launch(now);
}

int smipc_gpu_progress(uint64_t now)
{
    static uint64_t next_reclaim;
    static uint64_t next_close;
    int events = smipc_queues_progress(now);

    /* Giving memory back needs an idle context, and one that the program is not resetting. */
    if (smipc_is_in_background) {
        return events;
    }
    if (now >= next_reclaim) {
        next_reclaim = now + smipc_tuning.reclaim_interval;
        free_in_all_contexts(now);
        smipc_exports_sweep_some();
        events++;
    }
    if (smipc_imports_need_closing && now >= next_close) {
        next_close = smipc_gpu_close_unused() ? 0 : now + smipc_tuning.unmap_interval;
        events++;
    }
    return events;
}
