/* The UCX lane's connections: how they are made and closed, and the death of peers. */
#ifndef SMIPC_LANE_UCX_CONNECTION_H
#define SMIPC_LANE_UCX_CONNECTION_H

#include "lane/lane.h"
#include "lane/ucp_module.h"
#include "lane/ucx_wire.h"

/* See ucx_direct.h. The limits are lengths of data that are just too long, so 0 lets none by. */
typedef struct smipc_ucx_direct {
    uct_ep_h ep;
    size_t limit;        /* 0 unless it is in use */
    size_t short_limit;  /* for UCT's short messages */
    size_t follow_limit; /* the same while the last message in the sequence has gone this way */
    uint32_t next_to_arrive;

    uint32_t burst_start; /* the progress call after which the latest began */
    size_t burst_length;
    size_t sent_in_bursts;
    struct smipc_ucx_handshake *handshake; /* NULL until either end wants the connection */
    ucs_list_link_t link;
} smipc_ucx_direct_t;

typedef struct smipc_ucx_connection {
    smipc_endpoint_t *endpoint;
    void *ep; /* UCP's */
    const char *error;
    bool is_in_own_job;
    bool is_watched; /* no launcher ends this job when that process dies */
    bool is_needed;  /* it knows of this process, so it would announce its disconnection */
    bool has_left;
    bool is_sought; /* its address has been asked for */

    /* ucx_send.c's */
    uint32_t next_to_send;
    smipc_ucx_short_t last_sent; /* all zero if the next short header must go whole */
    size_t refused_length;       /* of the latest message that UCX would not send at once */
    ucs_list_link_t waiting;     /* operations that have their numbers, oldest first */
    ucs_list_link_t retry_link;
    size_t operations_in_ucp;
    bool is_held; /* later messages wait while UCX reads one from the device */
    bool has_considered_pieces;

    smipc_ucx_direct_t direct;

    /* ucx_receive.c's */
    uint32_t next_to_dispatch;
    smipc_ucx_short_t last_dispatched;
    smipc_map_t deferred; /* arrivals by sequence number */
    ucs_list_link_t deferring_link;

    /* ucx_gpu.c's */
    void *gpu_ep;      /* carries the rendezvous, unless it is NULL */
    void *gpu_address; /* that the peer has offered, until gpu_ep is made */
    bool has_offered_gpu;
    size_t lone_device_sends;
    ucs_list_link_t gpu_link;

    ucs_list_link_t sought_link;
    void *closing[2]; /* UCP's requests, for `ep` and `gpu_ep` */
    uint64_t error_time;
} smipc_ucx_connection_t;

/* NULL until the lane is enabled. */
extern const smipc_ucp_module_t *smipc_ucp;
/* Some connection has broken, and has yet to be judged. */
extern bool smipc_ucx_has_errors;

/* `whole_job`: as for smipc_ucx_enable. */
void smipc_ucx_connections_start(const smipc_ucp_module_t *module, bool whole_job);
smipc_ucx_connection_t *smipc_ucx_connection_create(smipc_endpoint_t *endpoint);
/* Start `cursor` at 0. Returns NULL after the last. */
smipc_ucx_connection_t *smipc_ucx_connection_next(size_t *cursor);

static inline smipc_ucx_connection_t *smipc_ucx_connection_to(smipc_endpoint_t *endpoint)
{
    return endpoint->state != NULL ? endpoint->state : smipc_ucx_connection_create(endpoint);
}

/* Makes UCP's endpoint. Where the lock keeps other threads waiting, the lookup of its address is
 * left to smipc_ucx_connection_take_sought. False until then; true too if none will be made. */
bool smipc_ucx_connection_open(smipc_ucx_connection_t *connection);
/* NULL if none needs its address looked up. */
smipc_ucx_connection_t *smipc_ucx_connection_take_sought(void);
/* Frees the address. */
void smipc_ucx_connection_establish(smipc_ucx_connection_t *connection, void *address);

void smipc_ucx_connection_note_error(void *connection, const char *error);
/* The same, where messages are lost for it. */
void smipc_ucx_connection_break(smipc_ucx_connection_t *connection, const char *error);
/* Reports the peers whose connections have broken without their having left. */
void smipc_ucx_connections_judge(void (*lost)(smipc_endpoint_t *endpoint, const char *error));

/* Starts to close them all. */
void smipc_ucx_connections_close(void);
/* Has that been called? */
bool smipc_ucx_connections_are_closed(void);
bool smipc_ucx_connections_are_closing(void);
/* Stops waiting for that. */
void smipc_ucx_connections_abandon(void);
void smipc_ucx_connections_stop(void);

#endif
