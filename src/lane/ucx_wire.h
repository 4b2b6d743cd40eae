/* The header of a UCP active message. UCP promises no order, so every message is numbered.
 *
 * Most short headers differ from the one before only in their last word, such as a tag. They travel
 * abridged. That keeps 16 bytes of data within one cache line of UCX's shared-memory queue, as
 * under pml/ucx, and InfiniBand's packets small. The size tells the two forms apart. */
#ifndef SMIPC_LANE_UCX_WIRE_H
#define SMIPC_LANE_UCX_WIRE_H

#include "lane/am.h"
#include "util/runtime.h"

/* Up to so much data may follow an abridged header in UCP's data, with no header of UCP's. That
 * spares UCX one of its three copies. */
enum {
    SMIPC_UCX_JOINED_MAX = 16
};

/* A header of SMIPC_SHORT_HEADER bytes. */
typedef union smipc_ucx_short {
    smipc_header_t header;
    struct {
        uint32_t prefix[3];
        uint32_t last_word;
    };
    uint64_t alignment;
} smipc_ucx_short_t;

typedef struct __attribute__((packed)) smipc_ucx_prefix {
    smipc_name_t sender;
    uint32_t sequence;
} smipc_ucx_prefix_t;

/* Only within a job. The prefix is that of the latest short header in the sequence. */
typedef struct smipc_ucx_abridged {
    uint32_t sender_rank;
    uint32_t sequence;
    uint32_t last_word;
} smipc_ucx_abridged_t;

typedef union smipc_ucx_wire {
    struct {
        smipc_ucx_prefix_t prefix;
        char header[SMIPC_LARGEST_HEADER];
    };
    smipc_ucx_abridged_t abridged;
} smipc_ucx_wire_t;

static inline uint32_t smipc_ucx_sequence_of(const void *wire, size_t size)
{
    uint32_t sequence = 0;

    __builtin_memcpy(&sequence,
                     (const char *)wire + (size == sizeof(smipc_ucx_abridged_t)
                                               ? offsetof(smipc_ucx_abridged_t, sequence)
                                               : offsetof(smipc_ucx_prefix_t, sequence)),
                     sizeof(sequence));
    return sequence;
}

/* The ids of UCT's active messages on a direct connection, which keeps their order. */
enum {
    /* The next in the sequence after the last on this connection, with an abridged header. `word`
     * is that header's last, and the data follows. */
    SMIPC_UCX_FOLLOWING,
    /* `word` is the size of a header in either form above. That follows, and then the data. */
    SMIPC_UCX_NUMBERED,
    SMIPC_UCX_TEST
};

/* How each of those starts. */
typedef union smipc_ucx_direct_header {
    struct {
        uint32_t sender_rank;
        uint32_t word;
    };
    uint64_t bits;
} smipc_ucx_direct_header_t;

_Static_assert(sizeof(smipc_ucx_short_t) == SMIPC_SHORT_HEADER, "it is copied whole");
_Static_assert(sizeof(smipc_ucx_abridged_t) <= sizeof(smipc_ucx_prefix_t),
               "a whole header is longer");

#endif
