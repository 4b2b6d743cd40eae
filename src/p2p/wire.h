/* The headers of point-to-point messages. docs/wire-format.md lists them all. A "transfer" or
 * "cookie" is a pointer that only its owner interprets. */
#ifndef SMIPC_P2P_WIRE_H
#define SMIPC_P2P_WIRE_H

#include "gpu/ipc.h"
#include "lane/am.h"

/* Header flags, beside SMIPC_FAILED. */
enum {
    SMIPC_CHARGED = 2,    /* counts against the sender's eager credit */
    SMIPC_TRANSIENT = 4,  /* the failure need not recur */
    SMIPC_BUFFERABLE = 8, /* the RTS of a send that, given credit, would not wait for its receive */
};

typedef struct smipc_envelope {
    smipc_header_t header;
    uint32_t context; /* the communicator: its index, or the sender's alias for it */
    int32_t source;
    int32_t tag;
} smipc_envelope_t;

/* The id of a communicator that has another index on each rank. */
typedef struct smipc_long_id {
    uint64_t high;
    uint64_t low;
} smipc_long_id_t;

/* Says what a context stands for in the sender's later envelopes. */
typedef struct smipc_alias_header {
    smipc_header_t header;
    uint32_t alias;
    smipc_long_id_t id;
} smipc_alias_header_t;

/* The flags of a rendezvous descriptor. */
enum {
    SMIPC_ON_DEVICE = 1,
    SMIPC_GRANTS_ACCESS = 2, /* the other end may reach the buffer by some direct protocol */
    SMIPC_HAS_REGION = 4,
    SMIPC_EAGER_FOLLOWS = 8, /* opening the handle would cost more than waiting for that data */
    SMIPC_MAPPED_WHOLE = 16, /* the region is contiguous, and a mapping has all its allocation */
};

/* What one end of a rendezvous tells the other of its buffer. */
typedef struct smipc_rndv_descriptor {
    uint64_t transfer;
    uint64_t length;       /* offered, or accepted */
    uint64_t host_address; /* 0 unless the buffer is contiguous host memory, within a node */
    uint32_t flags;
    smipc_region_t region;
} smipc_rndv_descriptor_t;

static inline size_t smipc_rndv_descriptor_size(const smipc_rndv_descriptor_t *descriptor)
{
    return offsetof(smipc_rndv_descriptor_t, region) + ((descriptor->flags & SMIPC_HAS_REGION) != 0
                                                            ? smipc_region_size(&descriptor->region)
                                                            : 0);
}

/* Ready to send: opens a rendezvous. */
typedef struct smipc_rts {
    smipc_envelope_t envelope;
    uint64_t slot;      /* the segment offset of a smipc_slot_t; 0 between nodes */
    uint64_t next_slot; /* that of the next RTS */
    smipc_rndv_descriptor_t descriptor;
} smipc_rts_t;

/* Clear to send: the RTS has been matched. */
typedef struct smipc_cts {
    smipc_header_t header;
    uint64_t sender_transfer;
    smipc_rndv_descriptor_t descriptor;
} smipc_cts_t;

enum {
    SMIPC_FIN_TRANSFERS = SMIPC_LARGEST_HEADER / sizeof(uint64_t) - 1
};

/* Stands for the CTS of each of these transfers. The receiver has launched their copies, and will
 * say no more of them. */
typedef struct smipc_fin {
    smipc_header_t header;
    uint32_t count;
    uint64_t sender_transfers[SMIPC_FIN_TRANSFERS];
} smipc_fin_t;

typedef struct smipc_fragment_header {
    smipc_header_t header;
    uint64_t transfer; /* the receiver's */
    uint64_t position;
    uint64_t length;
    /* The rest only if the data does not follow. */
    uint64_t cookie;       /* for the RELEASE */
    uint64_t address;      /* in the segment, or in the sender's host memory */
    smipc_region_t region; /* or else in its bounce buffer */
} smipc_fragment_header_t;

/* Any message of one number. */
typedef struct smipc_control {
    smipc_header_t header;
    uint64_t value;
} smipc_control_t;

_Static_assert(sizeof(smipc_envelope_t) == SMIPC_SHORT_HEADER, "eager messages take the fast path");
_Static_assert(sizeof(smipc_rts_t) <= SMIPC_LARGEST_HEADER &&
                   sizeof(smipc_cts_t) <= SMIPC_LARGEST_HEADER &&
                   sizeof(smipc_fin_t) <= SMIPC_LARGEST_HEADER &&
                   sizeof(smipc_fragment_header_t) <= SMIPC_LARGEST_HEADER,
               "lanes take them");

static inline uint64_t smipc_control_value(const smipc_arrival_t *arrival)
{
    return ((const smipc_control_t *)arrival->header)->value;
}

#endif
