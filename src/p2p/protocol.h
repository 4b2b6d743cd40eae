/* A protocol moves the data of a rendezvous. protocols/table.c lists them in order
 * of preference. */
#ifndef SMIPC_P2P_PROTOCOL_H
#define SMIPC_P2P_PROTOCOL_H

#include "p2p/peer.h"
#include "p2p/slot.h"
#include "util/counters.h"

#include <sys/types.h>

typedef struct smipc_transfer smipc_transfer_t;

/* Each kind is tried only when no protocol of an earlier one can serve. */
typedef enum smipc_protocol_kind {
    /* One end reaches the other's buffer. Either may step once it has the other's descriptor, and
     * takes the open slot before it copies. */
    SMIPC_PROTOCOL_DIRECT,
    /* The sender puts the whole message where the receiver will find it, and takes the
     * open slot. */
    SMIPC_PROTOCOL_BUFFERED,
    /* Each of the sender's steps issues one fragment and advances the transfer's offset. The
     * protocol is chosen anew for each. */
    SMIPC_PROTOCOL_PIPELINED
} smipc_protocol_kind_t;

/* What a step returns, unless it is the number of bytes that the CPU has copied or staged. */
enum {
    SMIPC_STEP_DECLINED = -1, /* nothing has changed, and the next protocol is to be tried */
    SMIPC_STEP_WAITING = 0,
    SMIPC_STEP_TAKEN = 1
};

typedef void smipc_describe_t(smipc_transfer_t *transfer, smipc_rndv_descriptor_t *descriptor);

/* Spares the receiver its transfer. It is tried within a progress call, for a device receive that
 * an RTS with a slot has matched. True if it has taken the slot and submitted the whole copy. It
 * then holds the request until that has ended. */
typedef bool smipc_take_at_once_t(smipc_request_t *request, smipc_peer_t *peer, smipc_slot_t *slot,
                                  const smipc_rndv_descriptor_t *theirs);

/* All run under the engine's lock, and none waits for another process. None is given an empty
 * message. */
typedef struct smipc_protocol {
    const char *name;
    smipc_protocol_kind_t kind;
    smipc_path_t path; /* under which its messages count */

    bool (*applies)(const smipc_transfer_t *transfer);

    /* The rest may be NULL, but for `step` unless `take_rts` always finishes the transfer. */

    ssize_t (*step)(smipc_transfer_t *transfer);
    /* Undoes what its state holds: the transfer has finished, or goes on with another protocol. */
    void (*abort)(smipc_transfer_t *transfer);
    /* Counts the fragments that it declined and another protocol took. */
    unsigned long long *fallbacks;

    /* Adds to this end's descriptor, for every transfer. At the sender it may adopt the transfer,
     * so as to act before the CTS; what it submits to the GPU is launched within the send. */
    smipc_describe_t *describe;
    /* Sends the RTS of a transfer that it has adopted so. */
    void (*send_rts)(smipc_transfer_t *transfer, const smipc_header_t *rts);
    /* A direct protocol's first step at the receiver, ahead of the CTS. There is no CTS if it
     * finishes a transfer that has no slot. Unless `is_in_progress`, the caller may leave MPI
     * without launching what has been submitted to the GPU. */
    ssize_t (*take_rts)(smipc_transfer_t *transfer, bool is_in_progress);
    /* Comes before any protocol's `applies`. Only the first in the table is ever called. */
    smipc_take_at_once_t *take_at_once;

    /* The place to register message types. */
    void (*start)(void);
    void (*stop)(void);
    /* For timers of device transfers: runs while the GPU is in use. Returns the number
     * of events. */
    int (*gpu_progress)(uint64_t now);
} smipc_protocol_t;

#endif
