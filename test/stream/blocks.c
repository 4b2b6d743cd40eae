/* The enqueued barrier, and the collectives with a root or with a count for each block. The
 * reference is Open MPI's result on host memory. With launches=1, each call that needs no scratch
 * memory must be one launch. */
#include "config.h"

#include "stream/common.h"

#include <time.h>

enum {
    RANKS_MAX = 8,
    SPREAD = 2
};

typedef enum {
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHERV,
    ALLTOALLV,
    ALLTOALLW
} kind_t;

/* Blocks of 0, 1 or 2 times `unit` ints, which lie in the reverse order of their ranks. */
typedef struct {
    kind_t kind;
    bool is_in_place;
    int root;
    int unit;
    MPI_Datatype spread;
    int counts[RANKS_MAX];
    int displacements[RANKS_MAX];
    int bytes[RANKS_MAX];
    MPI_Datatype ints[RANKS_MAX];
    MPI_Datatype mixed[RANKS_MAX];
} trial_t;

static trial_t make_trial(kind_t kind, int round)
{
    static const int units[] = {3, 20011};
    const bool is_pairwise = kind == ALLTOALLV || kind == ALLTOALLW;
    trial_t trial = {.kind = kind,
                     .is_in_place = round % 2 == 1,
                     .root = round % test_ranks,
                     .unit = units[round / 4],
                     .spread = lane_spread_int(SPREAD)};

    for (int rank = 0; rank < test_ranks; rank++) {
        trial.counts[rank] = trial.unit * ((rank + round + (is_pairwise ? test_rank : 0)) % 3);
        trial.displacements[rank] = (test_ranks - 1 - rank) * (2 * trial.unit + 1);
        trial.bytes[rank] = trial.displacements[rank] * SPREAD * (int)sizeof(int);
        trial.ints[rank] = MPI_INT;
        trial.mixed[rank] = (rank + test_rank) % 2 == 1 ? trial.spread : MPI_INT;
    }
    return trial;
}

/* Ranks pass nonsense for the arguments that only the root's count. */
static int call_with_root(const trial_t *trial, bool enqueues, void *in, void *out, MPI_Comm comm)
{
    const int root = trial->root;
    const bool is_root = test_rank == root;
    const bool is_gather = trial->kind == GATHER || trial->kind == GATHERV;
    void *own = is_root && trial->is_in_place ? MPI_IN_PLACE : is_gather ? in : out;
    void *all = !is_root ? NULL : is_gather ? out : in;
    const int *counts = is_root ? trial->counts : NULL;
    const int *places = is_root ? trial->displacements : NULL;
    MPI_Datatype type = is_root ? trial->spread : MPI_DATATYPE_NULL;
    const int count = trial->counts[test_rank];

    switch (trial->kind) {
    case GATHER:
        return (enqueues ? MPIX_Gather_enqueue : MPI_Gather)(own, trial->unit, MPI_INT, all,
                                                             trial->unit, type, root, comm);
    case GATHERV:
        return (enqueues ? MPIX_Gatherv_enqueue : MPI_Gatherv)(own, count, MPI_INT, all, counts,
                                                               places, type, root, comm);
    case SCATTER:
        return (enqueues ? MPIX_Scatter_enqueue : MPI_Scatter)(all, trial->unit, type, own,
                                                               trial->unit, MPI_INT, root, comm);
    default:
        return (enqueues ? MPIX_Scatterv_enqueue : MPI_Scatterv)(all, counts, places, type, own,
                                                                 count, MPI_INT, root, comm);
    }
}

static int call(const trial_t *trial, bool enqueues, void *in, void *out, MPI_Comm comm)
{
    const void *send = trial->is_in_place ? MPI_IN_PLACE : in;
    const int *counts = trial->counts;

    switch (trial->kind) {
    case ALLGATHERV:
        return (enqueues ? MPIX_Allgatherv_enqueue
                         : MPI_Allgatherv)(send, counts[test_rank], MPI_INT, out, counts,
                                           trial->displacements, trial->spread, comm);
    case ALLTOALLV:
        return (enqueues ? MPIX_Alltoallv_enqueue
                         : MPI_Alltoallv)(send, counts, trial->displacements, MPI_INT, out, counts,
                                          trial->displacements, trial->spread, comm);
    case ALLTOALLW:
        return (enqueues ? MPIX_Alltoallw_enqueue : MPI_Alltoallw)(
            send, counts, trial->bytes, trial->ints, out, counts, trial->bytes, trial->mixed, comm);
    default:
        return call_with_root(trial, enqueues, in, out, comm);
    }
}

static void try(const lane_t *lane, kind_t kind, int round)
{
    trial_t trial = make_trial(kind, round);
    const bool is_captured = round % 4 >= 2;
    const size_t size = (size_t)test_ranks * (2 * (size_t)trial.unit + 1) * SPREAD * sizeof(int);
    test_buffer_t ins[] = {lane_buffer((size_t)round, size, 0),
                           test_buffer_alloc(TEST_PAGEABLE, size, 0)};
    test_buffer_t outs[] = {lane_buffer((size_t)round / 2, size, 4),
                            test_buffer_alloc(TEST_PAGEABLE, size, 0)};
    const unsigned long long launches = test_counter("stream_launches");

    test_describe("kind %d, round %d", (int)kind, round);
    for (size_t i = 0; i < 2; i++) {
        test_buffer_fill(&ins[i], lane_seed(test_rank, 1), size);
        test_buffer_fill(&outs[i], lane_seed(test_rank, 2), size);
    }
    CHECK_MPI(call(&trial, false, ins[1].data, outs[1].data, MPI_COMM_WORLD));
    if (is_captured) {
        lane_capture(lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    }
    CHECK_MPI(call(&trial, true, ins[0].data, outs[0].data, lane->comm));
    MPI_Type_free(&trial.spread);
    if (is_captured) {
        lane_replay(lane);
    }
    lane_sync(lane);
    lane_expect_same(&outs[0], &outs[1]);
    if (test_number_option("launches", 0) && !(trial.is_in_place && kind >= ALLTOALLV)) {
        CHECK(test_counter("stream_launches") - launches <= 1);
    }
    for (size_t i = 0; i < 2; i++) {
        test_buffer_free(&outs[i]);
        test_buffer_free(&ins[i]);
    }
}

static void all_kinds(void)
{
    lane_t lane = lane_open();

    CHECK(test_ranks <= RANKS_MAX);
    for (kind_t kind = GATHER; kind <= ALLTOALLW; kind++) {
        for (int round = 0; round < (int)test_number_option("rounds", 8); round++) {
            try(&lane, kind, round);
        }
    }
    lane_close(&lane);
}

/* The first and the last rank are late in turn, and no other rank's stream may get through. */
static void barrier(void)
{
    const struct timespec pause = {0, 50000000};
    lane_t lane = lane_open();

    for (int round = 0; round < 2; round++) {
        const bool is_late = test_rank == round * (test_ranks - 1);

        if (!is_late) {
            CHECK_MPI(MPIX_Barrier_enqueue(lane.comm));
            CHECK_EQ(nanosleep(&pause, NULL), 0);
            CHECK_EQ(CU_TRY(cuStreamQuery, lane.cuda), CUDA_ERROR_NOT_READY);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (is_late) {
            lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
            CHECK_MPI(MPIX_Barrier_enqueue(lane.comm));
            lane_replay(&lane);
        }
        lane_sync(&lane);
    }
    lane_close(&lane);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(all_kinds), TEST(barrier)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
