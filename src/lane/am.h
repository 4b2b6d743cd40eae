/* Active messages: a typed header, perhaps with data, that a handler takes at the other end. Both
 * ends run one build, so headers travel as they are. */
#ifndef SMIPC_LANE_AM_H
#define SMIPC_LANE_AM_H

#include "util/assert.h"

enum {
    SMIPC_SHORT_HEADER = 16, /* lanes are fastest for headers of this size */
    SMIPC_LARGEST_HEADER = 384
};

/* A flag of any message. The higher bits are the upper layers'. */
enum {
    SMIPC_FAILED = 1 /* its data could not be read; or what it answers could not be done */
};

typedef struct smipc_header {
    uint8_t type; /* from smipc_am_register */
    uint8_t flags;
    uint16_t size; /* of the whole structure that starts with this, less an unused end */
} smipc_header_t;

/* Valid only during the call that it is passed to, except for `rndv_data`. */
typedef struct smipc_arrival {
    struct smipc_endpoint *endpoint;
    const smipc_header_t *header;
    const void *data;
    size_t length;
    /* Instead of `data`: it is still at the sender, for the lane to fetch or drop. */
    void *rndv_data;
} smipc_arrival_t;

typedef void (*smipc_am_handler_t)(const smipc_arrival_t *arrival);

/* Returns a new message type. All processes must register the same handlers in the same order, so
 * this is called at start, whatever the parameters say. */
uint8_t smipc_am_register(smipc_am_handler_t handler);
void smipc_am_dispatch(const smipc_arrival_t *arrival);
void smipc_am_unregister_all(void);

/* Without a call, for a short header. */
static inline void smipc_header_copy(void *to, const void *header, size_t size)
{
    if (size == SMIPC_SHORT_HEADER) {
        __builtin_memcpy(to, header, SMIPC_SHORT_HEADER);
    } else {
        __builtin_memcpy(to, header, size);
    }
}

/* Makes a copy that outlasts the handler's call, with header and data in `storage` of this size. */
void smipc_arrival_save(const smipc_arrival_t *arrival, smipc_arrival_t *copy, void *storage);

static inline size_t smipc_arrival_size(const smipc_arrival_t *arrival)
{
    return arrival->header->size + (arrival->data == NULL ? 0 : arrival->length);
}

#endif
