#include "config.h"

#include "coll/model.h"

#include <stdlib.h>
#include <string.h>

/* Stands for the destination of a block that is the same for all of them. */
enum {
    EVERYONE = MAX_PEERS
};

/* This rank's place in the trial's communicator. */
typedef struct {
    const trial_t *trial;
    uint64_t seed;
    int inter;
    int rank;
    int size;
    int peers;
    int world_ranks[MAX_PEERS]; /* of the peers */
    int root;                   /* as MPI wants it */
    bool is_root;
    bool in_place;
} view_t;

static view_t view_of(const trial_t *trial, int round)
{
    view_t view = {.trial = trial, .seed = 2 * trial->seed + (uint64_t)round};
    MPI_Comm_test_inter(trial->comm, &view.inter);
    MPI_Comm_rank(trial->comm, &view.rank);
    MPI_Comm_size(trial->comm, &view.size);

    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    (view.inter ? MPI_Comm_remote_group : MPI_Comm_group)(trial->comm, &group);
    MPI_Group_size(group, &view.peers);
    CHECK(view.peers <= MAX_PEERS && view.size <= MAX_PEERS);
    view.is_root = trial->root == test_rank;
    view.root = view.is_root ? MPI_ROOT : MPI_PROC_NULL;
    for (int peer = 0; peer < view.peers; peer++) {
        MPI_Group_translate_ranks(group, 1, &peer, world, &view.world_ranks[peer]);
        view.root = view.world_ranks[peer] == trial->root ? peer : view.root;
    }
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    view.in_place = trial->in_place && !view.inter;
    return view;
}

static uint64_t message_seed(uint64_t seed, int from, int to)
{
    test_random_t random = {seed * 1024 + (uint64_t)(from * 32 + to)};
    return test_random_next(&random);
}

/* None, a quarter, and so on up to all of the trial's count. */
static int uneven_count(const trial_t *trial, int from, int to)
{
    const int quarters = trial->has_data && from == test_ranks - 1
                             ? 4
                             : (int)(message_seed(trial->seed, from, to) % 5);
    return (trial->count * quarters + 3) / 4;
}

static bool is_one_of(collective_t collective, collective_t first, collective_t last)
{
    return collective >= first && collective <= last;
}

/* The elements of the receive type that go from one rank to another. */
static int message_count(const view_t *view, int from, int to)
{
    const trial_t *trial = view->trial;
    switch (trial->collective) {
    case GATHERV:
    case ALLGATHERV:
        return uneven_count(trial, from, EVERYONE);
    case SCATTERV:
        return uneven_count(trial, from, to);
    case ALLTOALLV:
    case ALLTOALLW:
        return view->in_place && from > to ? uneven_count(trial, to, from)
                                           : uneven_count(trial, from, to);
    default:
        return trial->count;
    }
}

static void fill_message(const view_t *view, const image_t *image, const side_t *side, int block,
                         int from, int to)
{
    const collective_t collective = view->trial->collective;
    const bool shared = BCAST == collective || is_one_of(collective, ALLGATHER, ALLGATHERV);
    const size_t unit = ALLTOALLW == collective ? 1 : type_extent(side->types[block]);
    image_fill(image, (size_t)side->displacements[block] * unit,
               message_seed(view->seed, from, shared ? EVERYONE : to), side->counts[block],
               side->types[block]);
}

static MPI_Datatype block_type(const trial_t *trial, MPI_Datatype type, int block)
{
    const bool varies = ALLTOALLW == trial->collective && type_size(type) == type_size(triples[0]);
    return varies && 0 != block ? triples[block % TRIPLE_LAYOUTS] : type;
}

/* Lays out blocks whose counts are set, backwards and apart if irregular. Returns their span. */
static size_t lay_out(const trial_t *trial, side_t *side, int blocks, MPI_Datatype type)
{
    const collective_t collective = trial->collective;
    const bool irregular = blocks > 1 && (GATHERV == collective || SCATTERV == collective ||
                                          ALLGATHERV == collective || collective >= ALLTOALLV);
    size_t span = 0;
    for (int i = 0; i < blocks; i++) {
        const int block = irregular ? blocks - 1 - i : i;
        side->types[block] = block_type(trial, type, block);
        const size_t extent = type_extent(side->types[block]);
        side->displacements[block] = (int)(ALLTOALLW == collective ? span : span / extent);
        span += extent * (size_t)(side->counts[block] + (irregular ? i % 2 + 1 : 0));
    }
    return span;
}

/* The rank at the other end of a block, for a buffer that has one for each peer or just one. */
static int other_end(const view_t *view, int blocks, int block)
{
    return blocks == view->peers && (view->trial->collective > SCATTERV || view->is_root)
               ? view->world_ranks[block]
               : view->trial->root;
}

static void model_movement(const view_t *view, model_t *model)
{
    const trial_t *trial = view->trial;
    const collective_t collective = trial->collective;
    const bool gathers = is_one_of(collective, GATHER, GATHERV);
    const bool scatters = is_one_of(collective, SCATTER, SCATTERV);
    const int all_at_root = view->is_root ? view->peers : 0;
    const int one_each = view->root >= 0;
    int sends = collective >= ALLTOALL ? view->peers : 1;
    int receives = view->peers;
    if (gathers || scatters) {
        sends = gathers ? one_each : all_at_root;
        receives = gathers ? all_at_root : one_each;
    }

    side_t *send = &model->call.send;
    side_t *receive = &model->call.receive;
    const int scale = (int)(type_size(trial->receive_type) / type_size(trial->send_type));
    /* Open MPI looks at some counts that MPI says it ignores. */
    send->counts[0] = scale * trial->count;
    receive->counts[0] = trial->count;
    for (int i = 0; i < sends; i++) {
        send->counts[i] = scale * message_count(view, test_rank, other_end(view, sends, i));
    }
    for (int i = 0; i < receives; i++) {
        receive->counts[i] = message_count(view, other_end(view, receives, i), test_rank);
    }
    model->send = image_create(lay_out(trial, send, sends, trial->send_type), trial->offset);
    const size_t span = lay_out(trial, receive, receives, trial->receive_type);
    model->receive_before = image_create(span, trial->offset);
    model->receive_after = image_create(span, trial->offset);

    for (int i = 0; i < sends; i++) {
        const int to = gathers ? trial->root : other_end(view, sends, i);
        fill_message(view, &model->send, send, i, test_rank, to);
    }
    const bool in_place = view->in_place && (view->is_root || !(gathers || scatters));
    if (in_place && scatters) {
        *receive = (side_t){.address = MPI_IN_PLACE, .types = {MPI_DATATYPE_NULL}};
        return;
    }
    for (int i = 0; i < receives; i++) {
        const int peer = other_end(view, receives, i);
        fill_message(view, &model->receive_after, receive, i, peer, test_rank);
        if (in_place && (collective >= ALLTOALL || peer == test_rank)) {
            fill_message(view, &model->receive_before, receive, i, test_rank, peer);
        }
    }
    if (in_place) {
        *send = (side_t){.address = MPI_IN_PLACE, .types = {MPI_DATATYPE_NULL}};
    }
}

static void model_broadcast(const view_t *view, model_t *model)
{
    const trial_t *trial = view->trial;
    side_t *buffer = &model->call.receive;
    buffer->counts[0] = trial->count;
    const size_t span = lay_out(trial, buffer, 1, trial->receive_type);
    model->send = image_create(0, 0);
    model->receive_before = image_create(span, trial->offset);
    model->receive_after = image_create(span, trial->offset);
    if (view->is_root) {
        fill_message(view, &model->receive_before, buffer, 0, trial->root, EVERYONE);
    }
    if (MPI_PROC_NULL != view->root) {
        fill_message(view, &model->receive_after, buffer, 0, trial->root, EVERYONE);
    }
}

static image_t operand_of(const view_t *view, int world_rank, int count, size_t offset)
{
    MPI_Datatype type = view->trial->receive_type;
    const image_t image = image_create((size_t)count * type_extent(type), offset);
    void *packed = test_calloc((size_t)count + 1, type_size(type));
    operands_fill(packed, (size_t)count, type, view->trial->op,
                  message_seed(view->seed, world_rank, EVERYONE));
    image_unpack(&image, 0, packed, count, type);
    free(packed);
    return image;
}

/* Places elements [first, first + results) of the reduction over the first `ranks` peers. */
static void place_result(const view_t *view, model_t *model, int ranks, int inputs, int first)
{
    MPI_Datatype type = view->trial->receive_type;
    const size_t at = (size_t)first * type_extent(type);
    const int count = (int)model->results;
    image_t result = operand_of(view, view->world_ranks[0], inputs, 0);
    for (int peer = 1; peer < ranks; peer++) {
        image_t next = operand_of(view, view->world_ranks[peer], inputs, 0);
        MPI_Reduce_local(result.origin + at, next.origin + at, count, type, view->trial->op);
        image_free(&result);
        result = next;
    }
    const size_t size = model->results * type_size(type);
    void *packed = test_calloc(size + 1, 1);
    int position = 0;
    MPI_Pack(result.origin + at, count, type, packed, (int)size, &position, MPI_COMM_SELF);
    image_unpack(&model->receive_after, 0, packed, count, type);
    free(packed);
    image_free(&result);
}

/* Both groups of an intercommunicator must scatter the same total. Returns that. */
static int share_out(const view_t *view, int *counts)
{
    const trial_t *trial = view->trial;
    const int share = trial->count * (view->inter ? view->peers : 1);
    for (int rank = 0; rank < view->size; rank++) {
        counts[rank] = share;
    }
    for (int rank = 1; REDUCE_SCATTER == trial->collective && rank < view->size; rank++) {
        const int moved = uneven_count(trial, rank, EVERYONE);
        counts[rank - 1] += moved;
        counts[rank] -= moved;
    }
    return share * view->size;
}

static void model_reduction(const view_t *view, model_t *model)
{
    const trial_t *trial = view->trial;
    const collective_t collective = trial->collective;
    int *counts = model->call.receive.counts;
    int inputs = counts[0] = trial->count;
    int results = inputs;
    int first = 0;
    if (is_one_of(collective, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK)) {
        inputs = share_out(view, counts);
        results = counts[view->rank];
        for (int rank = 0; rank < view->rank; rank++) {
            first += counts[rank];
        }
    }
    const bool receives = REDUCE != collective || view->is_root;
    const bool in_place = view->in_place && receives;
    const size_t extent = type_extent(trial->receive_type);

    model->send = operand_of(view, test_rank, in_place ? 0 : inputs, trial->offset);
    model->call.send.address = in_place ? MPI_IN_PLACE : NULL;
    image_t *images[] = {&model->receive_before, &model->receive_after};
    for (size_t i = 0; i < TEST_COUNT(images); i++) {
        *images[i] = in_place ? operand_of(view, test_rank, inputs, trial->offset)
                              : image_create((size_t)results * extent, trial->offset);
    }
    model->unspecified = in_place ? (size_t)(inputs - results) * extent : 0;

    const int ranks = SCAN == collective     ? view->rank + 1
                      : EXSCAN == collective ? view->rank
                                             : view->peers;
    if (receives && 0 != ranks) {
        model->results = (size_t)results;
        place_result(view, model, ranks, inputs, first);
    }
}

model_t model_create(const trial_t *trial, int round)
{
    const view_t view = view_of(trial, round);
    model_t model = {.call = {.collective = trial->collective,
                              .form = trial->form,
                              .comm = trial->comm,
                              .root = view.root,
                              .op = trial->op,
                              .send = {.types = {trial->send_type}},
                              .receive = {.types = {trial->receive_type}}}};
    if (BCAST == trial->collective) {
        model_broadcast(&view, &model);
    } else if (trial->collective < FIRST_REDUCTION) {
        model_movement(&view, &model);
    } else {
        model_reduction(&view, &model);
    }
    return model;
}

void model_free(model_t *model)
{
    image_free(&model->send);
    image_free(&model->receive_before);
    image_free(&model->receive_after);
}
