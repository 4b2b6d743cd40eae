#include "config.h"

#include "stream/requests.h"

#include "gpu/copy.h"
#include "util/counters.h"

typedef smipc_stream_request_t request_t;

_Static_assert((int)SMIPC_STEP_ANY_TAG == (int)SMIPC_ANY, "kernels know the wildcard");

smipc_status_t smipc_requests_adopt(const smipc_stream_t *stream, smipc_buffer_t *buffer)
{
    if (buffer->status == SMIPC_OK && buffer->on_device &&
        !smipc_user_stream_adopt(&stream->gpu, buffer)) {
        smipc_warn("stream-other-gpu");
        return SMIPC_BAD_BUFFER;
    }
    return buffer->status;
}

bool smipc_requests_allow_any_source(const smipc_stream_comm_t *comm)
{
    int rank = 0;

    while (rank < comm->comm->size && comm->peers[rank].port != 0) {
        rank++;
    }
    return rank == comm->comm->size;
}

static smipc_step_t *add_copy(request_t *request, const smipc_stream_message_t *message,
                              smipc_step_kind_t kind, uint64_t other, const smipc_view_t *view)
{
    smipc_step_t *step = smipc_steps_add(request, kind, other);

    step->view = *view;
    step->length = request->length = message->length;
    step->tag = message->tag;
    step->is_in_words =
        (smipc_view_alignments(view, 0, message->length) | message->length) % sizeof(uint64_t) == 0;
    if (request->peer != NULL) {
        step->peer = request->peer->theirs;
        step->is_near = !request->peer->mapping.on_other_gpu;
        step->wakes = request->peer->wakes;
    }
    return step;
}

static size_t fragments_of(const request_t *request)
{
    return smipc_max(smipc_divide_up(request->length, request->comm->fragment_size), 1);
}

/* 0 if it is full. */
static uint64_t take_outbox(request_t *request)
{
    smipc_stream_comm_t *comm = request->comm;
    const size_t size = smipc_round_up(request->length, (size_t)2 * SMIPC_CACHE_LINE);

    if (size > comm->outbox_size - comm->outbox_used) {
        return 0;
    }
    request->uses_outbox = true;
    comm->outbox_users++;
    comm->outbox_used += size;
    return comm->outbox + comm->outbox_used - size;
}

/* A small message is not worth a loan while it can be packed somewhere. */
static void add_send(request_t *request, const smipc_stream_message_t *message,
                     const smipc_view_t *view)
{
    const smipc_stream_comm_t *comm = request->comm;
    smipc_stream_peer_t *peer = &comm->peers[message->rank];
    smipc_step_t *step = add_copy(request, message, SMIPC_STEP_SEND, peer->port, view);
    const bool is_small = message->length <= SMIPC_EAGER_SLOT_SIZE;
    const bool is_lendable = smipc_is_lendable(message->buffer);
    smipc_loan_ref_t *loan = &step->send.loan;

    step->send.ordinal = peer->new_sends++;
    request->is_fetched = !is_small || step->send.ordinal >= SMIPC_EAGER_SLOTS;
    if (message->rank == comm->rank) {
        loan->address = view->origin;
        request->length = is_small ? request->length : 0;
        return;
    }
    step->send.outbox = is_small ? take_outbox(request) : 0;
    if (is_lendable && request->is_fetched && step->send.outbox == 0) {
        *loan = smipc_lend(message->buffer, view->origin, &peer->borrower, message->is_captured);
        request->uses_loans = loan->serial != 0;
    }

    const bool is_lent = loan->serial == 0 && loan->address != 0;

    if (!is_small && !is_lent) {
        step->send.outbox = take_outbox(request);
    }
    request->shared_sleeps = 1;
    if (!is_lent && step->send.outbox == 0) {
        /* After its grant, it waits for slots to come back. */
        smipc_steps_add_sleeps(request, message->buffer,
                               fragments_of(request) -
                                   smipc_min(fragments_of(request), SMIPC_FRAGMENT_SLOTS) + 1);
    }
    if (!is_small && !is_lent && loan->serial == 0 && step->send.outbox == 0) {
        smipc_steps_deny_loans(peer);
    }
    request->length = is_lent && !is_small ? 0 : request->length;
}

static void add_receive(request_t *request, const smipc_stream_message_t *message,
                        const smipc_view_t *view)
{
    const smipc_stream_comm_t *comm = request->comm;
    const int first = message->rank != SMIPC_ANY ? message->rank : 0;
    smipc_step_t *step =
        add_copy(request, message, SMIPC_STEP_RECEIVE, comm->peers[first].port, view);

    step->receive.source = first;
    if (message->rank == SMIPC_ANY) {
        step->receive.ports = (uint32_t)comm->port_count;
        step->receive.port_size = smipc_ports_pitch(comm);
        request->has_any_source = true;
    }
    if (message->rank == comm->rank) {
        return;
    }
    request->uses_loans = message->length > SMIPC_EAGER_SLOT_SIZE;
    request->shared_sleeps = 1;
    if (request->uses_loans) {
        smipc_steps_add_sleeps(request, message->buffer, fragments_of(request));
    }
}

/* `view` is of a device buffer, or else of the staging buffer. */
static void add_steps(request_t *request, const smipc_stream_message_t *message,
                      const smipc_view_t *view, bool has_port)
{
    const bool is_send = message->is_send;
    const bool is_on_device = message->buffer->on_device;
    const uint64_t staging = request->staging != NULL ? request->staging->address : 0;
    const bool gpu_stages = staging != 0 && is_on_device;
    const bool cpu_stages = staging != 0 && !is_on_device;

    if (is_send && gpu_stages) {
        add_copy(request, message, SMIPC_STEP_PACK, staging, view);
    } else if (!is_send && has_port) {
        add_receive(request, message, view);
    }
    if (cpu_stages || !has_port) {
        smipc_steps_add_call(
            request,
            (smipc_proxy_plan_t){.packs = is_send && cpu_stages,
                                 .sends = is_send && !has_port,
                                 .receives = !is_send && !has_port,
                                 .unpacks = !is_send && cpu_stages,
                                 .buffer = is_on_device ? (smipc_buffer_t){0} : *message->buffer,
                                 .position = message->position,
                                 .length = message->length,
                                 .staging = staging,
                                 .rank = message->rank,
                                 .tag = message->tag});
    }
    if (!is_send && gpu_stages) {
        add_copy(request, message, SMIPC_STEP_UNPACK, staging, view);
    } else if (is_send && has_port) {
        add_send(request, message, view);
    }
}

/* A port needs memory that the GPU can reach, and the progress thread the CPU's, as a whole. */
static bool needs_staging(const smipc_stream_message_t *message, bool has_port)
{
    const smipc_buffer_t *buffer = message->buffer;

    if (has_port) {
        return !buffer->on_device && message->length != 0;
    }
    return buffer->on_device || (buffer->layout != NULL && message->length != buffer->length);
}

request_t *smipc_requests_post(smipc_stream_comm_t *comm, const smipc_stream_message_t *message)
{
    smipc_stream_peer_t *peer = message->rank != SMIPC_ANY ? &comm->peers[message->rank] : NULL;
    const bool has_port = peer == NULL || peer->port != 0;
    smipc_stream_staging_t *staging = NULL;
    smipc_view_t view = {0};

    if (message->buffer->on_device && !smipc_view_of(message->buffer, message->position, &view)) {
        return NULL;
    }
    if (needs_staging(message, has_port)) {
        staging = smipc_stream_take_staging(comm->stream, message->length);
        if (staging == NULL) {
            return NULL;
        }
        view.origin = message->buffer->on_device ? view.origin : staging->address;
    }

    request_t *request = smipc_steps_begin(comm, staging, message->is_captured);

    request->peer = has_port ? peer : NULL;
    request->is_send = message->is_send;
    add_steps(request, message, &view, has_port);
    smipc_counters.stream_messages++;
    return request;
}

void smipc_requests_await(request_t *request, const smipc_stream_report_t *report)
{
    smipc_steps_await(request);
    if (report != NULL) {
        smipc_steps_add_call(request, (smipc_proxy_plan_t){.report = *report});
    }
}
