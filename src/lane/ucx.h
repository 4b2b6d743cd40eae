/* The UCX lane is opened only once a peer needs it. */
#ifndef SMIPC_LANE_UCX_H
#define SMIPC_LANE_UCX_H

#include "util/base.h"

/* Loads UCX and creates the worker. Needs no lock. Returns this process's address, for the caller
 * to free. */
void *smipc_ucx_open(size_t *address_size);
/* Puts the opened lane to use. `whole_job`: all ranks of this job do, and outlive each other's
 * disconnection. */
void smipc_ucx_enable(bool whole_job);

#endif
