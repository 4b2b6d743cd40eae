#include "config.h"

#include "stream/steps.h"

#include "gpu/gpu.h"

enum {
    WORD_BITS = 64
};

typedef smipc_stream_request_t request_t;

UCS_LIST_HEAD(smipc_pending_streams);

request_t *smipc_steps_begin(smipc_stream_comm_t *comm, smipc_stream_staging_t *staging,
                             bool is_captured)
{
    smipc_stream_t *stream = comm->stream;
    request_t *request = smipc_allocate(sizeof(*request));

    *request = (request_t){.comm = comm,
                           .staging = staging,
                           .first_step = stream->step_count,
                           .is_captured = is_captured};
    ucs_list_add_tail(&stream->requests, &request->link);
    stream->poster = pthread_self();
    stream->next_poke = 0;
    smipc_list_add_once(&smipc_pending_streams, &stream->pending_link);
    return request;
}

/* The lowest, so that a wait that leaves nothing behind numbers its steps from 0. */
static uint16_t take_index(smipc_stream_t *stream)
{
    size_t word = 0;

    while (stream->indices_in_use[word] == UINT64_MAX) {
        word++;
        SMIPC_ASSERT(word < SMIPC_STREAM_STEPS / WORD_BITS);
    }

    const unsigned bit = (unsigned)__builtin_ctzll(~stream->indices_in_use[word]);

    stream->indices_in_use[word] |= (uint64_t)1 << bit;
    return (uint16_t)(word * WORD_BITS + bit);
}

static smipc_step_t *append(smipc_stream_t *stream, smipc_step_kind_t kind, uint16_t index)
{
    if (stream->step_count == stream->step_capacity) {
        stream->step_capacity = smipc_max(2 * stream->step_capacity, SMIPC_ARGUMENT_STEPS);
        stream->steps =
            smipc_reallocate(stream->steps, stream->step_capacity * sizeof(*stream->steps));
    }

    smipc_step_t *step = memset(&stream->steps[stream->step_count++], 0, sizeof(*step));

    step->index = index;
    step->kind = (uint8_t)kind;
    return step;
}

smipc_step_t *smipc_steps_add(request_t *request, smipc_step_kind_t kind, uint64_t other)
{
    smipc_stream_t *stream = request->comm->stream;
    smipc_step_t *step = append(stream, kind, take_index(stream));

    SMIPC_ASSERT(request->step_count < SMIPC_REQUEST_STEPS);
    step->other = other;
    step->after =
        request->step_count != 0 ? request->index[request->step_count - 1] : SMIPC_NO_STEP;
    step->place = (uint16_t)stream->new_step_count++;
    step->is_awaited = request->is_awaited;
    request->index[request->step_count++] = step->index;
    return step;
}

void smipc_steps_add_call(request_t *request, smipc_proxy_plan_t plan)
{
    plan.comm = request->comm;
    plan.is_captured = request->is_captured;
    request->sleeps++;
    request->has_calls = true;
    smipc_steps_add(request, SMIPC_STEP_CALL, smipc_proxy_create(&plan))->is_ordered = plan.sends;
}

void smipc_steps_await(request_t *request)
{
    smipc_stream_t *stream = request->comm->stream;

    request->is_awaited = true;
    for (unsigned i = 0; i < request->step_count; i++) {
        smipc_step_t *step = request->is_launched
                                 ? append(stream, SMIPC_STEP_AWAIT, request->index[i])
                                 : &stream->steps[request->first_step + i];

        step->is_awaited = true;
    }
}

void smipc_steps_end(request_t *request)
{
    smipc_stream_comm_t *comm = request->comm;
    uint64_t *in_use = comm->stream->indices_in_use;

    for (unsigned i = 0; i < request->step_count; i++) {
        in_use[request->index[i] / WORD_BITS] &= ~((uint64_t)1 << request->index[i] % WORD_BITS);
    }
    if (request->staging != NULL) {
        request->staging->is_taken = false;
    }
    if (request->uses_outbox && --comm->outbox_users == 0) {
        comm->outbox_used = 0;
    }
    ucs_list_del(&request->link);
    if (!smipc_list_has_items(&comm->stream->requests)) {
        smipc_list_remove(&comm->stream->pending_link);
    }
    free(request);
}

/* The ranks of a program tend to allocate alike. A graph will run many times. */
static bool expects_loans(const request_t *request, const smipc_buffer_t *buffer)
{
    smipc_stream_t *stream = request->comm->stream;

    if (!smipc_is_lendable(buffer) ||
        __atomic_load_n(&stream->watch->expects_fragments, __ATOMIC_RELAXED) != 0) {
        return false;
    }

    smipc_recent_allocation_t *recent =
        &stream->recent_allocations[buffer->memory.id % SMIPC_RECENT_ALLOCATIONS];

    if (recent->id != buffer->memory.id) {
        *recent = (smipc_recent_allocation_t){buffer->memory.id, stream->waits};
    }
    return request->is_captured ? smipc_gpu_hears_frees()
                                : stream->waits - recent->first_wait > SMIPC_WAITS_TO_LOAN;
}

void smipc_steps_add_sleeps(request_t *request, const smipc_buffer_t *buffer, size_t count)
{
    *(expects_loans(request, buffer) ? &request->unlikely_sleeps : &request->sleeps) += count;
}

void smipc_steps_deny_loans(const smipc_stream_peer_t *peer)
{
    smipc_stream_watch_t *watch = smipc_segment_at(peer->watch);

    __atomic_store_n(&watch->expects_fragments, 1, __ATOMIC_RELAXED);
}
