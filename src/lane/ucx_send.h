/* The UCX lane's sends and fetches, from their start until UCX is done with their memory. */
#ifndef SMIPC_LANE_UCX_SEND_H
#define SMIPC_LANE_UCX_SEND_H

#include "lane/ucx_connection.h"

/* As the lane's functions of these names. */
void smipc_ucx_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                    const smipc_payload_t *payload);
void smipc_ucx_fetch(smipc_endpoint_t *endpoint, void *rndv_data, const smipc_payload_t *payload);

/* An eager send whose data UCX is to read from the device itself. */
void smipc_ucx_send_from_device(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                                const smipc_payload_t *payload);

/* The module's `done`, for an operation. */
void smipc_ucx_operation_done(void *argument, const char *error);

/* Gives UCX the messages that have waited for the connection, or for their data. */
void smipc_ucx_send_waiting(smipc_ucx_connection_t *connection);
/* Drives UCX. Returns the number of events. */
int smipc_ucx_operations_progress(void);
/* At the end: gives UCP every message that has waited, once the GPU has delivered their data. */
void smipc_ucx_send_all(void);
/* After UCX has stopped. */
void smipc_ucx_operations_stop(void);

#endif
