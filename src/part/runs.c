#include "config.h"

#include "part/runs.h"

#include "gpu/move.h"
#include "p2p/receive.h"
#include "p2p/send.h"
#include "p2p/tags.h"

typedef struct run_header {
    smipc_part_header_t part;
    smipc_part_range_t pieces;
    uint64_t round;
    int32_t tag;
} run_header_t;

/* For a run that begins or ends within an element of the receiver's datatype. */
typedef struct unpacking {
    smipc_mapping_t from;
    smipc_mapping_t to;
    smipc_move_t move;
    bool has_begun;
    char packed[];
} unpacking_t;

typedef struct run {
    ucs_list_link_t link;
    smipc_part_t *part;
    run_header_t header;
    bool is_staged;
    unpacking_t *unpacking;
    smipc_request_t request;
} run_t;

static run_t *add_run(smipc_part_t *part, smipc_part_range_t pieces, uint64_t round)
{
    run_t *run = smipc_allocate(sizeof(*run));

    run->part = part;
    run->header = (run_header_t){.pieces = pieces, .round = round};
    run->is_staged = false;
    run->unpacking = NULL;
    ucs_list_add_tail(&part->waiting_runs, &run->link);
    smipc_part_mark_busy(part);
    return run;
}

static void destroy(run_t *run)
{
    ucs_list_del(&run->link);
    free(run->unpacking);
    free(run);
}

void smipc_runs_add(smipc_part_t *part, smipc_part_range_t pieces)
{
    if (smipc_list_has_items(&part->waiting_runs)) {
        smipc_part_range_t *last = &ucs_list_tail(&part->waiting_runs, run_t, link)->header.pieces;

        if (last->end == pieces.first || last->first == pieces.end) {
            *last = (smipc_part_range_t){smipc_min(last->first, pieces.first),
                                         smipc_max(last->end, pieces.end)};
            return;
        }
    }
    add_run(part, pieces, part->round);
}

static size_t position_of(const run_t *run)
{
    return run->header.pieces.first * run->part->piece_size;
}

static size_t length_of(const run_t *run)
{
    return (run->header.pieces.end - run->header.pieces.first) * run->part->piece_size;
}

static void note_done(smipc_request_t *request)
{
    run_t *run = ucs_container_of(request, run_t, request);

    smipc_list_move_to_tail(&run->part->ended_runs, &run->link);
}

/* A shape repeats with each element, so it also describes those from any one on. */
static smipc_buffer_t buffer_for(run_t *run)
{
    const size_t position = position_of(run);
    const size_t length = length_of(run);
    smipc_buffer_t buffer = run->part->plan.buffer;

    if (run->is_staged) {
        return smipc_host_buffer((char *)run->part->staging + position, length);
    }
    if (buffer.layout != NULL && (position % buffer.layout->size != 0 || //
                                  length % buffer.layout->size != 0)) {
        run->unpacking = smipc_allocate(sizeof(*run->unpacking) + length);
        run->unpacking->has_begun = false;
        return smipc_host_buffer(run->unpacking->packed, length);
    }
    buffer.origin += buffer.layout != NULL
                         ? position / buffer.layout->size * (uintptr_t)buffer.layout->extent
                         : position;
    buffer.length = length;
    return buffer;
}

static void begin(run_t *run, smipc_buffer_t buffer)
{
    run->request.buffer = buffer;
    run->request.done = note_done;
    smipc_list_move_to_tail(&run->part->running_runs, &run->link);
}

static void send_run(run_t *run)
{
    static uint32_t count;
    const smipc_part_plan_t *plan = &run->part->plan;

    smipc_counters.part_messages++;
    /* Each run has a tag of its own, since a receiver takes them in any order. */
    run->header.tag = smipc_internal_tag(SMIPC_TAGS_OF_PARTITIONS, count++);
    smipc_part_tell(run->part, SMIPC_PART_RUN, &run->header.part, sizeof(run->header));
    begin(run, buffer_for(run));
    smipc_p2p_send_internal(&run->request, &(smipc_destination_t){plan->comm, plan->rank,
                                                                  plan->own_rank, run->header.tag});
}

/* Each piece goes alone, since a receiver's kernels may be in another round with the next. */
static void take_staged_pieces(smipc_part_t *part)
{
    if (__atomic_load_n(&part->board->doorbell, __ATOMIC_RELAXED) == 0) {
        return;
    }
    __atomic_exchange_n(&part->board->doorbell, 0, __ATOMIC_SEQ_CST);
    for (size_t piece = 0; piece < part->pieces; piece++) {
        const uint64_t mark = __atomic_load_n(&smipc_part_marks(part)[piece], __ATOMIC_ACQUIRE);

        if ((mark & SMIPC_MARK_STAGED) != 0 && mark / 2 > part->taken_up[piece]) {
            run_t *run = add_run(part, (smipc_part_range_t){piece, piece + 1}, mark / 2);

            part->taken_up[piece] = mark / 2;
            run->is_staged = true;
            send_run(run);
        }
    }
}

static int send_runs(smipc_part_t *part)
{
    run_t *run = NULL;
    run_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(run, next, &part->waiting_runs, link)
    {
        events++;
        if (part->failure == SMIPC_PART_FINE) {
            send_run(run);
        } else {
            destroy(run);
        }
    }
    if (part->staging != NULL && part->failure == SMIPC_PART_FINE) {
        take_staged_pieces(part);
    }
    return events;
}

/* Have the kernels fetched what these pieces last left in the staging buffer? */
static bool has_room(const smipc_part_t *part, smipc_part_range_t pieces)
{
    for (size_t piece = pieces.first; piece < pieces.end; piece++) {
        const smipc_part_range_t readers =
            smipc_part_overlap(piece, part->pieces, part->plan.partitions);

        for (size_t reader = readers.first; reader < readers.end; reader++) {
            if (__atomic_load_n(&smipc_part_unstaged(part)[reader], __ATOMIC_ACQUIRE) <
                part->taken_up[piece]) {
                return false;
            }
        }
    }
    return true;
}

/* False if it has to wait. A request that has failed takes no data, but lets its sender go on. */
static bool receive_run(run_t *run, bool may_stage)
{
    smipc_part_t *part = run->part;
    const smipc_part_range_t pieces = run->header.pieces;
    const uint64_t round = run->header.round;

    if (part->failure != SMIPC_PART_FINE || part->is_closed) {
        begin(run, smipc_host_buffer(NULL, 0));
    } else if (part->is_active && round == part->round) {
        begin(run, buffer_for(run));
    } else if (may_stage && round <= part->wanted_round && has_room(part, pieces)) {
        for (size_t piece = pieces.first; piece < pieces.end; piece++) {
            part->taken_up[piece] = round;
        }
        run->is_staged = true;
        begin(run, buffer_for(run));
    } else {
        return false;
    }
    smipc_p2p_receive_internal(&run->request, part->plan.comm, part->plan.rank, run->header.tag);
    return true;
}

/* Its message comes next, and is copied once less if it finds its receive. */
void smipc_runs_arrive(smipc_part_t *part, const smipc_part_header_t *message)
{
    const run_header_t *header = (const run_header_t *)message;
    run_t *run = add_run(part, header->pieces, header->round);

    run->header.tag = header->tag;
    if (part->is_active) {
        receive_run(run, false);
    }
}

/* A run must not pass an earlier round of one of its pieces. That can wait for another piece's sake
 * only in a run of several. */
static int receive_runs(smipc_part_t *part)
{
    uint64_t last_round = part->staging != NULL ? UINT64_MAX : 0;
    run_t *run = NULL;
    run_t *next = NULL;
    int events = 0;

    if (part->staging != NULL) {
        part->wanted_round = smipc_max(part->wanted_round,
                                       __atomic_load_n(&part->board->doorbell, __ATOMIC_ACQUIRE));
    }
    ucs_list_for_each_safe(run, next, &part->waiting_runs, link)
    {
        if (receive_run(run, run->header.round <= last_round)) {
            events++;
        } else if (run->header.pieces.end - run->header.pieces.first > 1) {
            last_round = smipc_min(last_round, run->header.round);
        }
    }
    return events;
}

/* True once the run is in its buffer. */
static bool unpack(run_t *run)
{
    unpacking_t *unpacking = run->unpacking;

    if (!unpacking->has_begun) {
        unpacking->has_begun = true;
        unpacking->from = (smipc_mapping_t){.view.origin = (uintptr_t)unpacking->packed};
        smipc_map_buffer(&run->part->plan.buffer, &unpacking->to);
        smipc_move_start(&unpacking->move, (smipc_place_t){&unpacking->from, 0},
                         (smipc_place_t){&unpacking->to, position_of(run)}, length_of(run));
    }
    if (!smipc_move_advance(&unpacking->move)) {
        return false;
    }
    smipc_part_fail_with(run->part, unpacking->move.copy.status);
    return true;
}

static void finish(const run_t *run)
{
    smipc_part_t *part = run->part;
    const uint64_t round = run->header.round;

    for (size_t piece = run->header.pieces.first; piece < run->header.pieces.end; piece++) {
        part->finished[piece] = smipc_max(part->finished[piece], round);
        if (part->staging != NULL && !part->plan.is_send) {
            __atomic_store_n(&smipc_part_marks(part)[piece],
                             2 * round + (run->is_staged ? SMIPC_MARK_STAGED : 0),
                             __ATOMIC_RELEASE);
        } else if (run->is_staged) {
            __atomic_store_n(&smipc_part_unstaged(part)[piece], round, __ATOMIC_RELEASE);
        }
    }
}

int smipc_runs_advance(smipc_part_t *part)
{
    int events = part->plan.is_send ? send_runs(part) : receive_runs(part);
    run_t *run = NULL;
    run_t *next = NULL;

    ucs_list_for_each_safe(run, next, &part->ended_runs, link)
    {
        if (!part->is_closed) {
            smipc_part_fail_with(part, run->request.status);
        }
        if (run->unpacking != NULL && run->request.status == SMIPC_OK && !unpack(run)) {
            continue;
        }
        if (part->failure == SMIPC_PART_FINE && !part->is_closed) {
            finish(run);
        }
        destroy(run);
        events++;
    }
    return events;
}

void smipc_runs_drop(smipc_part_t *part)
{
    run_t *run = NULL;
    run_t *next = NULL;

    ucs_list_splice_tail(&part->waiting_runs, &part->running_runs);
    ucs_list_splice_tail(&part->waiting_runs, &part->ended_runs);
    ucs_list_for_each_safe(run, next, &part->waiting_runs, link)
    {
        destroy(run);
    }
}
