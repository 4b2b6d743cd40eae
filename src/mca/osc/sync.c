/* The other entry points of a window that the engine has. */
#include "config.h"

#include "mca/osc/osc.h"

static smipc_window_t *engine_of(const ompi_win_t *win)
{
    return smipc_osc_window_of(win)->engine;
}

/* For the status of a call that has completed operations. */
static int completed(const ompi_win_t *win, smipc_status_t status)
{
    smipc_osc_release_types(smipc_osc_window_of(win));
    return smipc_osc_error(status);
}

static int attach(ompi_win_t *win, void *base, size_t size)
{
    smipc_buffer_t memory;

    if (win->w_flavor != MPI_WIN_FLAVOR_DYNAMIC) {
        return MPI_ERR_RMA_FLAVOR;
    }
    if (size > PTRDIFF_MAX) {
        return MPI_ERR_SIZE;
    }
    smipc_buffer_init(&memory, (uintptr_t)base, size);
    return smipc_osc_error(SMIPC_LOCKED(smipc_rma_attach(engine_of(win), &memory)));
}

static int detach(ompi_win_t *win, const void *base)
{
    return win->w_flavor != MPI_WIN_FLAVOR_DYNAMIC
               ? MPI_ERR_RMA_FLAVOR
               : smipc_osc_error(SMIPC_LOCKED(smipc_rma_detach(engine_of(win), (uintptr_t)base)));
}

static int free_window(ompi_win_t *win)
{
    return smipc_osc_window_destroy(smipc_osc_window_of(win));
}

static int fence(int assertions, ompi_win_t *win)
{
    return completed(win, SMIPC_LOCKED(smipc_rma_win_fence(
                              engine_of(win), (assertions & MPI_MODE_NOSUCCEED) == 0)));
}

static int begin_with_group(ompi_group_t *group, int assertions, ompi_win_t *win,
                            smipc_status_t (*begin)(smipc_window_t *window, const int *ranks,
                                                    int count, bool is_checked))
{
    const int count = ompi_group_size(group);
    int *in_group = smipc_allocate(((size_t)2 * count + 1) * sizeof(int));
    int *in_window = in_group + count;

    for (int i = 0; i < count; i++) {
        in_group[i] = i;
    }

    int error = count == 0
                    ? MPI_SUCCESS
                    : ompi_group_translate_ranks(group, count, in_group, win->w_group, in_window);

    for (int i = 0; i < count && error == MPI_SUCCESS; i++) {
        error = in_window[i] == MPI_UNDEFINED ? MPI_ERR_GROUP : MPI_SUCCESS;
    }
    if (error == MPI_SUCCESS) {
        error = smipc_osc_error(SMIPC_LOCKED(
            begin(engine_of(win), in_window, count, (assertions & MPI_MODE_NOCHECK) == 0)));
    }
    free(in_group);
    return error;
}

static int start(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    return begin_with_group(group, assertions, win, smipc_rma_win_start);
}

static int complete(ompi_win_t *win)
{
    return completed(win, SMIPC_LOCKED(smipc_rma_win_complete(engine_of(win))));
}

static int post(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    return begin_with_group(group, assertions, win, smipc_rma_win_post);
}

static int wait_for_origins(ompi_win_t *win)
{
    return smipc_osc_error(SMIPC_LOCKED(smipc_rma_win_wait(engine_of(win))));
}

static int test(ompi_win_t *win, int *flag)
{
    bool has_ended = false;
    const smipc_status_t status = SMIPC_LOCKED(smipc_rma_win_test(engine_of(win), &has_ended));

    *flag = has_ended;
    return smipc_osc_error(status);
}

/* For a rank that is not in the window. Open MPI does not check that of every call. */
static int check_rank(int rank)
{
    return rank == MPI_PROC_NULL ? MPI_SUCCESS : MPI_ERR_RANK;
}

static int lock_ranks(int type, int rank, int assertions, ompi_win_t *win)
{
    return smipc_osc_error(
        SMIPC_LOCKED(smipc_rma_win_lock(engine_of(win), rank,
                                        (assertions & MPI_MODE_NOCHECK) != 0 ? SMIPC_RMA_UNCHECKED
                                        : type == MPI_LOCK_EXCLUSIVE         ? SMIPC_RMA_EXCLUSIVE
                                                                             : SMIPC_RMA_SHARED)));
}

static int lock(int type, int rank, int assertions, ompi_win_t *win)
{
    return ompi_win_peer_invalid(win, rank) ? check_rank(rank)
                                            : lock_ranks(type, rank, assertions, win);
}

static int lock_all(int assertions, ompi_win_t *win)
{
    return lock_ranks(MPI_LOCK_SHARED, SMIPC_ALL_RANKS, assertions, win);
}

static int unlock(int rank, ompi_win_t *win)
{
    return ompi_win_peer_invalid(win, rank)
               ? check_rank(rank)
               : completed(win, SMIPC_LOCKED(smipc_rma_win_unlock(engine_of(win), rank)));
}

static int unlock_all(ompi_win_t *win)
{
    return completed(win, SMIPC_LOCKED(smipc_rma_win_unlock(engine_of(win), SMIPC_ALL_RANKS)));
}

static int flush_ranks(int rank, ompi_win_t *win)
{
    return completed(win, SMIPC_LOCKED(smipc_rma_win_flush(engine_of(win), rank)));
}

static int flush(int rank, ompi_win_t *win)
{
    return ompi_win_peer_invalid(win, rank) ? check_rank(rank) : flush_ranks(rank, win);
}

static int flush_all(ompi_win_t *win)
{
    return flush_ranks(SMIPC_ALL_RANKS, win);
}

static int synchronize(ompi_win_t *win)
{
    return smipc_osc_error(SMIPC_LOCKED(smipc_rma_win_sync(engine_of(win))));
}

/* One copy reads the origin and writes the target, so a local flush can end no sooner. */
void smipc_osc_install_sync(ompi_osc_base_module_t *module)
{
    module->osc_win_attach = attach;
    module->osc_win_detach = detach;
    module->osc_free = free_window;
    module->osc_fence = fence;
    module->osc_start = start;
    module->osc_complete = complete;
    module->osc_post = post;
    module->osc_wait = wait_for_origins;
    module->osc_test = test;
    module->osc_lock = lock;
    module->osc_unlock = unlock;
    module->osc_lock_all = lock_all;
    module->osc_unlock_all = unlock_all;
    module->osc_sync = synchronize;
    module->osc_flush = module->osc_flush_local = flush;
    module->osc_flush_all = module->osc_flush_local_all = flush_all;
}
