#include "config.h"

#include "coll/messages.h"

#include "p2p/receive.h"
#include "p2p/send.h"
#include "p2p/tags.h"

void smipc_coll_step_init(smipc_coll_step_t *step, smipc_comm_t *comm, int rank, uint32_t series,
                          int tag)
{
    step->comm = comm;
    step->rank = rank;
    step->tag = smipc_internal_tag(SMIPC_TAGS_OF_COLLECTIVES, series * SMIPC_SERIES_TAGS) + tag;
    step->count = 0;
}

static void done(smipc_request_t *request)
{
    ucs_container_of(request, smipc_coll_message_t, request)->is_busy = false;
}

static smipc_request_t *next_request(smipc_coll_step_t *step, const smipc_buffer_t *buffer)
{
    SMIPC_ASSERT(step->count < SMIPC_STEP_MESSAGES);

    smipc_coll_message_t *message = &step->messages[step->count++];

    message->is_busy = true;
    message->request.buffer = *buffer;
    message->request.done = done;
    return &message->request;
}

void smipc_coll_step_send(smipc_coll_step_t *step, int rank, smipc_buffer_t buffer,
                          smipc_status_t status)
{
    if (buffer.length != 0) {
        buffer.status = status;
        smipc_p2p_send_internal(next_request(step, &buffer),
                                &(smipc_destination_t){step->comm, rank, step->rank, step->tag});
    }
}

void smipc_coll_step_receive(smipc_coll_step_t *step, int rank, smipc_buffer_t buffer)
{
    if (buffer.length != 0) {
        smipc_p2p_receive_internal(next_request(step, &buffer), step->comm, rank, step->tag);
    }
}

bool smipc_coll_step_finish(smipc_coll_step_t *step, smipc_status_t *status)
{
    for (; step->count > 0; step->count--) {
        const smipc_coll_message_t *message = &step->messages[step->count - 1];

        if (message->is_busy) {
            return false;
        }
        *status = *status == SMIPC_OK ? message->request.status : *status;
    }
    return true;
}
