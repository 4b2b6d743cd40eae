#include "config.h"

#include "engine/windows.h"

#include "engine/lock.h"
#include "engine/progress.h"
#include "engine/progress_thread.h"
#include "gpu/buffer.h"
#include "gpu/gpu.h"
#include "rma/exposure.h"
#include "rma/origin.h"
#include "rma/rma.h"
#include "rma/tables.h"
#include "util/tuning.h"

static void poll_once(bool in_whole_library)
{
    smipc_unlock();
    if (in_whole_library) {
        smipc_mpi_callbacks.progress();
    } else {
        smipc_progress();
    }
    smipc_lock();
}

static void await(smipc_window_t *window, bool (*is_over)(smipc_window_t *window, void *argument),
                  void *argument)
{
    bool has_ended = is_over(window, argument);

    if (has_ended && window->unsent == 0) {
        return;
    }
    smipc_wait_begin();
    for (uint64_t spins = 1; !has_ended || window->unsent != 0; spins++) {
        poll_once(spins % (smipc_tuning.own_progress_spins + 1) == 0);
        has_ended = has_ended || is_over(window, argument);
    }
    smipc_unlock();
    smipc_wait_end(0);
    smipc_lock();
}

void smipc_windows_start(void)
{
    smipc_rma_callbacks = (smipc_rma_callbacks_t){poll_once, await};
}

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
    smipc_rma_vote(window, false);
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

    const bool is_made = !smipc_rma_vote(window, !is_ready);

    if (!is_made) {
        destroy(window);
    } else if (!window->is_dynamic) {
        if (window->context != NULL) {
            smipc_gpu_enter();
        }
        await(window, has_pinned, &result);
    }

    const bool needs_targets =
        is_made && !window->is_dynamic && smipc_rma_vote(window, result != SMIPC_MAPPED);

    smipc_unlock();
    if (needs_targets) {
        smipc_window_serve(window);
    }
    return is_made;
}

smipc_status_t smipc_window_free(smipc_window_t *window)
{
    smipc_lock();

    const smipc_status_t status = smipc_rma_end_epochs(window);

    destroy(window);
    smipc_unlock();
    return status;
}

void smipc_window_serve(smipc_window_t *window)
{
    smipc_progress_thread_start();
    SMIPC_LOCKED(smipc_rma_window_hold(window));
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
