/* The UCX lane is opened only once a peer needs it. */
#ifndef SMIPC_LANE_UCX_H
#define SMIPC_LANE_UCX_H

#include "lane/lane.h"

typedef struct smipc_ucx_job {
    size_t size;
    size_t ranks_on_node;
    bool is_whole; /* all its ranks use the lane, and outlive each other's disconnection */
    bool is_told_of_unmapping; /* smipc_ucx_note_unmapped hears of all memory that is given back */
} smipc_ucx_job_t;

/* The lane needs no lock until smipc_ucx_enable, and never for a note of unmapping. */

/* Loads UCX and creates the worker. */
void smipc_ucx_open(const smipc_ucx_job_t *job);
/* This process's address, for the caller to free. Processes of this node then use UCX's shared
 * memory only if `serves_own_node`, which makes it longer. */
void *smipc_ucx_address(bool serves_own_node, size_t *size);
/* At any time, even from within malloc. */
void smipc_ucx_note_unmapped(void *base, size_t size);

/* Puts the opened lane to use. */
void smipc_ucx_enable(const smipc_ucx_job_t *job);

/* Whether a send to a process of this job has yet to end. */
bool smipc_ucx_is_sending_to_job(void);

/* With threads, the lane looks up no address under the lock. Whoever drops the lock takes each
 * endpoint that needs one, until NULL, and brings its address, which the lane frees. */
extern ucs_list_link_t smipc_ucx_sought;
smipc_endpoint_t *smipc_ucx_take_sought(void);
void smipc_ucx_connect(smipc_endpoint_t *endpoint, void *address);

#endif
