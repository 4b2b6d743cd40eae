/*
 * Conjugate gradient for the five-point Laplacian: a halo and two dot products a step. The trial's
 * send buffer holds the three vectors, and its receive buffer the scalars, which stay on the GPU.
 */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/grid.h"
#include "tools/bench/payload.h"
#include "tools/bench/steps.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define TOLERANCE 1e-9

enum vector {
    SOLUTION,
    RESIDUAL,
    DIRECTION,
    VECTOR_COUNT
};

static double *vector_at(const struct smipc_trial *trial, void *vectors, enum vector vector)
{
    return (double *)((char *)vectors + vector * smipc_grid_bytes(trial));
}

static bool is_inside(const struct smipc_trial *trial, size_t cell)
{
    const size_t pitch = smipc_grid_pitch(trial);
    const size_t row = cell / pitch;
    const size_t column = cell % pitch;
    return row > 0 && row < pitch - 1 && column > 0 && column < pitch - 1;
}

static double right_side(const struct smipc_trial *trial, size_t cell)
{
    return (double)(smipc_payload_word(trial->rank, 0, cell) >> 32) / UINT32_MAX - 0.5;
}

static double host_sum(double own)
{
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return own;
}

static void restart(const struct smipc_trial *trial)
{
    const size_t size = smipc_grid_bytes(trial);
    double *residual = smipc_resize(NULL, size, 1);
    double norm = 0;
    for (size_t cell = 0; cell < size / sizeof(double); cell++) {
        residual[cell] = is_inside(trial, cell) ? right_side(trial, cell) : 0;
        norm += residual[cell] * residual[cell];
    }
    const struct smipc_cg_scalars scalars = {.norm = host_sum(norm)};
    smipc_buffer_set(&trial->send, 0);
    smipc_buffer_write(&trial->send, RESIDUAL * size, residual, size);
    smipc_buffer_write(&trial->send, DIRECTION * size, residual, size);
    smipc_buffer_set(&trial->receive, 0);
    smipc_buffer_write(&trial->receive, 0, &scalars, sizeof(scalars));
    free(residual);
}

static void step(struct smipc_trial *trial)
{
    struct smipc_cg_scalars *scalars = (struct smipc_cg_scalars *)trial->receive.data;
    double *direction = vector_at(trial, trial->send.data, DIRECTION);
    const struct smipc_cg_arguments arguments = {
        .solution = (uintptr_t)vector_at(trial, trial->send.data, SOLUTION),
        .residual = (uintptr_t)vector_at(trial, trial->send.data, RESIDUAL),
        .direction = (uintptr_t)direction,
        .scalars = (uintptr_t)scalars,
        .row_sums = (uintptr_t)(scalars + 1),
        .edge = (uint32_t)trial->options->grid,
    };
    smipc_grid_exchange(trial, direction);
    smipc_gpu->solve(SMIPC_CG_CURVATURE, &arguments);
    smipc_steps_sum(trial, &scalars->own, &scalars->curvature);
    smipc_gpu->solve(SMIPC_CG_RESIDUAL, &arguments);
    smipc_steps_sum(trial, &scalars->own, &scalars->norm);
    smipc_gpu->solve(SMIPC_CG_ADVANCE, &arguments);
}

static void open_solver(struct smipc_trial *trial)
{
    const size_t edge = trial->options->grid;
    trial->send = smipc_buffer_allocate(trial->memory, VECTOR_COUNT * smipc_grid_bytes(trial));
    trial->receive = smipc_buffer_allocate(trial->memory,
                                           sizeof(struct smipc_cg_scalars) + edge * sizeof(double));
    trial->count = (int)edge;
    trial->datatype = MPI_DOUBLE;
    restart(trial);
    if (trial->point->test->order != SMIPC_ORDER_SYNCHRONIZED) {
        smipc_steps_open(trial, step);
    }
}

/* The residual that the steps have carried along must be the solution's, and have the norm that
 * they summed. Libraries round sums differently, so this check cannot be exact. */
static bool verify_residual(const struct smipc_trial *trial)
{
    const size_t pitch = smipc_grid_pitch(trial);
    void *vectors = smipc_buffer_snapshot(&trial->send);
    double *x = vector_at(trial, vectors, SOLUTION);
    const double *residual = vector_at(trial, vectors, RESIDUAL);
    smipc_grid_expect_halos(trial, x);
    double largest = 1;
    double gap = 0;
    double norm = 0;
    for (size_t cell = 0; cell < pitch * pitch; cell++) {
        if (is_inside(trial, cell)) {
            const double product =
                4 * x[cell] - (x[cell - 1] + x[cell + 1] + x[cell - pitch] + x[cell + pitch]);
            const double error = fabs(right_side(trial, cell) - product - residual[cell]);
            gap = error > gap || isnan(error) ? error : gap;
            largest = fabs(x[cell]) > largest ? fabs(x[cell]) : largest;
            norm += residual[cell] * residual[cell];
        }
    }
    free(vectors);
    norm = host_sum(norm);

    struct smipc_cg_scalars scalars;
    smipc_buffer_read(&trial->receive, 0, &scalars, sizeof(scalars));
    const bool right = gap <= TOLERANCE * largest &&
                       fabs(scalars.norm - norm) <= TOLERANCE * norm + SMIPC_CG_LEAST;
    if (!right) {
        fprintf(stderr,
                "smipc-bench: wrong data in %s: rank %d's residual is off by %g, and its squares "
                "sum to %g where the solver has %g\n",
                trial->point->test->name, trial->rank, gap, norm, scalars.norm);
    }
    return right;
}

static bool verify_queued(const struct smipc_trial *trial)
{
    const bool right = verify_residual(trial);
    return smipc_steps_match_synchronized(trial, restart) && right;
}

#define CG_TEST .element_size = sizeof(double), .gpu_memory = true, .open = open_solver
#define QUEUED_TEST                                                                                \
    CG_TEST, .iterate = smipc_steps_iterate, .verify = verify_queued, .close = smipc_steps_close

const struct smipc_test smipc_test_cg = {
    CG_TEST,
    .name = "cg",
    .summary = "a step of conjugate gradient: a halo and two dot products",
    .iterate = step,
    .verify = verify_residual,
};

const struct smipc_test smipc_test_cg_enqueue = {
    QUEUED_TEST,
    .name = "cg-enqueue",
    .summary = "the same by enqueued calls",
    .order = SMIPC_ORDER_ENQUEUED,
};

const struct smipc_test smipc_test_cg_graph = {
    QUEUED_TEST,
    .name = "cg-graph",
    .summary = "the same by enqueued calls in a graph",
    .order = SMIPC_ORDER_GRAPH,
};
