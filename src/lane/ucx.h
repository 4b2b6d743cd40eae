/* The UCX lane: connections, the order of messages, and the death of peers. */
#ifndef SMIPC_LANE_UCX_H
#define SMIPC_LANE_UCX_H

#include "p2p/peer.h"
#include "lane/ucp_module.h"

/* Memory that UCX sends from or fetches into, and what happens once it is done with it. */
typedef struct smipc_ucx_data {
    uintptr_t address;
    size_t length;
    const smipc_gpu_memory_t *device;                 /* NULL for host memory */
    smipc_request_t *request;                         /* held meanwhile, unless NULL */
    smipc_chunk_t *chunk;                             /* given back, unless NULL */
    void (*done)(void *owner, smipc_status_t status); /* perhaps at once; unless NULL */
    void *owner;
} smipc_ucx_data_t;

/* Can UCX be given this buffer as it is? */
bool smipc_ucx_can_reach(const smipc_buffer_t *buffer);

/* Sends an eager message from host memory if that can be finished at once. */
bool smipc_ucx_try_send(smipc_peer_t *peer, const smipc_envelope_t *envelope,
                        const smipc_buffer_t *buffer);
void smipc_ucx_send(smipc_peer_t *peer, const smipc_header_t *header, const smipc_ucx_data_t *data,
                    smipc_ucx_protocol_t protocol);
void smipc_ucx_fetch(smipc_peer_t *peer, void *attachment, const smipc_ucx_data_t *data);
void smipc_ucx_drop(void *attachment);

/* These do nothing unless the lane has been started. */
int smipc_ucx_progress(void);
void smipc_ucx_disconnect(void);
void smipc_ucx_stop(void);

#endif
