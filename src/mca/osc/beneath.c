/* The other entry points of a window that has a component beneath. */
#include "config.h"

#include "mca/osc/osc.h"

/* A call that completes this rank's operations on a rank, or on all. */
typedef struct completion {
    smipc_osc_window_t *window;
    int rank;
    uint64_t last_staging;
    int error; /* the engine's */
} completion_t;

static int settle(const smipc_osc_window_t *window)
{
    return window->has_engine_regions
               ? smipc_osc_error(SMIPC_LOCKED(smipc_rma_win_sync(window->engine)))
               : MPI_SUCCESS;
}

/* The engine's operations end first, while the epoch beneath still covers them. */
static completion_t begin(const ompi_win_t *win, int rank)
{
    smipc_osc_window_t *window = smipc_osc_window_of(win);
    int error = settle(window);

    if (window->has_engine_operations && rank >= SMIPC_ALL_RANKS &&
        rank < ompi_comm_size(window->comm)) {
        error = smipc_osc_first_error(
            error, smipc_osc_error(SMIPC_LOCKED(smipc_rma_win_flush(window->engine, rank))));
        smipc_osc_release_types(window);
    }
    return (completion_t){window, rank, smipc_osc_last_staging(window), error};
}

static int end(const completion_t *completion, int error)
{
    if (error == MPI_SUCCESS) {
        error =
            smipc_osc_end_stagings(completion->window, completion->rank, completion->last_staging);
    }
    return smipc_osc_first_error(completion->error, error);
}

/* As in every job that has only host memory. */
static bool has_nothing_to_add(const smipc_osc_window_t *window)
{
    return window->staging_count == 0 && !window->has_engine_operations &&
           !window->has_engine_regions;
}

#define WRAP(name, rank, parameters, arguments)                                                    \
    static int wrapped_##name parameters                                                           \
    {                                                                                              \
        const smipc_osc_window_t *window = smipc_osc_window_of(win);                               \
        if (has_nothing_to_add(window)) {                                                          \
            return window->functions.osc_##name arguments;                                         \
        }                                                                                          \
        const completion_t completion = begin(win, rank);                                          \
        return end(&completion, window->functions.osc_##name arguments);                           \
    }

#define COMPLETING_CALLS(X)                                                                        \
    X(fence, SMIPC_ALL_RANKS, (int assertions, ompi_win_t *win), (assertions, win))                \
    X(complete, SMIPC_ALL_RANKS, (ompi_win_t * win), (win))                                        \
    X(unlock, rank, (int rank, ompi_win_t *win), (rank, win))                                      \
    X(unlock_all, SMIPC_ALL_RANKS, (ompi_win_t * win), (win))                                      \
    X(flush, rank, (int rank, ompi_win_t *win), (rank, win))                                       \
    X(flush_all, SMIPC_ALL_RANKS, (ompi_win_t * win), (win))                                       \
    X(flush_local, rank, (int rank, ompi_win_t *win), (rank, win))                                 \
    X(flush_local_all, SMIPC_ALL_RANKS, (ompi_win_t * win), (win))

COMPLETING_CALLS(WRAP)

/* With MPI_MODE_NOCHECK, osc/sm keeps the last epoch's count of completions, and hangs. An
 * assertion may be ignored, as long as both ends do so. */
static int usable(const smipc_osc_window_t *window, int assertions)
{
    return window->beneath == SMIPC_OSC_SM ? assertions & ~MPI_MODE_NOCHECK : assertions;
}

static int start(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    const smipc_osc_window_t *window = smipc_osc_window_of(win);

    return window->functions.osc_start(group, usable(window, assertions), win);
}

static int post(ompi_group_t *group, int assertions, ompi_win_t *win)
{
    const smipc_osc_window_t *window = smipc_osc_window_of(win);
    const int error = settle(window);

    return smipc_osc_first_error(
        error, window->functions.osc_post(group, usable(window, assertions), win));
}

static int synchronize(ompi_win_t *win)
{
    const smipc_osc_window_t *window = smipc_osc_window_of(win);
    const int error = settle(window);

    return smipc_osc_first_error(error, window->functions.osc_sync(win));
}

static int attach(ompi_win_t *win, void *base, size_t size)
{
    smipc_osc_window_t *window = smipc_osc_window_of(win);
    smipc_buffer_t memory = {0};

    if (window->engine != NULL && size <= PTRDIFF_MAX) {
        smipc_buffer_init(&memory, (uintptr_t)base, size);
    }
    if (!memory.on_device && memory.status == SMIPC_OK) {
        return window->functions.osc_win_attach(win, base, size);
    }
    window->has_engine_regions = true;
    smipc_window_serve(window->engine);
    return smipc_osc_error(SMIPC_LOCKED(smipc_rma_attach(window->engine, &memory)));
}

static int detach(ompi_win_t *win, const void *base)
{
    const smipc_osc_window_t *window = smipc_osc_window_of(win);

    return window->has_engine_regions &&
                   SMIPC_LOCKED(smipc_rma_detach(window->engine, (uintptr_t)base)) == SMIPC_OK
               ? MPI_SUCCESS
               : window->functions.osc_win_detach(win, base);
}

static int free_window(ompi_win_t *win)
{
    const completion_t completion = begin(win, SMIPC_ALL_RANKS);
    const int freed = completion.window->functions.osc_free(win);

    if (freed != MPI_SUCCESS) {
        return freed;
    }

    const int error = end(&completion, MPI_SUCCESS);

    return smipc_osc_first_error(error, smipc_osc_window_destroy(completion.window));
}

void smipc_osc_wrap_sync(ompi_osc_base_module_t *module)
{
#define INSTALL(name, rank, parameters, arguments) module->osc_##name = wrapped_##name;
    COMPLETING_CALLS(INSTALL)
    module->osc_start = start;
    module->osc_post = post;
    module->osc_sync = synchronize;
    module->osc_win_attach = attach;
    module->osc_win_detach = detach;
    module->osc_free = free_window;
}
