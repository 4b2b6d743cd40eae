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
    return smipc_max(smipc_divide_up(request->length, request->comm->inbox_size), 1);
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

/* Does the rank take turns with this one on a GPU? */
static bool takes_turns_with(const smipc_stream_comm_t *comm, const smipc_stream_peer_t *peer)
{
    return comm->sleeps && peer->wakes && !peer->mapping.on_other_gpu;
}

/* How a send goes if it finds no eager slot. */
typedef enum way {
    BY_LOAN,
    BY_LOAN_IF_ANSWERED,
    BY_OUTBOX,
    BY_INBOX
} way_t;

/* A small message is not worth a loan while it can be packed somewhere. A loan that is late is
 * worth room in the outbox only if that spares a sleep. */
static way_t find_way(request_t *request, const smipc_stream_message_t *message, smipc_step_t *step)
{
    const bool is_small = message->length <= SMIPC_EAGER_SLOT_SIZE;
    smipc_loan_ref_t *loan = &step->send.loan;

    if (is_small && (step->send.outbox = take_outbox(request)) != 0) {
        return BY_OUTBOX;
    }
    if (request->is_fetched && smipc_is_lendable(message->buffer)) {
        *loan = smipc_lend(message->buffer, step->view.origin, &request->peer->borrower,
                           message->is_captured);
    }
    if (loan->serial != 0) {
        step->send.outbox = request->comm->sleeps ? take_outbox(request) : 0;
        return BY_LOAN_IF_ANSWERED;
    }
    if (loan->address != 0) {
        return BY_LOAN;
    }
    step->send.outbox = take_outbox(request);
    return step->send.outbox != 0 ? BY_OUTBOX : BY_INBOX;
}

static void add_send(request_t *request, const smipc_stream_message_t *message,
                     const smipc_view_t *view)
{
    smipc_stream_peer_t *peer = &request->comm->peers[message->rank];
    smipc_step_t *step = add_copy(request, message, SMIPC_STEP_SEND, peer->port, view);
    const bool is_large = message->length > SMIPC_EAGER_SLOT_SIZE;
    const bool is_to_self = message->rank == request->comm->rank;

    step->send.ordinal = peer->new_sends++;
    step->send.may_fill = is_large && takes_turns_with(request->comm, peer);
    step->send.loan.address = is_to_self ? view->origin : 0;
    request->is_fetched = is_large || step->send.ordinal >= SMIPC_EAGER_SLOTS;
    request->shared_sleeps = is_to_self ? 0 : 1;

    const way_t way = is_to_self ? BY_LOAN : find_way(request, message, step);

    request->uses_loans = way == BY_LOAN_IF_ANSWERED;
    if (way != BY_LOAN && step->send.outbox == 0) {
        smipc_steps_add_sleeps(request, message->buffer, fragments_of(request));
    }
    if (way == BY_INBOX && is_large) {
        smipc_steps_deny_loans(peer);
    }
    request->length = way == BY_LOAN && is_large ? 0 : request->length;
}

static void add_receive(request_t *request, const smipc_stream_message_t *message,
                        const smipc_view_t *view)
{
    const smipc_stream_comm_t *comm = request->comm;
    const smipc_stream_peer_t *peer = request->peer;
    smipc_step_t *step = add_copy(request, message, SMIPC_STEP_RECEIVE,
                                  peer != NULL ? peer->port : comm->memory, view);

    if (peer == NULL) {
        step->receive.ports = (uint32_t)comm->port_count;
        step->receive.port_size = (uint32_t)smipc_ports_pitch(comm);
        step->receive.staging = request->staging != NULL ? request->staging->address : 0;
        request->has_any_source = true;
    }
    if (message->rank == comm->rank) {
        return;
    }
    request->shared_sleeps = 1;
    if (message->length <= SMIPC_EAGER_SLOT_SIZE) {
        return;
    }
    smipc_steps_add_sleeps(request, message->buffer, fragments_of(request));
    if (peer != NULL && takes_turns_with(comm, peer) && smipc_is_lendable(message->buffer)) {
        step->receive.loan =
            smipc_lend(message->buffer, view->origin, &peer->borrower, message->is_captured);
    }
}

/* For a receive from any source, of which some have no port. The progress thread and the kernel
 * both post it, and the kernel takes a message only once the thread's has been cancelled. */
static void add_rival(request_t *request, const smipc_stream_message_t *message)
{
    smipc_steps_add_call(request, (smipc_proxy_plan_t){.receives = true,
                                                       .length = message->length,
                                                       .staging = request->staging->address,
                                                       .rank = SMIPC_ANY,
                                                       .tag = message->tag});
}

/* `view` is of a device buffer, or else of the staging buffer. */
static void add_steps(request_t *request, const smipc_stream_message_t *message,
                      const smipc_view_t *view, bool has_port)
{
    const bool is_send = message->is_send;
    const bool is_on_device = message->buffer->on_device;
    const uint64_t staging = request->staging != NULL ? request->staging->address : 0;
    const bool gpu_stages = !has_port && is_on_device;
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
    const bool has_rival = peer == NULL && comm->has_portless_ranks;
    smipc_stream_staging_t *staging = NULL;
    smipc_view_t view = {0};

    if (message->buffer->on_device && !smipc_view_of(message->buffer, message->position, &view)) {
        return NULL;
    }
    if (has_rival || needs_staging(message, has_port)) {
        staging = smipc_stream_take_staging(comm->stream, message->length);
        if (staging == NULL) {
            return NULL;
        }
        view.origin = message->buffer->on_device ? view.origin : staging->address;
    }

    request_t *request = smipc_steps_begin(comm, staging, message->is_captured);

    request->peer = has_port ? peer : NULL;
    request->is_send = message->is_send;
    if (has_rival) {
        add_rival(request, message);
    }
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
