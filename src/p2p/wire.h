/* The messages between two ranks, on either lane. docs/architecture.md shows how they interact.
 * Both ends run the same build, so structures travel as they are, and a "transfer" or "cookie" is
 * a pointer that only its owner interprets. */
#ifndef SMIPC_P2P_WIRE_H
#define SMIPC_P2P_WIRE_H

#include "device/gpu.h"

#include <stdatomic.h>

typedef enum smipc_message_type {
    SMIPC_EAGER,    /* envelope, then the data */
    SMIPC_OFFER,    /* offer: opens a rendezvous */
    SMIPC_ANSWER,   /* answer: the offer has been matched */
    SMIPC_INLINE,   /* fragment, then the data */
    SMIPC_STAGED,   /* fragment whose data is in the segment */
    SMIPC_BOUNCED,  /* fragment whose data is in the sender's device bounce buffer */
    SMIPC_LENT,     /* fragment for the receiver to read from the sender's host buffer */
    SMIPC_WRITTEN,  /* fragment that the sender has written to the receiver's host buffer */
    SMIPC_RELEASE,  /* notice with a fragment's cookie: its memory can be reused */
    SMIPC_CREDIT,   /* notice with the bytes of eager data that have been received */
    SMIPC_REVOKE,   /* notice with the id of an allocation that has been freed */
    SMIPC_FENCE,    /* notice: answer when what was revoked is unmapped */
    SMIPC_FENCED,   /* notice: that answer */
    SMIPC_FAREWELL, /* notice: the connection is about to close on purpose */
} smipc_message_type_t;

enum {
    SMIPC_FAILED = 1,  /* the sender could not read the data, or the receiver map the fragment */
    SMIPC_CHARGED = 2, /* counts against the sender's eager credit */
    SMIPC_PASSING = 4, /* the failure to map need not recur */
};

typedef struct smipc_header {
    uint8_t type;
    uint8_t flags;
    uint16_t size; /* of the whole structure, less an unused end; data may follow */
} smipc_header_t;

typedef struct smipc_envelope {
    smipc_header_t header;
    uint32_t context; /* the communicator */
    int32_t source;
    int32_t tag;
} smipc_envelope_t;

/* One end's part in a rendezvous. */
typedef struct smipc_terms {
    uint64_t transfer;
    uint64_t length;       /* offered, or accepted */
    uint64_t host_address; /* 0 unless the other end may copy there directly */
    bool on_device;
    bool has_region;
    bool will_park; /* opening the handle would cost more than waiting for that */
    smipc_region_t region;
} smipc_rndv_descriptor_t;

static inline size_t smipc_terms_size(const smipc_rndv_descriptor_t *terms)
{
    return offsetof(smipc_rndv_descriptor_t, region) +
           (terms->has_region ? smipc_region_size(&terms->region) : 0);
}

typedef struct smipc_offer {
    smipc_envelope_t envelope;
    uint64_t slot; /* the segment offset of a smipc_slot_t; 0 on the UCX lane */
    smipc_rndv_descriptor_t terms;
} smipc_offer_t;

typedef struct smipc_answer {
    smipc_header_t header;
    uint64_t offered_transfer;
    smipc_rndv_descriptor_t terms;
} smipc_answer_t;

typedef struct smipc_fragment {
    smipc_header_t header;
    uint64_t transfer; /* the receiver's */
    uint64_t position;
    uint64_t length;
    uint64_t cookie;       /* staged, bounced and lent only */
    uint64_t offset;       /* staged: in the segment; lent: in the sender's address space */
    smipc_region_t region; /* bounced only */
} smipc_fragment_t;

typedef struct smipc_notice {
    smipc_header_t header;
    uint64_t value;
} smipc_notice_t;

typedef union smipc_any_header {
    smipc_header_t header;
    smipc_envelope_t envelope;
    smipc_offer_t offer;
    smipc_answer_t answer;
    smipc_fragment_t fragment;
    smipc_notice_t notice;
} smipc_any_header_t;

typedef enum smipc_slot_state {
    SMIPC_SLOT_OPEN,      /* either end may take the next step, by compare-and-swap */
    SMIPC_SLOT_CLAIMED,   /* one end makes the GPU copy, and will say when it is done */
    SMIPC_SLOT_LAUNCHED,  /* the same, but the GPU says so too: see flag and sequence */
    SMIPC_SLOT_PARKED,    /* the sender has left the data in the segment */
    SMIPC_SLOT_STREAMING, /* the sender sends fragments */
    SMIPC_SLOT_DONE,
    SMIPC_SLOT_FAILED,
} smipc_slot_state_t;

enum {
    SMIPC_SENDER = 1,
    SMIPC_RECEIVER = 2,
    SMIPC_BOTH_ENDS = 3
};

/* Where the ends of a rendezvous within a node settle who copies. It belongs to the sender. */
typedef struct smipc_slot {
    _Atomic uint32_t state;
    _Atomic uint32_t unable;   /* the ends that cannot reach the other's buffer */
    _Atomic uint32_t released; /* the receiver will not look again */
    uint64_t accepted;
    uint64_t flag;
    uint64_t sequence;
    uint64_t parked_at;
    _Atomic uint64_t claimed_bytes; /* of a host copy, which both ends share piece by piece */
    _Atomic uint64_t copied_bytes;
} smipc_slot_t;

#endif
