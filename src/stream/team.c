#include "config.h"

#include "stream/team.h"

#include "gpu/copy.h"
#include "stream/blocks.h"
#include "util/tuning.h"

typedef smipc_stream_request_t request_t;

/* One of the two buffers, as the kernel sees it. */
typedef struct side {
    smipc_view_t view;
    smipc_stream_staging_t *staging; /* in place of a host buffer */
} side_t;

typedef struct call {
    smipc_stream_comm_t *comm;
    const smipc_team_reduction_t *reduction;
    side_t input;
    side_t output;
    bool is_in_lines;
    bool is_private;
    bool is_staged;
} call_t;

/* All ranks come to the same answer. Lines wake nobody. */
static bool goes_in_lines(const smipc_stream_comm_t *comm, const smipc_team_reduction_t *reduction)
{
    const uint32_t ranks = (uint32_t)comm->comm->size;

    return reduction->send->length <=
               smipc_min(smipc_tuning.stream_line_limit, smipc_line_pitch(ranks)) &&
           ranks <= SMIPC_RANKS_IN_LINES && reduction->are_shares_whole &&
           !smipc_ports_have_sleepers(comm) && reduction->arithmetic.kind < SMIPC_INTEGER_AND_INT &&
           reduction->arithmetic.element_size <= sizeof(uint64_t);
}

/* False after an error has been reported. */
static bool open_side(smipc_stream_t *stream, const smipc_buffer_t *buffer, size_t length,
                      side_t *side)
{
    if (length == 0) {
        return true;
    }
    if (buffer->on_device) {
        return smipc_view_of(buffer, 0, &side->view);
    }
    side->staging = smipc_stream_take_staging(stream, length);
    side->view.origin = side->staging != NULL ? side->staging->address : 0;
    return side->staging != NULL;
}

static bool can_be_shared(const smipc_buffer_t *buffer, const smipc_arithmetic_t *arithmetic)
{
    return smipc_is_lendable(buffer) && buffer->layout == NULL &&
           buffer->origin % smipc_arithmetic_alignment(arithmetic) == 0;
}

/* In place, a part of the result that is not the first would land on operands of other workers. */
static bool is_private(const smipc_team_reduction_t *reduction)
{
    const smipc_buffer_t *receive = reduction->receive;

    return !can_be_shared(reduction->send, &reduction->arithmetic) ||
           (reduction->length != 0 &&
            (!can_be_shared(receive, &reduction->arithmetic) ||
             (receive->origin == reduction->send->origin && reduction->first != 0)));
}

static smipc_loan_ref_t lend(const smipc_stream_comm_t *comm, int rank,
                             const smipc_buffer_t *buffer, uint64_t address, bool is_captured)
{
    return rank == comm->rank
               ? (smipc_loan_ref_t){.address = address}
               : smipc_lend(buffer, address, &comm->peers[rank].borrower, is_captured);
}

static void add_loans(const call_t *call, int rank, smipc_step_t *step)
{
    const smipc_stream_comm_t *comm = call->comm;
    const smipc_team_reduction_t *reduction = call->reduction;

    if (!call->is_private) {
        step->join.input =
            lend(comm, rank, reduction->send, reduction->send->origin, reduction->is_captured);
        if (reduction->length != 0) {
            step->join.output =
                lend(comm, rank, reduction->receive, reduction->receive->origin - reduction->first,
                     reduction->is_captured);
        }
    } else if (reduction->send->length > smipc_ports_round_size(comm)) {
        smipc_steps_deny_loans(&comm->peers[rank]);
    }
}

/* Tells a rank where this one's buffers lie. Returns the step's index. */
static uint16_t add_join(const call_t *call, int rank)
{
    smipc_stream_comm_t *comm = call->comm;
    const smipc_team_reduction_t *reduction = call->reduction;
    const side_t *output = &call->output;
    request_t *request = smipc_steps_begin(comm, rank == comm->rank ? output->staging : NULL,
                                           reduction->is_captured);
    smipc_step_t *step = smipc_steps_add(request, SMIPC_STEP_JOIN, 0);

    step->view = output->view;
    step->join.first = reduction->length != 0 ? reduction->first : 0;
    step->length = step->join.first + reduction->length;
    step->peer = smipc_ports_team_of(comm, rank);
    if (!call->is_in_lines) {
        step->other = step->peer + offsetof(smipc_stream_team_t, operand) +
                      (size_t)comm->rank * sizeof(smipc_operand_t);
        add_loans(call, rank, step);
    }
    smipc_steps_await(request);
    return request->index[0];
}

/* With one worker a rank waits once in a round, and otherwise twice for each peer. */
static void add_sleeps(request_t *request, const smipc_buffer_t *send)
{
    const smipc_stream_comm_t *comm = request->comm;
    const size_t ranks = (size_t)comm->comm->size;
    const size_t each = smipc_ports_workers(comm) == 1 ? 1 : 2 * (ranks - 1);

    request->sleeps += each;
    smipc_steps_add_sleeps(
        request, send, (smipc_divide_up(send->length, smipc_ports_round_size(comm)) - 1) * each);
}

static void add_reduction(const call_t *call, uint16_t join)
{
    smipc_stream_comm_t *comm = call->comm;
    const smipc_team_reduction_t *reduction = call->reduction;
    const side_t *input = &call->input;
    const side_t *output = &call->output;
    const smipc_buffer_t *send = reduction->send;
    request_t *request = smipc_steps_begin(comm, input->staging, reduction->is_captured);

    if (input->staging != NULL) {
        smipc_steps_add_call(request, (smipc_proxy_plan_t){.packs = true,
                                                           .buffer = *send,
                                                           .length = send->length,
                                                           .staging = input->staging->address});
    }

    const bool is_in_lines = call->is_in_lines;
    smipc_step_t *step =
        smipc_steps_add(request, is_in_lines ? SMIPC_STEP_SUM : SMIPC_STEP_REDUCE, comm->team);

    step->view = input->view;
    step->length = send->length;
    step->is_near = comm->sharers == (unsigned)comm->comm->size;
    step->reduce.rank = (uint8_t)comm->rank;
    step->reduce.size = (uint8_t)comm->comm->size;
    step->reduce.arithmetic = reduction->arithmetic;
    step->reduce.join = join;
    step->reduce.is_private = call->is_private;
    step->reduce.is_staged = call->is_staged && send->length > SMIPC_EAGER_SLOT_SIZE;
    if (output->staging != NULL) {
        smipc_steps_add_call(request, (smipc_proxy_plan_t){.unpacks = true,
                                                           .buffer = *reduction->receive,
                                                           .length = reduction->length,
                                                           .staging = output->staging->address});
    }
    request->length = is_in_lines ? 0 : send->length;
    request->reduces = true;
    request->uses_loans = !is_in_lines;
    add_sleeps(request, send);
    smipc_steps_await(request);
}

static smipc_status_t enqueue(smipc_stream_comm_t *comm, const smipc_team_reduction_t *reduction,
                              bool is_staged)
{
    smipc_stream_t *stream = comm->stream;
    call_t call = {.comm = comm,
                   .reduction = reduction,
                   .is_in_lines = goes_in_lines(comm, reduction),
                   .is_private = is_private(reduction),
                   .is_staged = is_staged};
    uint16_t join = 0;

    if (!open_side(stream, reduction->send, reduction->send->length, &call.input) ||
        !open_side(stream, reduction->receive, reduction->length, &call.output)) {
        smipc_watch_fail(stream->watch, SMIPC_FAILURE_ENQUEUE);
        return SMIPC_GPU_FAILED;
    }
    for (int rank = 0; rank < comm->comm->size; rank++) {
        join = add_join(&call, rank);
    }
    add_reduction(&call, join);
    return smipc_requests_launch(stream, NULL);
}

static smipc_status_t copy(smipc_stream_comm_t *comm, const smipc_buffer_t *from,
                           const smipc_buffer_t *to, size_t length, bool is_captured)
{
    smipc_blocks_t blocks = {.comm = comm, .is_captured = is_captured};

    smipc_blocks_add(&blocks, true, comm->rank, from, (smipc_range_t){0, length});
    smipc_blocks_add(&blocks, false, comm->rank, to, (smipc_range_t){0, length});

    const smipc_status_t status = smipc_blocks_enqueue(&blocks, NULL);

    smipc_blocks_destroy(&blocks);
    return status;
}

/* One private rank sends all ranks through the passes. So if its device buffers fit, it lends its
 * scratch memory in their place, and copies before and after. That takes half as long. */
smipc_status_t smipc_stream_team_reduce(smipc_stream_comm_t *comm,
                                        const smipc_team_reduction_t *reduction)
{
    const smipc_buffer_t *send = reduction->send;
    const smipc_buffer_t *receive = reduction->receive;

    if (!is_private(reduction) || goes_in_lines(comm, reduction) || !send->on_device ||
        (reduction->length != 0 && !receive->on_device) ||
        send->length > smipc_ports_round_size(comm) || !smipc_is_lendable(&comm->scratch)) {
        return enqueue(comm, reduction, false);
    }

    smipc_buffer_t input = comm->scratch;
    smipc_buffer_t output = comm->scratch;
    smipc_team_reduction_t staged = *reduction;

    input.length = send->length;
    output.origin += reduction->first;
    output.length = reduction->length;
    staged.send = &input;
    staged.receive = &output;

    smipc_status_t status = copy(comm, send, &input, send->length, reduction->is_captured);

    status = status == SMIPC_OK ? enqueue(comm, &staged, true) : status;
    return status == SMIPC_OK ? copy(comm, &output, receive, output.length, reduction->is_captured)
                              : status;
}
