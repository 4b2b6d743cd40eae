/* Proxy operations, which the progress thread does for a stream when its kernel rings a doorbell:
 * messages that no port carries, host buffers, and statuses. All of it is in host memory, so it
 * needs nothing of the GPU, on which the waiting stream may be in the way. */
#ifndef SMIPC_STREAM_PROXY_H
#define SMIPC_STREAM_PROXY_H

#include "stream/ports.h"

/* Where the result of a receive is wanted. `write` may run in the progress thread. */
typedef struct smipc_stream_report {
    void (*write)(void *target, int source, int tag, size_t length, smipc_status_t status);
    void *target;
} smipc_stream_report_t;

/* The parts that are asked for are done in the order of their fields. */
typedef struct smipc_proxy_plan {
    smipc_stream_comm_t *comm;
    bool packs; /* from `buffer` to `staging` */
    /* The message is `staging` if there is one, and otherwise `buffer`. */
    bool sends;
    bool receives;
    bool unpacks; /* from `staging` to `buffer` */
    smipc_stream_report_t report;

    smipc_buffer_t buffer;
    size_t position;
    size_t length;
    uint64_t staging;
    int rank;
    int tag;
    bool is_captured; /* it may run any number of times, and stays until its graph goes */
} smipc_proxy_plan_t;

/* Returns the number by which a kernel names the operation. */
uint64_t smipc_proxy_create(const smipc_proxy_plan_t *plan);
typedef bool smipc_receive_test_t(const smipc_stream_comm_t *comm, int source, int tag);
/* Does one pass the test, of the receives that wait for an enqueued send? */
bool smipc_proxy_find_receive(const smipc_stream_comm_t *comm, smipc_receive_test_t *test);
/* Once nothing of the communicator's is running on the GPU. False if a message is still under way,
 * as after a failure, so that all that it uses must stay. */
bool smipc_proxy_drop(smipc_stream_comm_t *comm);

extern ucs_list_link_t smipc_calling_streams;
int smipc_proxy_serve(void);

/* Returns the number of events. */
static inline int smipc_proxy_progress(void)
{
    return smipc_list_has_items(&smipc_calling_streams) ? smipc_proxy_serve() : 0;
}

#endif
