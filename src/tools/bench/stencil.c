/*
 * A solver's step: a Jacobi sweep of each rank's grid, then a halo exchange round a periodic ring.
 * The trial's two buffers are the grids. They swap at each step, so that `receive` is the newer.
 */
#include "config.h"

#include "tools/bench/stencil.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/grid.h"
#include "tools/bench/payload.h"
#include "tools/bench/steps.h"

#include <stdlib.h>

static void relax_on_host(double *target, const double *source, size_t edge)
{
    const size_t pitch = edge + 2;
    for (size_t row = 1; row <= edge; row++) {
        for (size_t cell = row * pitch + 1; cell <= row * pitch + edge; cell++) {
            target[cell] = 0.25 * (source[cell - 1] + source[cell + 1] + source[cell - pitch] +
                                   source[cell + pitch]);
        }
    }
}

static double *initial_grid(const struct smipc_trial *trial)
{
    const size_t cells = smipc_grid_pitch(trial) * smipc_grid_pitch(trial);
    double *grid = smipc_resize(NULL, cells, sizeof(*grid));
    for (size_t i = 0; i < cells; i++) {
        grid[i] = (double)(smipc_payload_word(trial->rank, 0, i) >> 32);
    }
    return grid;
}

static void restart(const struct smipc_trial *trial)
{
    double *grid = initial_grid(trial);
    smipc_buffer_write(&trial->send, 0, grid, trial->send.size);
    smipc_buffer_write(&trial->receive, 0, grid, trial->receive.size);
    free(grid);
}

void smipc_stencil_open_rows(struct smipc_trial *trial)
{
    trial->send = smipc_buffer_allocate(trial->memory, smipc_grid_bytes(trial));
    trial->receive = smipc_buffer_allocate(trial->memory, smipc_grid_bytes(trial));
    restart(trial);
    trial->count = (int)trial->options->grid;
    trial->datatype = MPI_DOUBLE;
}

static void open_columns(struct smipc_trial *trial)
{
    smipc_stencil_open_rows(trial);
    MPI_Type_vector(trial->count, 1, (int)smipc_grid_pitch(trial), MPI_DOUBLE,
                    &trial->derived_type);
    MPI_Type_commit(&trial->derived_type);
    trial->count = 1;
    trial->datatype = trial->derived_type;
}

void smipc_stencil_start_sweep(struct smipc_trial *trial)
{
    const struct smipc_buffer older = trial->send;
    trial->send = trial->receive;
    trial->receive = older;
    if (smipc_memory_is_on_gpu(trial->memory)) {
        smipc_gpu->relax(trial->receive.data, trial->send.data, (uint32_t)trial->options->grid);
    } else {
        relax_on_host((double *)trial->receive.data, (const double *)trial->send.data,
                      trial->options->grid);
    }
}

static void sweep(struct smipc_trial *trial)
{
    smipc_stencil_start_sweep(trial);
    if (smipc_memory_is_on_gpu(trial->memory)) {
        smipc_gpu->synchronize();
    }
}

void smipc_stencil_step(struct smipc_trial *trial)
{
    smipc_stencil_start_sweep(trial);
    smipc_grid_exchange(trial, trial->receive.data);
}

static void open_queued_sweeps(struct smipc_trial *trial)
{
    smipc_stencil_open_rows(trial);
    trial->messages = SMIPC_QUEUED_STEPS;
}

static void queue_sweeps(struct smipc_trial *trial)
{
    for (int i = 0; i < SMIPC_QUEUED_STEPS; i++) {
        smipc_stencil_start_sweep(trial);
    }
    smipc_gpu->synchronize();
}

static void open_queued_rows(struct smipc_trial *trial)
{
    smipc_stencil_open_rows(trial);
    smipc_steps_open(trial, smipc_stencil_step);
}

static void open_queued_columns(struct smipc_trial *trial)
{
    open_columns(trial);
    smipc_steps_open(trial, smipc_stencil_step);
}

/* Repeats the last step on the host, from the older grid, and compares every cell. */
static bool verify_last_step(const struct smipc_trial *trial, bool exchanged)
{
    double *expected = initial_grid(trial);
    double *older = smipc_buffer_snapshot(&trial->send);
    relax_on_host(expected, older, trial->options->grid);
    if (exchanged) {
        smipc_grid_expect_halos(trial, expected);
    }
    const bool right =
        smipc_payload_holds(trial, &trial->receive, 0, expected, trial->receive.size);
    free(older);
    free(expected);
    return right;
}

bool smipc_stencil_verify_sweep(const struct smipc_trial *trial)
{
    return verify_last_step(trial, false);
}

static bool verify_step(const struct smipc_trial *trial)
{
    return verify_last_step(trial, true);
}

bool smipc_stencil_verify_queued(const struct smipc_trial *trial)
{
    const bool right = verify_step(trial);
    return smipc_steps_match_synchronized(trial, restart) && right;
}

static const struct smipc_test no_exchange = {
    .open = smipc_stencil_open_rows,
    .iterate = sweep,
    .verify = smipc_stencil_verify_sweep,
};

const struct smipc_test smipc_test_stencil_rows = {
    .name = "stencil-rows",
    .summary = "a sweep and an exchange of rows, beside the sweep alone",
    .element_size = sizeof(double),
    .baseline = &no_exchange,
    .open = smipc_stencil_open_rows,
    .iterate = smipc_stencil_step,
    .verify = verify_step,
};

const struct smipc_test smipc_test_stencil_columns = {
    .name = "stencil-columns",
    .summary = "the same with columns, as a vector type",
    .element_size = sizeof(double),
    .baseline = &no_exchange,
    .open = open_columns,
    .iterate = smipc_stencil_step,
    .verify = verify_step,
};

static const struct smipc_test queued_sweeps = {
    .open = open_queued_sweeps,
    .iterate = queue_sweeps,
    .verify = smipc_stencil_verify_sweep,
};

#define QUEUED_TEST                                                                                \
    SMIPC_QUEUED_TEST, .element_size = sizeof(double), .baseline = &queued_sweeps,                 \
                       .verify = smipc_stencil_verify_queued

const struct smipc_test smipc_test_rows_enqueue = {
    QUEUED_TEST,
    .name = "rows-enqueue",
    .summary = "stencil-rows by enqueued calls, beside sweeps with no wait",
    .order = SMIPC_ORDER_ENQUEUED,
    .open = open_queued_rows,
};

const struct smipc_test smipc_test_rows_graph = {
    QUEUED_TEST,
    .name = "rows-graph",
    .summary = "the same in a graph",
    .order = SMIPC_ORDER_GRAPH,
    .open = open_queued_rows,
};

const struct smipc_test smipc_test_columns_enqueue = {
    QUEUED_TEST,
    .name = "columns-enqueue",
    .summary = "stencil-columns by enqueued calls, beside sweeps with no wait",
    .order = SMIPC_ORDER_ENQUEUED,
    .open = open_queued_columns,
};

const struct smipc_test smipc_test_columns_graph = {
    QUEUED_TEST,
    .name = "columns-graph",
    .summary = "the same in a graph",
    .order = SMIPC_ORDER_GRAPH,
    .open = open_queued_columns,
};
