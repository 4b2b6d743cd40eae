/* The enqueued neighbourhood collectives, among four ranks. The reference is the sends and receives
 * that MPI defines them by, since some Open MPIs mistake periodic dimensions of one or two ranks.
 * With launches=1, each call must be one launch. */
#include "config.h"

#include "stream/common.h"

enum {
    EDGES_MAX = 300, /* more than one wait takes */
    SPREAD = 2
};

typedef enum {
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW
} kind_t;

/* The edges of one direction. A block's tag is the same at its two ends. */
typedef struct {
    int count;
    int ranks[EDGES_MAX];
    int tags[EDGES_MAX];
} edges_t;

typedef struct {
    int counts[EDGES_MAX];
    int displacements[EDGES_MAX];
    MPI_Aint bytes[EDGES_MAX];
    MPI_Datatype types[EDGES_MAX];
    size_t size;
} blocks_t;

static int count_of(kind_t kind, int unit, int sender, int tag)
{
    return kind == ALLGATHERV  ? unit * (sender % 3)
           : kind >= ALLTOALLV ? unit * ((sender + tag) % 3)
                               : unit;
}

static blocks_t lay_out(kind_t kind, int unit, const edges_t *edges, bool is_send,
                        MPI_Datatype spread)
{
    const bool is_even = kind == ALLGATHER || kind == ALLTOALL;
    const bool is_single = is_send && kind <= ALLGATHERV;
    blocks_t blocks = {.size =
                           ((size_t)edges->count + 1) * 2 * (size_t)unit * SPREAD * sizeof(int)};

    for (int i = 0; i < edges->count; i++) {
        const int sender =
            is_send || edges->ranks[i] == MPI_PROC_NULL ? test_rank : edges->ranks[i];

        blocks.counts[i] = count_of(kind, unit, sender, edges->tags[i]);
        blocks.displacements[i] = is_single ? 0
                                  : is_even ? i * unit
                                            : (edges->count - i) * 2 * unit;
        blocks.bytes[i] = blocks.displacements[i] * (MPI_Aint)sizeof(int) * SPREAD;
        blocks.types[i] = kind == ALLTOALLW && i % 2 == 1 ? MPI_INT : spread;
    }
    return blocks;
}

static int enqueue(kind_t kind, int unit, MPI_Datatype type, const void *in, const blocks_t *sent,
                   void *out, const blocks_t *received, MPI_Comm comm)
{
    switch (kind) {
    case ALLGATHER:
        return MPIX_Neighbor_allgather_enqueue(in, unit, type, out, unit, type, comm);
    case ALLGATHERV:
        return MPIX_Neighbor_allgatherv_enqueue(in, count_of(kind, unit, test_rank, 0), type, out,
                                                received->counts, received->displacements, type,
                                                comm);
    case ALLTOALL:
        return MPIX_Neighbor_alltoall_enqueue(in, unit, type, out, unit, type, comm);
    case ALLTOALLV:
        return MPIX_Neighbor_alltoallv_enqueue(in, sent->counts, sent->displacements, type, out,
                                               received->counts, received->displacements, type,
                                               comm);
    default:
        return MPIX_Neighbor_alltoallw_enqueue(in, sent->counts, sent->bytes, sent->types, out,
                                               received->counts, received->bytes, received->types,
                                               comm);
    }
}

static void exchange_on_host(const edges_t *targets, const uint8_t *in, const blocks_t *sent,
                             const edges_t *sources, uint8_t *out, const blocks_t *received)
{
    MPI_Request requests[2 * EDGES_MAX];

    for (int i = 0; i < sources->count; i++) {
        MPI_Irecv(out + received->bytes[i], received->counts[i], received->types[i],
                  sources->ranks[i], sources->tags[i], MPI_COMM_WORLD, &requests[i]);
    }
    for (int i = 0; i < targets->count; i++) {
        MPI_Isend(in + sent->bytes[i], sent->counts[i], sent->types[i], targets->ranks[i],
                  targets->tags[i], MPI_COMM_WORLD, &requests[sources->count + i]);
    }
    MPI_Waitall(sources->count + targets->count, requests, MPI_STATUSES_IGNORE);
}

static void try(const lane_t *lane, kind_t kind, int unit, const edges_t *sources,
                const edges_t *targets)
{
    static size_t turn;
    const bool is_captured = ++turn % 2 == 0;
    MPI_Datatype spread = lane_spread_int(SPREAD);
    const blocks_t sent = lay_out(kind, unit, targets, true, spread);
    const blocks_t received = lay_out(kind, unit, sources, false, spread);
    test_buffer_t ins[] = {lane_buffer(turn, sent.size, 0),
                           test_buffer_alloc(TEST_PAGEABLE, sent.size, 0)};
    test_buffer_t outs[] = {lane_buffer(turn / 2, received.size, 0),
                            test_buffer_alloc(TEST_PAGEABLE, received.size, 0)};
    const unsigned long long launches = test_counter("stream_launches");

    test_describe("kind %d, blocks of %d, turn %zu", (int)kind, unit, turn);
    for (size_t i = 0; i < 2; i++) {
        test_buffer_fill(&ins[i], lane_seed(test_rank, turn), sent.size);
    }
    exchange_on_host(targets, ins[1].data, &sent, sources, outs[1].data, &received);
    if (is_captured) {
        lane_capture(lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    }
    CHECK_MPI(enqueue(kind, unit, spread, ins[0].data, &sent, outs[0].data, &received, lane->comm));
    MPI_Type_free(&spread);
    if (is_captured) {
        lane_replay(lane);
    }
    lane_sync(lane);
    lane_expect_same(&outs[0], &outs[1]);
    if (test_number_option("launches", 0)) {
        CHECK(test_counter("stream_launches") - launches <= 1);
    }
    for (size_t i = 0; i < 2; i++) {
        test_buffer_free(&outs[i]);
        test_buffer_free(&ins[i]);
    }
}

/* Frees the topology. */
static void try_all(MPI_Comm topology, kind_t first, int unit, const edges_t *sources,
                    const edges_t *targets)
{
    lane_t world = lane_open();
    lane_t lane = lane_beside(&world, topology);

    MPI_Comm_free(&topology);
    for (kind_t kind = first; kind <= ALLTOALLW; kind++) {
        try(&lane, kind, unit, sources, targets);
    }
    CHECK_MPI(MPI_Comm_free(&lane.comm));
    lane_close(&world);
}

static void try_grid(const int sizes[3], const int periods[3], int unit)
{
    edges_t sources = {.count = 6};
    edges_t targets = sources;
    MPI_Comm comm = MPI_COMM_NULL;

    MPI_Cart_create(MPI_COMM_WORLD, 3, sizes, periods, 0, &comm);
    for (int i = 0; i < sources.count; i++) {
        int opposite = MPI_PROC_NULL;

        MPI_Cart_shift(comm, i / 2, i % 2 == 0 ? -1 : 1, &opposite, &targets.ranks[i]);
        sources.ranks[i] = targets.ranks[i];
        targets.tags[i] = i;
        sources.tags[i] = i ^ 1;
    }
    try_all(comm, ALLGATHER, unit, &sources, &targets);
}

static void grid(void)
{
    try_grid((const int[]){2, 1, 2}, (const int[]){1, 1, 0}, 5);
    try_grid((const int[]){1, 4, 1}, (const int[]){0, 1, 1}, 9001);
}

/* Ranks 0 and 1 have two edges between them, and rank 3 has none. */
static void graph(void)
{
    static const int ends[] = {3, 6, 8, 8};
    static const int neighbours[] = {1, 2, 1, 0, 0, 2, 1, 0};
    edges_t edges = {0};
    MPI_Comm comm = MPI_COMM_NULL;

    MPI_Graph_create(MPI_COMM_WORLD, (int)TEST_COUNT(ends), ends, neighbours, 0, &comm);
    MPI_Graph_neighbors_count(comm, test_rank, &edges.count);
    MPI_Graph_neighbors(comm, test_rank, edges.count, edges.ranks);
    try_all(comm, ALLGATHER, 7, &edges, &edges);
}

/* Each rank sends `repeats` times to itself and to every higher rank. */
static void try_distributed(int repeats, kind_t first)
{
    static const int weights[EDGES_MAX];
    edges_t sources = {0};
    edges_t targets = {0};
    MPI_Comm comm = MPI_COMM_NULL;

    for (int i = 0; i < repeats * test_ranks; i++) {
        const int rank = i % test_ranks;

        if (rank >= test_rank) {
            targets.tags[targets.count] = i / test_ranks;
            targets.ranks[targets.count++] = rank;
        }
        if (rank <= test_rank) {
            sources.tags[sources.count] = i / test_ranks;
            sources.ranks[sources.count++] = rank;
        }
    }
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, sources.count, sources.ranks, weights,
                                   targets.count, targets.ranks, weights, MPI_INFO_NULL, 0, &comm);
    try_all(comm, first, 3, &sources, &targets);
}

static void distributed_graph(void)
{
    try_distributed(2, ALLGATHER);
}

static void more_edges_than_a_wait_takes(void)
{
    try_distributed(EDGES_MAX / test_ranks, ALLTOALL);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(grid), TEST(graph), TEST(distributed_graph),
                                         TEST(more_edges_than_a_wait_takes)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
