/* How an origin has another rank carry out an action: a request, the data, and an answer. */
#ifndef SMIPC_RMA_WIRE_H
#define SMIPC_RMA_WIRE_H

#include "rma/window.h"

/* The data travels in ordinary messages on the window's communicator, one for each role and one for
 * the table of the target's layout. */
enum {
    SMIPC_RMA_TABLE = SMIPC_RMA_ROLES,
    SMIPC_RMA_MESSAGES
};

enum {
    SMIPC_RMA_DELEGATED = 2, /* of a request: no message follows, and the one buffer is a region */
    SMIPC_RMA_DECLINED = 2   /* of its answer: nothing has been done */
};

/* The notice's value is the first of the messages' tags. */
typedef struct smipc_rma_request {
    smipc_rma_notice_t notice;
    uint64_t operation; /* the origin's, for the answer */
    smipc_rma_action_t action;
    uint64_t nodes; /* in the table */
    smipc_region_t region;
} smipc_rma_request_t;

_Static_assert(sizeof(smipc_rma_request_t) <= SMIPC_LARGEST_HEADER, "a request is one header");

typedef struct smipc_rma_answer {
    smipc_header_t header;
    uint32_t status;
    uint64_t operation;
} smipc_rma_answer_t;

typedef struct smipc_rma_message {
    smipc_request_t request;
    struct smipc_rma_exchange *exchange;
} smipc_rma_message_t;

/* The messages of one request, at either end. */
typedef struct smipc_rma_exchange {
    smipc_rma_member_t *partner;
    int32_t first_tag;
    int in_flight;
    smipc_status_t status;
    smipc_rma_message_t messages[SMIPC_RMA_MESSAGES];
} smipc_rma_exchange_t;

/* Their handlers' modules set these. */
extern uint8_t smipc_rma_request_type;
extern uint8_t smipc_rma_answer_type;

void smipc_rma_exchange_init(smipc_rma_exchange_t *exchange, smipc_rma_member_t *partner,
                             uint32_t first_tag);
/* `which` is a role, or SMIPC_RMA_TABLE. The buffer must be bound. */
void smipc_rma_exchange_send(smipc_rma_exchange_t *exchange, int which,
                             const smipc_buffer_t *buffer);
void smipc_rma_exchange_receive(smipc_rma_exchange_t *exchange, int which,
                                const smipc_buffer_t *buffer);

#endif
