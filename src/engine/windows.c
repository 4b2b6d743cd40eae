#include "config.h"

#include "engine/windows.h"

#include "engine/epochs.h"
#include "engine/lock.h"
#include "engine/progress_thread.h"
#include "gpu/buffer.h"
#include "gpu/gpu.h"
#include "rma/exposure.h"
#include "rma/origin.h"
#include "rma/rma.h"
#include "rma/tables.h"
#include "util/tuning.h"

smipc_window_t *smipc_window_create(smipc_comm_t *comm, int rank, bool is_dynamic,
                                    smipc_rma_combiner_t combine, smipc_rma_member_info_t *own)
{
    smipc_lock();

    smipc_window_t *window = smipc_rma_window_create(comm, rank, is_dynamic, combine, own);

    smipc_rma_window_count++;
    smipc_unlock();
    return window;
}

static bool has_pinned(smipc_window_t *window, void *result)
{
    *(smipc_map_result_t *)result = smipc_rma_pin(window);
    return *(smipc_map_result_t *)result != SMIPC_MAP_PENDING;
}

/* After the barrier no rank looks at this one's control block, or sends to its window. */
static void destroy(smipc_window_t *window)
{
    smipc_rma_unpin(window);
    smipc_window_vote(window, false);
    smipc_rma_window_destroy(window);
    if (--smipc_rma_window_count == 0) {
        smipc_rma_tables_clear();
    }
}

bool smipc_window_open(smipc_window_t *window, const smipc_rma_member_info_t *infos, bool is_ready)
{
    smipc_map_result_t result = SMIPC_MAPPED;

    smipc_lock();
    smipc_rma_window_introduce(window, infos);

    const bool is_made = !smipc_window_vote(window, !is_ready);

    if (!is_made) {
        destroy(window);
    } else if (!window->is_dynamic) {
        if (window->context != NULL) {
            smipc_gpu_enter();
        }
        smipc_window_await(window, has_pinned, &result);
    }

    const bool needs_targets =
        is_made && !window->is_dynamic && smipc_window_vote(window, result != SMIPC_MAPPED);

    smipc_unlock();
    if (needs_targets) {
        smipc_window_serve(window);
    }
    return is_made;
}

smipc_status_t smipc_window_free(smipc_window_t *window)
{
    smipc_lock();

    const smipc_status_t status = smipc_window_end_epochs(window);

    destroy(window);
    smipc_unlock();
    return status;
}

void smipc_window_serve(smipc_window_t *window)
{
    smipc_progress_thread_start();
    smipc_lock();
    smipc_rma_window_hold(window);
    smipc_unlock();
}

smipc_status_t smipc_window_attach(smipc_window_t *window, const smipc_buffer_t *buffer)
{
    smipc_lock();

    const smipc_status_t status = smipc_rma_attach(window, buffer);

    smipc_unlock();
    return status;
}

smipc_status_t smipc_window_detach(smipc_window_t *window, uintptr_t base)
{
    smipc_lock();

    const smipc_status_t status = smipc_rma_detach(window, base);

    smipc_unlock();
    return status;
}

static smipc_status_t bind(smipc_window_t *window, smipc_buffer_t *buffer)
{
    if (buffer->on_device) {
        smipc_gpu_bind(buffer);
    }
    if (buffer->on_device && buffer->status == SMIPC_OK) {
        smipc_rma_offer_context(window, buffer);
        smipc_gpu_leave_to_cpu(buffer);
    }
    return buffer->status;
}

smipc_status_t smipc_window_access(smipc_window_t *window, smipc_rma_access_t *access)
{
    smipc_status_t status = SMIPC_OK;

    if (smipc_rma_is_atomic(&access->action)) {
        smipc_progress_thread_start();
    }
    smipc_lock();
    for (int role = 0; role < SMIPC_RMA_ROLES && status == SMIPC_OK; role++) {
        if (smipc_rma_has(&access->action, role)) {
            status = bind(window, &access->buffers[role]);
        }
    }
    if (window->context != NULL) {
        smipc_gpu_enter();
    }
    if (status == SMIPC_OK) {
        status = smipc_rma_issue(window, access);
    }
    /* Small copies wait for the next progress, to share a launch. */
    if (window->context != NULL && access->action.length >= smipc_tuning.rma_launch_size) {
        smipc_gpu_launch(smipc_gpu_clock());
    }
    smipc_unlock();
    return status;
}

bool smipc_window_is_idle(const smipc_window_t *window)
{
    smipc_lock();

    const bool is_idle = window->operations == 0;

    smipc_unlock();
    return is_idle;
}
