/* A request and its steps, as this folder builds them. */
#ifndef SMIPC_STREAM_STEPS_H
#define SMIPC_STREAM_STEPS_H

#include "stream/proxy.h"

enum {
    SMIPC_REQUEST_STEPS = 4
};

typedef struct smipc_stream_request {
    ucs_list_link_t link;
    smipc_stream_comm_t *comm;
    smipc_stream_peer_t *peer; /* NULL unless one port carries it */
    smipc_stream_staging_t *staging;
    uint16_t index[SMIPC_REQUEST_STEPS];
    unsigned step_count;
    size_t first_step; /* in the stream's list, until it is launched */
    size_t length;     /* that this rank's kernel may have to copy or reduce */
    /* The most times that it can have to wait for another process: by itself, for news that
     * comes together with that of the port's other messages, and only if a loan is late. */
    size_t sleeps;
    size_t shared_sleeps;
    size_t unlikely_sleeps;
    bool is_send;
    bool is_captured;
    bool is_fetched; /* a send that is unlikely to find an eager slot */
    bool uses_outbox;
    bool uses_loans; /* so the process must make progress */
    bool reduces;
    bool has_calls;
    bool has_any_source;
    bool is_launched;
    bool is_awaited;
} smipc_stream_request_t;

/* The streams that have requests. */
extern ucs_list_link_t smipc_pending_streams;

/* It takes over `staging`, which may be NULL. Its steps must be added before any other's. */
smipc_stream_request_t *smipc_steps_begin(smipc_stream_comm_t *comm,
                                          smipc_stream_staging_t *staging, bool is_captured);
/* Each follows the request's earlier steps, and stays in place until the next is added. */
smipc_step_t *smipc_steps_add(smipc_stream_request_t *request, smipc_step_kind_t kind,
                              uint64_t other);
void smipc_steps_add_call(smipc_stream_request_t *request, smipc_proxy_plan_t plan);
/* Adds the steps so far to the next wait. */
void smipc_steps_await(smipc_stream_request_t *request);
void smipc_steps_end(smipc_stream_request_t *request);

/* For sleeps that loans would spare. Whether those will be in place is a guess, from how this rank
 * uses its own buffer. */
void smipc_steps_add_sleeps(smipc_stream_request_t *request, const smipc_buffer_t *buffer,
                            size_t count);
/* Tells a peer to expect no loans from this rank. */
void smipc_steps_deny_loans(const smipc_stream_peer_t *peer);

#endif
