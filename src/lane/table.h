/* All the lanes as one. */
#ifndef SMIPC_LANE_TABLE_H
#define SMIPC_LANE_TABLE_H

#include "lane/lane.h"

void smipc_lanes_start(const smipc_lane_callbacks_t *callbacks);
/* Sets up an endpoint on the first lane that serves the process. */
void smipc_lanes_connect(smipc_endpoint_t *endpoint, smipc_name_t name, int local_rank);
/* Returns the number of events. */
int smipc_lanes_progress(void);
void smipc_lanes_disconnect(void);
void smipc_lanes_stop(void);

#endif
