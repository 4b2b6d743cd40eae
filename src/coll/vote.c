#include "config.h"

#include "coll/vote.h"

void smipc_vote_init(smipc_vote_t *vote, smipc_comm_t *comm, int rank, uint32_t series)
{
    smipc_coll_step_init(&vote->step, comm, rank, series, SMIPC_SERIES_TAGS - 1);
}

void smipc_vote_begin(smipc_vote_t *vote, const uint64_t *words, size_t count)
{
    SMIPC_ASSERT(count <= SMIPC_VOTE_WORDS);
    vote->distance = 1;
    vote->count = count;
    for (size_t i = 0; i < count; i++) {
        vote->words[i] = vote->incoming[i] = words[i];
    }
}

void smipc_vote_shift(smipc_vote_t *vote, void *out, void *in, size_t length)
{
    smipc_coll_step_t *step = &vote->step;
    const int size = step->comm->size;

    smipc_coll_step_send(step, (step->rank + size - vote->distance) % size,
                         smipc_host_buffer(out, length), SMIPC_OK);
    smipc_coll_step_receive(step, (step->rank + vote->distance) % size,
                            smipc_host_buffer(in, length));
    vote->distance *= 2;
}

bool smipc_vote_has_shifted(smipc_vote_t *vote)
{
    smipc_status_t status = SMIPC_OK;
    const bool has_ended = smipc_coll_step_finish(&vote->step, &status);

    if (status != SMIPC_OK) {
        smipc_fatal("vote-failed");
    }
    return has_ended;
}

bool smipc_vote_advance(smipc_vote_t *vote)
{
    while (smipc_vote_has_shifted(vote)) {
        for (size_t i = 0; i < vote->count; i++) {
            vote->words[i] |= vote->incoming[i];
        }
        if (vote->distance >= vote->step.comm->size) {
            return true;
        }
        smipc_vote_shift(vote, vote->words, vote->incoming, vote->count * sizeof(*vote->words));
    }
    return false;
}
