/* One send or receive. It completes when the last of the steps that hold it lets go. */
#ifndef SMIPC_P2P_REQUEST_H
#define SMIPC_P2P_REQUEST_H

#include "gpu/buffer.h"
#include "gpu/copy.h"
#include "p2p/match.h"
#include "util/assert.h"

typedef struct smipc_request {
    smipc_posted_t match; /* a receive's pattern, then its message's source and tag */
    smipc_buffer_t buffer;
    struct smipc_comm *posted_on; /* NULL unless it waits for a message */
    size_t received;
    smipc_status_t status;
    bool is_cancelled;
    bool began_on_device; /* managed memory may change sides */
    size_t holds;
    /* NULL for the program's requests. One of the engine's own is never reported: this is called
     * instead, under the lock, in the midst of the step that ends it. So it only notes that, and
     * the request stays in place until that step has returned. */
    void (*done)(struct smipc_request *request);
} smipc_request_t;

/* Reported to the runtime once the engine's lock is dropped. Linked through match.link. */
extern ucs_list_link_t smipc_completed_requests;

/* The caller has set the buffer and `done`. It holds the request until it has started it. */
static inline void smipc_request_init(smipc_request_t *request)
{
    request->posted_on = NULL;
    request->received = 0;
    request->status = request->buffer.status;
    request->is_cancelled = false;
    request->holds = 1;
    request->began_on_device = request->buffer.on_device;
    if (request->began_on_device) {
        smipc_waiter_expect();
    }
}

static inline void smipc_request_hold(smipc_request_t *request)
{
    SMIPC_ASSERT(request->holds > 0);
    request->holds++;
}

static inline void smipc_request_release(smipc_request_t *request, smipc_status_t status)
{
    SMIPC_ASSERT(request->holds > 0);
    if (status != SMIPC_OK && request->status <= SMIPC_TRUNCATED) {
        request->status = status;
    }
    if (--request->holds == 0) {
        if (request->began_on_device) {
            smipc_waiter_forget();
        }
        if (request->done != NULL) {
            request->done(request);
        } else {
            ucs_list_add_tail(&smipc_completed_requests, &request->match.link);
        }
    }
}

/* The same, as the `done` of a payload. */
void smipc_request_payload_done(void *request, smipc_status_t status);

#endif
