/*
 * A 3-D solver's step: a sweep of each rank's cube, then an exchange with 26 neighbours in a
 * periodic grid of ranks, by subarray types and with one wait. The trial's two buffers are the
 * cubes. They swap at each step, so that `receive` is the newer.
 */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/payload.h"
#include "tools/bench/steps.h"

#include <stdlib.h>

enum {
    AXES = 3,
    DIRECTIONS = 27, /* with the one that stays in place */
    MAX_EDGE = 512
};

static size_t pitch_of(const struct smipc_trial *trial)
{
    return trial->point->buffers + 2;
}

static size_t cells_of(const struct smipc_trial *trial)
{
    return pitch_of(trial) * pitch_of(trial) * pitch_of(trial);
}

/* The rank that lies `sign` times `offset` away. */
static int neighbour(const struct smipc_trial *trial, const int offset[AXES], int sign)
{
    int extents[AXES] = {0};
    MPI_Dims_create(trial->ranks, AXES, extents);
    int rank = 0;
    int stride = 1;
    for (int axis = 0; axis < AXES; axis++) {
        const int place = trial->rank / stride + sign * offset[axis] + extents[axis];
        rank += place % extents[axis] * stride;
        stride *= extents[axis];
    }
    return rank;
}

/* The cells that leave in a direction, or those that arrive after travelling in it. */
static MPI_Datatype region(const struct smipc_trial *trial, const int offset[AXES], bool arriving)
{
    const int edge = (int)trial->point->buffers;
    const int leaving_starts[] = {1, 1, edge};
    const int arriving_starts[] = {edge + 1, 1, 0};
    int whole[AXES];
    int part[AXES];
    int starts[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        whole[axis] = edge + 2;
        part[axis] = offset[axis] == 0 ? edge : 1;
        starts[axis] = (arriving ? arriving_starts : leaving_starts)[offset[axis] + 1];
    }
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_subarray(AXES, whole, part, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void restart(const struct smipc_trial *trial)
{
    double *cube = smipc_resize(NULL, cells_of(trial), sizeof(*cube));
    for (size_t i = 0; i < cells_of(trial); i++) {
        cube[i] = (double)(smipc_payload_word(trial->rank, 0, i) >> 32);
    }
    smipc_buffer_write(&trial->send, 0, cube, trial->send.size);
    smipc_buffer_write(&trial->receive, 0, cube, trial->receive.size);
    free(cube);
}

static void open_halo(struct smipc_trial *trial)
{
    trial->window = trial->point->buffers;
    trial->count = 1;
    trial->send = smipc_buffer_allocate(trial->memory, cells_of(trial) * sizeof(double));
    trial->receive = smipc_buffer_allocate(trial->memory, cells_of(trial) * sizeof(double));
    restart(trial);
    trial->halos = smipc_resize(NULL, DIRECTIONS - 1, sizeof(*trial->halos));
    for (int i = 0; i < DIRECTIONS; i++) {
        const int offset[AXES] = {i / 9 - 1, i / 3 % 3 - 1, i % 3 - 1};
        if (i != DIRECTIONS / 2) {
            trial->halos[trial->halo_count++] = (struct smipc_halo){
                .outgoing = {NULL, region(trial, offset, false), neighbour(trial, offset, 1)},
                .incoming = {NULL, region(trial, offset, true), neighbour(trial, offset, -1)},
            };
        }
    }
}

static void step(struct smipc_trial *trial)
{
    const struct smipc_buffer older = trial->send;
    trial->send = trial->receive;
    trial->receive = older;
    smipc_gpu->relax_cube(trial->receive.data, trial->send.data, (uint32_t)trial->point->buffers);
    for (size_t i = 0; i < trial->halo_count; i++) {
        trial->halos[i].outgoing.data = trial->receive.data;
        trial->halos[i].incoming.data = trial->receive.data;
    }
    smipc_steps_exchange(trial, trial->halos, trial->halo_count);
}

static void open_queued(struct smipc_trial *trial)
{
    open_halo(trial);
    smipc_steps_open_fitted(trial, step);
}

static void close_halo(struct smipc_trial *trial)
{
    if (trial->queue != NULL) {
        smipc_steps_close(trial);
    }
    for (size_t i = 0; i < trial->halo_count; i++) {
        MPI_Type_free(&trial->halos[i].outgoing.datatype);
        MPI_Type_free(&trial->halos[i].incoming.datatype);
    }
}

static void relax_on_host(double *target, const double *source, size_t edge)
{
    const size_t pitch = edge + 2;
    const size_t plane = pitch * pitch;
    for (size_t row = 0; row < edge * edge; row++) {
        const size_t first = (row / edge + 1) * plane + (row % edge + 1) * pitch + 1;
        for (size_t cell = first; cell < first + edge; cell++) {
            target[cell] = 0.125 * (2 * source[cell] + source[cell - 1] + source[cell + 1] +
                                    source[cell - pitch] + source[cell + pitch] +
                                    source[cell - plane] + source[cell + plane]);
        }
    }
}

/* Passes whole planes along one axis after another, which also brings the edges and corners. It
 * uses no datatype, so that it shares no fault with the exchange. */
static void expect_halos(const struct smipc_trial *trial, double *cube)
{
    const size_t pitch = pitch_of(trial);
    const size_t area = pitch * pitch;
    const size_t strides[AXES] = {area, pitch, 1};
    double *plane = smipc_resize(NULL, area, sizeof(*plane));
    for (int pass = 0; pass < 2 * AXES; pass++) {
        const int axis = pass / 2;
        const bool forward = pass % 2 == 0;
        const size_t down = strides[(axis + 1) % AXES];
        const size_t across = strides[(axis + 2) % AXES];
        const double *outgoing = cube + (forward ? pitch - 2 : 1) * strides[axis];
        double *halo = cube + (forward ? 0 : pitch - 1) * strides[axis];
        int offset[AXES] = {0};
        offset[axis] = forward ? 1 : -1;
        for (size_t i = 0; i < area; i++) {
            plane[i] = outgoing[i / pitch * down + i % pitch * across];
        }
        MPI_Sendrecv_replace(plane, (int)area, MPI_DOUBLE, neighbour(trial, offset, 1), 0,
                             neighbour(trial, offset, -1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (size_t i = 0; i < area; i++) {
            halo[i / pitch * down + i % pitch * across] = plane[i];
        }
    }
    free(plane);
}

/* Repeats the last step on the host, from the older cube, and compares every cell. */
static bool verify_step(const struct smipc_trial *trial)
{
    double *older = smipc_buffer_snapshot(&trial->send);
    double *expected = smipc_buffer_snapshot(&trial->send);
    relax_on_host(expected, older, trial->point->buffers);
    expect_halos(trial, expected);
    const bool right =
        smipc_payload_holds(trial, &trial->receive, 0, expected, trial->receive.size);
    free(expected);
    free(older);
    return right;
}

static bool verify_queued(const struct smipc_trial *trial)
{
    const bool right = verify_step(trial);
    return smipc_steps_match_synchronized(trial, restart) && right;
}

#define HALO_TEST                                                                                  \
    .default_counts = "32,64", .max_count = MAX_EDGE, .cubic = true, .gpu_memory = true,           \
    .close = close_halo

const struct smipc_test smipc_test_halo = {
    HALO_TEST,
    .name = "halo",
    .summary = "a 3-D sweep and 26 neighbours; COUNTS are edges",
    .open = open_halo,
    .iterate = step,
    .verify = verify_step,
};

#define QUEUED_TEST                                                                                \
    HALO_TEST, .baseline = &smipc_test_halo, .open = open_queued, .iterate = smipc_steps_iterate,  \
               .verify = verify_queued

const struct smipc_test smipc_test_halo_enqueue = {
    QUEUED_TEST,
    .name = "halo-enqueue",
    .summary = "the same by enqueued calls, beside halo",
    .order = SMIPC_ORDER_ENQUEUED,
};

const struct smipc_test smipc_test_halo_graph = {
    QUEUED_TEST,
    .name = "halo-graph",
    .summary = "the same in a graph",
    .order = SMIPC_ORDER_GRAPH,
};
