/* Chooses between sending a message eagerly and by rendezvous. */
#ifndef SMIPC_P2P_SEND_H
#define SMIPC_P2P_SEND_H

#include "p2p/comm.h"

typedef struct smipc_destination {
    smipc_comm_t *comm;
    int rank;
    int32_t source;
    int32_t tag;
} smipc_destination_t;

bool smipc_p2p_try_send(const smipc_destination_t *destination, const smipc_buffer_t *buffer);
void smipc_p2p_send(smipc_request_t *request, const smipc_destination_t *destination,
                    bool is_synchronous);
/* A standard send of the engine's own. The caller has set a bound buffer and `done`, which may run
 * within this call. Copies on the GPU start with the next progress. */
void smipc_p2p_send_internal(smipc_request_t *request, const smipc_destination_t *destination);

#endif
