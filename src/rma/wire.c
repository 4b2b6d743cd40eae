#include "config.h"

#include "rma/wire.h"

#include "p2p/receive.h"
#include "p2p/send.h"

uint8_t smipc_rma_request_type;
uint8_t smipc_rma_answer_type;

void smipc_rma_exchange_init(smipc_rma_exchange_t *exchange, smipc_rma_member_t *partner,
                             uint32_t first_tag)
{
    exchange->partner = partner;
    exchange->first_tag = (int32_t)first_tag;
    exchange->in_flight = 0;
    exchange->status = SMIPC_OK;
}

static void done(smipc_request_t *request)
{
    smipc_rma_exchange_t *exchange =
        ucs_container_of(request, smipc_rma_message_t, request)->exchange;

    exchange->in_flight--;
    smipc_rma_note(&exchange->status, request->status);
}

static smipc_request_t *prepare(smipc_rma_exchange_t *exchange, int which,
                                const smipc_buffer_t *buffer)
{
    smipc_rma_message_t *message = &exchange->messages[which];

    exchange->in_flight++;
    message->exchange = exchange;
    message->request.buffer = *buffer;
    message->request.done = done;
    return &message->request;
}

void smipc_rma_exchange_send(smipc_rma_exchange_t *exchange, int which,
                             const smipc_buffer_t *buffer)
{
    const smipc_window_t *window = exchange->partner->window;

    smipc_p2p_send_internal(prepare(exchange, which, buffer),
                            &(smipc_destination_t){window->comm, exchange->partner->rank,
                                                   window->rank, exchange->first_tag + which});
}

void smipc_rma_exchange_receive(smipc_rma_exchange_t *exchange, int which,
                                const smipc_buffer_t *buffer)
{
    smipc_p2p_receive_internal(prepare(exchange, which, buffer), exchange->partner->window->comm,
                               exchange->partner->rank, exchange->first_tag + which);
}
