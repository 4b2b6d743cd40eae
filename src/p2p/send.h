/* Chooses between sending a message eagerly and by rendezvous. */
#ifndef SMIPC_P2P_SEND_H
#define SMIPC_P2P_SEND_H

#include "p2p/receive.h"
#include "p2p/rendezvous.h"

typedef struct smipc_destination {
    smipc_comm_t *comm;
    int rank;
    int32_t source;
    int32_t tag;
} smipc_destination_t;

static inline smipc_envelope_t smipc_envelope_for(const smipc_destination_t *destination,
                                                  uint8_t type, uint8_t flags)
{
    return (smipc_envelope_t){{type, flags, sizeof(smipc_envelope_t)},
                              destination->comm->context,
                              destination->source,
                              destination->tag};
}

bool smipc_p2p_try_send(const smipc_destination_t *destination, const smipc_buffer_t *buffer);

/* For the inline function below: a message within the eager limit, or the news of a failure. */
void smipc_p2p_send_eagerly(smipc_request_t *request, smipc_peer_t *peer,
                            const smipc_destination_t *destination);

/* False if it has surely submitted no copy to the GPU. Any other is for the caller to launch. */
static inline bool smipc_p2p_send(smipc_request_t *request, const smipc_destination_t *destination,
                                  bool is_synchronous)
{
    smipc_peer_t *peer = smipc_comm_addressee(destination->comm, destination->rank);
    const size_t eager_limit =
        request->buffer.on_device ? peer->endpoint.device_eager_limit : peer->endpoint.eager_limit;

    if (request->status != SMIPC_OK || (!is_synchronous && request->buffer.length <= eager_limit)) {
        smipc_p2p_send_eagerly(request, peer, destination);
        return true;
    }
    return smipc_rendezvous_send(request, peer, smipc_envelope_for(destination, smipc_rts_type, 0),
                                 is_synchronous);
}

/* A standard send of the engine's own. The caller has set a bound buffer and `done`, which may run
 * within this call. Copies on the GPU start with the next progress. */
void smipc_p2p_send_internal(smipc_request_t *request, const smipc_destination_t *destination);

#endif
