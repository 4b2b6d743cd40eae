#include "config.h"

#include "gpu/gpu.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/context_cache.h"
#include "gpu/cuda/driver/hooks.h"
#include "gpu/cuda/exec/kernel_module.h"
#include "gpu/cuda/exec/queue.h"
#include "gpu/cuda/idle.h"
#include "gpu/cuda/ipc/export.h"
#include "gpu/cuda/ipc/import_asking.h"
#include "gpu/cuda/ipc/import_closing.h"
#include "gpu/cuda/memory/bounce.h"
#include "gpu/cuda/memory/classify.h"
#include "gpu/cuda/memory/cpu_pages.h"
#include "gpu/cuda/memory/pinned.h"
#include "gpu/cuda/owner.h"
#include "util/background.h"
#include "util/settings.h"
#include "util/tuning.h"

static uint64_t next_close;

void smipc_gpu_start(const smipc_gpu_callbacks_t *callbacks)
{
    smipc_cuda_load();
    if (smipc_cuda_is_loaded && smipc_settings.hooks) {
        smipc_hooks_start();
    }
    smipc_memory_start();
    smipc_exports_start(callbacks);
    smipc_imports_start(callbacks);
}

void smipc_gpu_listen(smipc_hook_listener_t *listener)
{
    smipc_hooks_listen(listener);
}

void smipc_gpu_stop(void)
{
    smipc_pinned_stop();
    smipc_cpu_pages_stop();
    smipc_contexts_stop();
    smipc_exports_stop();
    smipc_imports_stop();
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
        if (smipc_context_may_block(context, smipc_tuning.idle_check_timeout)) {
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

bool smipc_gpu_may_block(void)
{
    bool is_idle = smipc_gpu_is_in_use();

    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL && is_idle;
         each = each->next) {
        if (smipc_context_is_alive(each) && smipc_gpu_push_context(each)) {
            is_idle = smipc_context_may_block(each, smipc_tuning.idle_check_timeout);
            smipc_gpu_pop_context();
        }
    }
    return is_idle;
}

void smipc_gpu_reclaim(void)
{
    free_in_all_contexts(smipc_gpu_clock());
    smipc_exports_take_frees();
    smipc_exports_sweep_largest(smipc_gpu_clock());
}

static bool close_if_due(uint64_t now)
{
    const bool is_due = smipc_imports_need_closing && now >= next_close;

    if (is_due) {
        next_close = smipc_gpu_close_unused() ? 0 : now + smipc_tuning.unmap_interval;
    }
    return is_due;
}

/* A program that overlaps kernels with its messages may be idle only here, never in an MPI call. */
static void use_idle_time(uint64_t now)
{
    free_in_all_contexts(now);
    smipc_imports_find_revoked();
    (void)close_if_due(now);
    for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
        if (each->wants_sync_flag && smipc_context_is_alive(each) && smipc_gpu_push_context(each)) {
            smipc_context_set_sync_flag(each);
            smipc_gpu_pop_context();
        }
        if (each->module == NULL && smipc_context_is_alive(each)) {
            smipc_kernels_load_if_idle(each);
        }
    }
}

bool smipc_gpu_tidy(smipc_program_event_t event)
{
    bool has_closed = false;

    /* What was seen of the contexts before this call is out of date, and so is what is seen here
     * once the program goes on. */
    smipc_compute_epoch++;
    if (event == SMIPC_PROGRAM_WAITED) {
        use_idle_time(smipc_now());
    } else if (event == SMIPC_PROGRAM_FOUND_MAPPING) {
        has_closed = smipc_imports_make_way();
    } else if (event == SMIPC_PROGRAM_FREED) {
        /* Allocators free when memory is short, and the peers may just have done so too. */
        smipc_imports_find_revoked();
        smipc_imports_close_stale_vmm();
    }
    if (smipc_hooks_have_frees) {
        smipc_cpu_pages_sweep();
    }
    smipc_exports_take_frees();
    if (event == SMIPC_PROGRAM_WAITED && smipc_hooks_hear(SMIPC_HOOK_FREES)) {
        smipc_exports_sweep_largest(smipc_now()); /* the asynchronous frees have happened by now */
    }
    smipc_compute_epoch++;
    return has_closed;
}

int smipc_gpu_launch(uint64_t now)
{
    return smipc_queues_launch(now);
}

int smipc_gpu_progress(uint64_t now)
{
    static uint64_t next_reclaim;
    int events = smipc_queues_progress(now);

    if (atomic_load_explicit(&smipc_hooks_have_frees, memory_order_relaxed)) {
        smipc_exports_take_frees();
    }
    /* Giving memory back needs an idle context, and one that the program is not resetting. */
    if (smipc_is_in_background) {
        return events;
    }
    if (now >= next_reclaim) {
        next_reclaim = now + smipc_tuning.reclaim_interval;
        free_in_all_contexts(now);
        smipc_exports_sweep_some();
        smipc_cpu_pages_sweep();
        events++;
    }
    return events + (close_if_due(now) ? 1 : 0);
}
