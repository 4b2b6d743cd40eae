/*
 * A solver's step: a Jacobi sweep of each rank's grid, then a halo exchange round a periodic ring.
 * The trial's two buffers are the grids. They swap at each step, so that `receive` is the newer.
 */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/payload.h"

#include <stdlib.h>
#include <string.h>

enum {
    TAG_FORWARD,
    TAG_BACKWARD
};

static size_t pitch_of(const struct smipc_trial *trial)
{
    return trial->options->grid + 2;
}

/* Where line number `line` starts: 0 and grid + 1 are the halos, 1 and grid the edges. */
static double *line_at(const struct smipc_trial *trial, void *grid, size_t line)
{
    const bool columns = trial->derived_type != MPI_DATATYPE_NULL;
    return (double *)grid + (columns ? pitch_of(trial) + line : line * pitch_of(trial) + 1);
}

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
    const size_t cells = pitch_of(trial) * pitch_of(trial);
    double *grid = smipc_resize(NULL, cells, sizeof(*grid));
    for (size_t i = 0; i < cells; i++) {
        grid[i] = (double)(smipc_payload_word(trial->rank, 0, i) >> 32);
    }
    return grid;
}

static void open_rows(struct smipc_trial *trial)
{
    const size_t size = pitch_of(trial) * pitch_of(trial) * sizeof(double);
    trial->send = smipc_buffer_allocate(trial->memory, size);
    trial->receive = smipc_buffer_allocate(trial->memory, size);
    double *grid = initial_grid(trial);
    smipc_buffer_write(&trial->send, 0, grid, size);
    smipc_buffer_write(&trial->receive, 0, grid, size);
    free(grid);
    trial->count = (int)trial->options->grid;
    trial->datatype = MPI_DOUBLE;
}

static void open_columns(struct smipc_trial *trial)
{
    open_rows(trial);
    MPI_Type_vector(trial->count, 1, (int)pitch_of(trial), MPI_DOUBLE, &trial->derived_type);
    MPI_Type_commit(&trial->derived_type);
    trial->count = 1;
    trial->datatype = trial->derived_type;
}

static void sweep(struct smipc_trial *trial)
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

static void exchange_halos(const struct smipc_trial *trial, void *grid)
{
    const size_t edge = trial->options->grid;
    const int next = (trial->rank + 1) % trial->ranks;
    const int previous = (trial->rank + trial->ranks - 1) % trial->ranks;
    MPI_Request requests[4];
    MPI_Irecv(line_at(trial, grid, 0), trial->count, trial->datatype, previous, TAG_FORWARD,
              MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(line_at(trial, grid, edge + 1), trial->count, trial->datatype, next, TAG_BACKWARD,
              MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(line_at(trial, grid, edge), trial->count, trial->datatype, next, TAG_FORWARD,
              MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(line_at(trial, grid, 1), trial->count, trial->datatype, previous, TAG_BACKWARD,
              MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static void step(struct smipc_trial *trial)
{
    sweep(trial);
    exchange_halos(trial, trial->receive.data);
}

/* Fills the halos by a call and a layout of its own, so that it shares no fault with the step. */
static void expect_halos(const struct smipc_trial *trial, double *grid)
{
    const size_t edge = trial->options->grid;
    const size_t spacing = trial->derived_type != MPI_DATATYPE_NULL ? pitch_of(trial) : 1;
    double *line = smipc_resize(NULL, edge, sizeof(*line));
    for (int forward = 0; forward < 2; forward++) {
        const int shift = forward ? 1 : trial->ranks - 1;
        const double *outgoing = line_at(trial, grid, forward ? edge : 1);
        double *halo = line_at(trial, grid, forward ? 0 : edge + 1);
        for (size_t i = 0; i < edge; i++) {
            line[i] = outgoing[i * spacing];
        }
        MPI_Sendrecv_replace(line, (int)edge, MPI_DOUBLE, (trial->rank + shift) % trial->ranks,
                             TAG_FORWARD, (trial->rank + trial->ranks - shift) % trial->ranks,
                             TAG_FORWARD, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (size_t i = 0; i < edge; i++) {
            halo[i * spacing] = line[i];
        }
    }
    free(line);
}

/* Repeats the last step on the host, from the older grid, and compares every cell. */
static bool verify_last_step(const struct smipc_trial *trial, bool exchanged)
{
    const size_t size = trial->receive.size;
    double *expected = initial_grid(trial);
    double *actual = smipc_resize(NULL, size, 1);
    smipc_buffer_read(&trial->send, 0, actual, size);
    relax_on_host(expected, actual, trial->options->grid);
    if (exchanged) {
        expect_halos(trial, expected);
    }
    smipc_buffer_read(&trial->receive, 0, actual, size);
    const bool right = smipc_payload_compare(trial, actual, expected, size, 0);
    free(actual);
    free(expected);
    return right;
}

static bool verify_sweep(const struct smipc_trial *trial)
{
    return verify_last_step(trial, false);
}

static bool verify_step(const struct smipc_trial *trial)
{
    return verify_last_step(trial, true);
}

static const struct smipc_test no_exchange = {
    .open = open_rows,
    .iterate = sweep,
    .verify = verify_sweep,
};

const struct smipc_test smipc_test_stencil_rows = {
    .name = "stencil-rows",
    .summary = "a sweep and an exchange of rows, beside the sweep alone",
    .element_size = sizeof(double),
    .baseline = &no_exchange,
    .open = open_rows,
    .iterate = step,
    .verify = verify_step,
};

const struct smipc_test smipc_test_stencil_columns = {
    .name = "stencil-columns",
    .summary = "the same with columns, as a vector type",
    .element_size = sizeof(double),
    .baseline = &no_exchange,
    .open = open_columns,
    .iterate = step,
    .verify = verify_step,
};
