/* Preloaded to make UCP deliver eager messages out of order, as it may over several rails. */
#include "config.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

/* The lane has loaded UCP by then, but not for all to see. */
#define UCX(function)                                                                              \
    ((__typeof__(&(function)))dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), #function))

enum {
    ONE_HELD_IN = 3,
    CALLS_HELD = 4
};

typedef struct held {
    struct held *older;
    size_t header_length;
    size_t length;
    char bytes[];
} held_t;

static ucp_am_handler_param_t handler;
static held_t *newest;
static unsigned long overtaken;

static ucs_status_t on_message(void *argument, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    static unsigned messages;

    overtaken += newest != NULL ? 1 : 0;
    if ((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0 || messages++ % ONE_HELD_IN != 0) {
        return handler.cb(argument, header, header_length, data, length, param);
    }

    held_t *held = malloc(sizeof(*held) + header_length + length);

    if (held == NULL) {
        abort();
    }
    *held = (held_t){newest, header_length, length};
    memcpy(held->bytes, header, header_length);
    memcpy(held->bytes + header_length, data, length);
    newest = held;
    return UCS_OK;
}

ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t *param)
{
    ucp_am_handler_param_t ours = handler = *param;

    ours.cb = on_message;
    return UCX(ucp_worker_set_am_recv_handler)(worker, &ours);
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    static unsigned calls;
    unsigned events = UCX(ucp_worker_progress)(worker);

    for (calls++; newest != NULL && calls % CALLS_HELD == 0; events++) {
        held_t *held = newest;

        newest = held->older;
        handler.cb(NULL, held->bytes, held->header_length, held->bytes + held->header_length,
                   held->length, &(ucp_am_recv_param_t){0});
        free(held);
    }
    return events;
}

void ucp_worker_destroy(ucp_worker_h worker)
{
    fprintf(stderr, "messages that overtook another: %lu\n", overtaken);
    UCX(ucp_worker_destroy)(worker);
}
