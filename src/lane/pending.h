/* Messages that wait for room in a lane. */
#ifndef SMIPC_LANE_PENDING_H
#define SMIPC_LANE_PENDING_H

#include "lane/lane.h"

/* A lane's `send`, made of its `try_send`. */
void smipc_pending_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                        const smipc_payload_t *payload);
/* Tries again. Returns how many messages left. */
int smipc_pending_progress(void);
/* Discards the messages, without telling their owners. */
void smipc_pending_stop(void);

#endif
