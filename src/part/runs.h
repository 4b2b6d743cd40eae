/* The pieces that the hosts carry. Adjacent ones form a run, which is one ordinary message. */
#ifndef SMIPC_PART_RUNS_H
#define SMIPC_PART_RUNS_H

#include "part/request.h"

/* Adds pieces of the host's round to those that wait to be sent. */
void smipc_runs_add(smipc_part_t *part, smipc_part_range_t pieces);
void smipc_runs_arrive(smipc_part_t *part, const smipc_part_header_t *message);

/* Sends or receives what can be, also for kernels. Returns the number of events. */
int smipc_runs_advance(smipc_part_t *part);

/* Is a message using the request's buffers? */
static inline bool smipc_runs_are_running(const smipc_part_t *part)
{
    return smipc_list_has_items(&part->running_runs) || smipc_list_has_items(&part->ended_runs);
}

/* Those that are running must be beyond the reach of p2p by then. */
void smipc_runs_drop(smipc_part_t *part);

#endif
