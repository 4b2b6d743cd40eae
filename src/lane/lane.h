/* A lane carries active messages to some processes, reliably and in order. It knows nothing of
 * what they mean. table.c lists the lanes. */
#ifndef SMIPC_LANE_LANE_H
#define SMIPC_LANE_LANE_H

#include "gpu/buffer.h"
#include "lane/am.h"
#include "util/containers.h"
#include "util/counters.h"
#include "util/runtime.h"

enum {
    SMIPC_NOT_LOCAL = -1
};

/* Another process, or this one. The upper layer owns it, and keeps it until the lanes stop. */
typedef struct smipc_endpoint {
    smipc_name_t name;
    int local_rank; /* SMIPC_NOT_LOCAL unless it shares this process's segment */
    const struct smipc_lane *lane;

    /* The lane sets these when it connects. */
    void *state;
    size_t eager_limit;        /* for host buffers of any layout */
    size_t device_eager_limit; /* 0 if the lane takes no eager data from the device */
    size_t fragment_limit;     /* for the data of any other message; at least 512 */

    size_t eager_piece; /* SIZE_MAX, until the lane finds that longer eager data goes best cut up */
    size_t immediate_limit;  /* the eager limit, until the lane finds try_send futile beyond less */
    bool expects_burst;      /* a hint from above: the next message is worth a moment's wait */
    ucs_list_link_t pending; /* messages that wait for room; pending.c keeps it and its link */
    ucs_list_link_t pending_link;
} smipc_endpoint_t;

typedef enum smipc_send_mode {
    SMIPC_SEND_EAGER, /* arrives as data */
    SMIPC_SEND_ANY,   /* contiguous host memory, which arrives as the lane sees fit */
    SMIPC_SEND_RNDV   /* arrives as rndv_data; only for a buffer that the lane can fetch */
} smipc_send_mode_t;

/* The data behind a header, and who hears when the lane is done with both. */
typedef struct smipc_payload {
    const smipc_buffer_t *buffer; /* NULL for none */
    size_t position;
    size_t length;
    smipc_send_mode_t mode;
    void (*done)(void *user_data, smipc_status_t status); /* perhaps at once; unless NULL */
    void *user_data;
} smipc_payload_t;

static inline void smipc_payload_done(const smipc_payload_t *payload, smipc_status_t status)
{
    if (payload->done != NULL) {
        payload->done(payload->user_data, status);
    }
}

typedef struct smipc_lane_callbacks {
    /* For a message from a process that the lane has not been connected to. */
    smipc_endpoint_t *(*endpoint_of)(smipc_name_t name);
    /* Only from within the lane's progress or disconnect. */
    void (*arrived)(const smipc_arrival_t *arrival);
    /* The process has died. Returns only if the job can do without it. */
    void (*lost)(smipc_endpoint_t *endpoint, const char *error);
} smipc_lane_callbacks_t;

/* All run under the engine's lock, and only `disconnect` may wait for another process. */
typedef struct smipc_lane {
    const char *name;
    smipc_path_t path; /* under which its messages count, or SMIPC_PATH_OF_PROTOCOL */

    /* Capabilities */
    bool is_intra_node; /* protocols may use the segment, single copy and CUDA IPC with its peers */
    bool is_loopback;   /* its one peer is this process */

    /* Sets the endpoint's limits and state. False if the lane does not serve that process; both
     * ends must decide alike. */
    bool (*connect)(smipc_endpoint_t *endpoint);
    /* Sends a header and part of a host buffer, or none, if that can be finished at once. */
    bool (*try_send)(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                     const smipc_buffer_t *buffer, size_t position, size_t length);
    /* Never refuses. The payload's buffer stays until it is done; header and payload do not. A lane
     * that has only `try_send` puts smipc_pending_send here. */
    void (*send)(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                 const smipc_payload_t *payload);

    /* The rest may be NULL. */

    /* In MPI_Init, before any other process can send. */
    void (*start)(const smipc_lane_callbacks_t *callbacks);
    /* Returns the number of events. */
    int (*progress)(void);
    /* Delivers what is still on its way, and closes the connections. */
    void (*disconnect)(void);
    void (*stop)(void);

    /* For a lane with a rendezvous of its own. Can it move this buffer as it is: to the peer, or
     * with `rndv_data` from there? */
    bool (*can_fetch)(smipc_endpoint_t *endpoint, const void *rndv_data,
                      const smipc_buffer_t *buffer);
    /* Into such a buffer. Its memory stays until the payload is done; its description does not. */
    void (*fetch)(smipc_endpoint_t *endpoint, void *rndv_data, const smipc_payload_t *payload);
    /* The sender's payload is then done too. */
    void (*drop)(void *rndv_data);
} smipc_lane_t;

static inline bool smipc_endpoint_try_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                                           const smipc_buffer_t *buffer, size_t position,
                                           size_t length)
{
    SMIPC_ASSERT(header->size <= SMIPC_LARGEST_HEADER);
    return !smipc_list_has_items(&endpoint->pending) &&
           endpoint->lane->try_send(endpoint, header, buffer, position, length);
}

static inline void smipc_endpoint_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                                       const smipc_payload_t *payload)
{
    SMIPC_ASSERT(header->size <= SMIPC_LARGEST_HEADER);
    endpoint->lane->send(endpoint, header, payload);
}

#endif
