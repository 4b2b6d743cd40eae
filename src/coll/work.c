#include "config.h"

#include "coll/work.h"

#include "coll/arithmetic.h"
#include "device/kernel_module.h"
#include "device/owner.h"
#include "shm/segment.h"
#include "util/assert.h"
#include "util/tuning.h"

enum {
    SEND,
    RECEIVE
};

static bool map(smipc_team_work_t *work, int rank, int side)
{
    const smipc_rank_args_t *args = work->args[rank];
    smipc_mapping_t *mapping = &work->mappings[rank][side];

    if (args->length[side] == 0 || mapping->context != NULL) {
        return true;
    }
    if (rank != work->rank) {
        smipc_map_result_t result = SMIPC_MAP_PENDING;

        while ((result = smipc_gpu_map(work->context, args->local_rank, &args->region[side],
                                       mapping)) == SMIPC_MAP_PENDING) {
            work->wait(); /* the owner is in this collective, and answers */
        }
        return result == SMIPC_MAPPED;
    }
    return smipc_gpu_map_own(work->context,
                             side == SEND ? &work->collective->send : &work->collective->receive,
                             mapping);
}

static bool shares_gpu(const smipc_team_work_t *work, int rank)
{
    return work->args[rank]->gpu == work->args[work->rank]->gpu;
}

/* Each GPU reduces a slice of the elements, for all ranks. */
static bool prepare_reduction(smipc_team_work_t *work)
{
    smipc_reduction_t *job = &work->reduction;
    const uint64_t length = work->collective->send.length;
    const uint64_t slice =
        smipc_round_up(smipc_divide_up(length, (size_t)work->shares), SMIPC_REDUCE_WORD);
    uint64_t skew = 0;

    job->arithmetic = work->collective->arithmetic;
    job->ranks = (uint32_t)work->size;
    job->first = smipc_min(length, slice * (uint64_t)work->share);
    job->end = smipc_min(length, job->first + slice);
    for (int rank = 0; rank < work->size; rank++) {
        const smipc_rank_args_t *args = work->args[rank];
        smipc_operand_t *operand = &job->rank[rank];

        if (args->length[SEND] != length || !map(work, rank, SEND) || !map(work, rank, RECEIVE)) {
            return false;
        }
        *operand = (smipc_operand_t){.input = work->mappings[rank][SEND].view.origin};
        if (args->length[RECEIVE] != 0) {
            operand->output = work->mappings[rank][RECEIVE].view.origin - args->result_position;
            operand->first = args->result_position;
            operand->end = operand->first + args->length[RECEIVE];
        }
        skew |= operand->input | operand->output | operand->first |
                (operand->end == length ? 0 : operand->end);
    }
    job->end_of_words =
        job->first + (skew % SMIPC_REDUCE_WORD != 0
                          ? 0
                          : (job->end - job->first) / SMIPC_REDUCE_WORD * SMIPC_REDUCE_WORD);
    return true;
}

/* Each GPU fetches what its own ranks receive. */
static bool prepare_copies(smipc_team_work_t *work)
{
    for (int to = 0; to < work->size; to++) {
        for (int from = 0; from < work->size && shares_gpu(work, to); from++) {
            const uint64_t length = work->args[from]->with[to].send.length;

            if (length > work->args[to]->with[from].receive.length ||
                (length != 0 && !(map(work, from, SEND) && map(work, to, RECEIVE)))) {
                return false;
            }
        }
    }
    return true;
}

bool smipc_team_work_prepare(smipc_team_work_t *work)
{
    memset(work->mappings, 0, (size_t)work->size * sizeof(work->mappings[0]));
    work->copies_in_flight = 0;
    work->status = SMIPC_OK;
    return work->collective->is_reduction ? prepare_reduction(work) : prepare_copies(work);
}

static void copied(smipc_gpu_copy_t *copy)
{
    smipc_team_work_t *work = copy->owner;

    if (copy->status != SMIPC_OK) {
        work->status = copy->status;
    }
    SMIPC_ASSERT(work->copies_in_flight > 0);
    work->copies_in_flight--;
}

static smipc_gpu_copy_t *next_copy(smipc_team_work_t *work, size_t length)
{
    smipc_gpu_copy_t *copy = &work->copies[work->copies_in_flight++];

    copy->length = length;
    copy->done = copied;
    copy->owner = work;
    return copy;
}

static void await_copies(smipc_team_work_t *work)
{
    smipc_gpu_leave();
    while (work->copies_in_flight != 0) {
        work->wait();
    }
}

static smipc_buffer_t buffer_at(const smipc_team_work_t *work, uint64_t origin)
{
    return (smipc_buffer_t){.origin = origin, .on_device = true, .memory.context = work->context};
}

static void reduce_step_on_host(smipc_team_work_t *work, const uint64_t *offsets, uint64_t first,
                                uint64_t end)
{
    const smipc_reduction_t *job = &work->reduction;

    for (int rank = 0; rank < work->size; rank++) {
        const smipc_buffer_t input = buffer_at(work, job->rank[rank].input);

        smipc_gpu_copy_to_host(next_copy(work, end - first), &input, first, offsets[rank]);
    }
    await_copies(work);
    for (int rank = 1; rank < work->size; rank++) {
        smipc_combine(&job->arithmetic, smipc_segment_at(offsets[0]),
                      smipc_segment_at(offsets[rank]), end - first);
    }
    for (int rank = 0; rank < work->size && work->status == SMIPC_OK; rank++) {
        const smipc_buffer_t output = buffer_at(work, job->rank[rank].output);
        const uint64_t from = smipc_max(first, job->rank[rank].first);
        const uint64_t to = smipc_min(end, job->rank[rank].end);

        if (from < to) {
            smipc_gpu_copy_from_host(next_copy(work, to - from), &output, from,
                                     offsets[0] + (from - first));
        }
    }
    await_copies(work);
}

/* While the program's kernels run, ours might wait for them for ever. Falling back on Open MPI's
 * algorithm would change the order of the operations, and so the bits, from run to run. */
static void reduce_on_host(smipc_team_work_t *work)
{
    const smipc_reduction_t *job = &work->reduction;
    /* Whole words, so that no element is split. */
    const size_t step = smipc_min(job->end - job->first,
                                  smipc_round_up(smipc_tuning.host_reduce_step, SMIPC_REDUCE_WORD));
    const int size = work->size;
    smipc_chunk_t *chunks[SMIPC_TEAM_LIMIT];
    uint64_t offsets[SMIPC_TEAM_LIMIT] = {0};

    for (int rank = 0; rank < size; rank++) {
        chunks[rank] = smipc_segment_get_chunk(step);
        offsets[rank] = chunks[rank]->address;
    }
    for (uint64_t first = job->first; first < job->end && work->status == SMIPC_OK; first += step) {
        reduce_step_on_host(work, offsets, first, smipc_min(job->end, first + step));
    }
    for (int rank = 0; rank < size; rank++) {
        smipc_pool_put(chunks[rank]);
    }
}

static void reduce(smipc_team_work_t *work)
{
    const size_t length = work->reduction.end - work->reduction.first;
    const size_t time_on_host =
        (size_t)work->size *
        (smipc_tuning.host_reduce_latency + length * SMIPC_US / smipc_tuning.host_reduce_rate);

    if (length == 0) {
        return;
    }
    if (smipc_gpu_can_launch(work->context, time_on_host)) {
        smipc_gpu_reduce(next_copy(work, length), work->context, &work->reduction);
    } else {
        reduce_on_host(work);
    }
}

static void submit_copies(smipc_team_work_t *work)
{
    for (int to = 0; to < work->size; to++) {
        for (int from = 0; from < work->size && shares_gpu(work, to); from++) {
            const smipc_piece_t *piece = &work->args[from]->with[to].send;

            if (piece->length != 0) {
                smipc_gpu_copy_between(next_copy(work, piece->length), &work->mappings[from][SEND],
                                       piece->position, &work->mappings[to][RECEIVE],
                                       work->args[to]->with[from].receive.position);
            }
        }
    }
}

void smipc_team_work_do(smipc_team_work_t *work)
{
    const size_t size = (size_t)work->size;
    const bool is_reduction = work->collective->is_reduction;

    work->copies = smipc_allocate((is_reduction ? size : size * size) * sizeof(*work->copies));
    if (is_reduction) {
        reduce(work);
    } else {
        submit_copies(work);
    }
    await_copies(work);
    free(work->copies);
}

void smipc_team_work_clean_up(smipc_team_work_t *work)
{
    for (int rank = 0; rank < work->size; rank++) {
        smipc_gpu_unmap(&work->mappings[rank][SEND]);
        smipc_gpu_unmap(&work->mappings[rank][RECEIVE]);
    }
}
