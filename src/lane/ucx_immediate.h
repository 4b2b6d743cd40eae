/* The UCX lane's sends that are over when they return. */
#ifndef SMIPC_LANE_UCX_IMMEDIATE_H
#define SMIPC_LANE_UCX_IMMEDIATE_H

#include "lane/lane.h"

/* As the lane's function of this name. */
bool smipc_ucx_try_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                        const smipc_buffer_t *buffer, size_t position, size_t length);

#endif
