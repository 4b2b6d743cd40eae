/* Starts, drives and stops point-to-point messaging. All of this layer needs the engine's lock. */
#ifndef SMIPC_P2P_P2P_H
#define SMIPC_P2P_P2P_H

#include "lane/lane.h"

extern const smipc_lane_callbacks_t smipc_p2p_lane_callbacks;

void smipc_p2p_start(void);
/* Takes the steps that follow from what the lanes have brought. Returns the number of events. */
int smipc_p2p_progress(void);
/* Discards every message that nobody has received. */
void smipc_p2p_drain(void);
/* After the lanes have stopped. */
void smipc_p2p_stop(void);

#endif
