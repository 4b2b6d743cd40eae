#include "config.h"

#include "core/team_work.h"

enum {
    SEND,
    RECEIVE
};

static bool map(smipc_team_work_t *work, int rank, int side)
{
    const smipc_post_t *post = work->posts[rank];
    smipc_mapping_t *mapping = &work->mappings[rank][side];

    if (post->length[side] == 0 || mapping->context != NULL) {
        return true;
    }
    if (rank != work->rank) {
        return smipc_gpu_map(work->context, post->member, &post->region[side], mapping);
    }
    return smipc_gpu_map_own(work->context,
                             side == SEND ? &work->collective->send : &work->collective->receive,
                             mapping);
}

static bool shares_gpu(const smipc_team_work_t *work, int rank)
{
    return memcmp(work->posts[rank]->gpu, work->posts[work->rank]->gpu, SMIPC_UUID_SIZE) == 0;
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
        const smipc_post_t *post = work->posts[rank];
        smipc_operand_t *operand = &job->rank[rank];

        if (post->length[SEND] != length || !map(work, rank, SEND) || !map(work, rank, RECEIVE)) {
            return false;
        }
        *operand = (smipc_operand_t){.input = work->mappings[rank][SEND].view.origin};
        if (post->length[RECEIVE] != 0) {
            operand->output = work->mappings[rank][RECEIVE].view.origin - post->result_position;
            operand->first = post->result_position;
            operand->end = operand->first + post->length[RECEIVE];
        }
        skew |= operand->input | operand->output | operand->first |
                (operand->end == length ? 0 : operand->end);
    }
    job->end_of_words =
        job->first + (skew % SMIPC_REDUCE_WORD != 0
                          ? 0
                          : (job->end - job->first) / SMIPC_REDUCE_WORD * SMIPC_REDUCE_WORD);
    return smipc_gpu_can_reduce(work->context);
}

/* Each GPU fetches what its own ranks receive. */
static bool prepare_copies(smipc_team_work_t *work)
{
    for (int to = 0; to < work->size; to++) {
        for (int from = 0; from < work->size && shares_gpu(work, to); from++) {
            const uint64_t length = work->posts[from]->with[to].send.length;

            if (length > work->posts[to]->with[from].receive.length ||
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
    work->copies = NULL;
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

void smipc_team_work_submit(smipc_team_work_t *work)
{
    const size_t size = (size_t)work->size;

    if (work->collective->is_reduction) {
        const size_t length = work->reduction.end - work->reduction.first;

        work->copies = smipc_allocate(sizeof(*work->copies));
        if (length != 0) {
            smipc_gpu_reduce(next_copy(work, length), work->context, &work->reduction);
        }
        return;
    }
    work->copies = smipc_allocate(size * size * sizeof(*work->copies));
    for (int to = 0; to < work->size; to++) {
        for (int from = 0; from < work->size && shares_gpu(work, to); from++) {
            const smipc_piece_t *piece = &work->posts[from]->with[to].send;

            if (piece->length != 0) {
                smipc_gpu_copy_between(next_copy(work, piece->length), &work->mappings[from][SEND],
                                       piece->position, &work->mappings[to][RECEIVE],
                                       work->posts[to]->with[from].receive.position);
            }
        }
    }
}

void smipc_team_work_clean_up(smipc_team_work_t *work)
{
    for (int rank = 0; rank < work->size; rank++) {
        smipc_gpu_unmap(&work->mappings[rank][SEND]);
        smipc_gpu_unmap(&work->mappings[rank][RECEIVE]);
    }
    free(work->copies);
}
