/* Starts and stops the engine. */
#ifndef SMIPC_ENGINE_ENGINE_H
#define SMIPC_ENGINE_ENGINE_H

#include "coll/choice.h"
#include "engine/lock.h"
#include "lane/ucx.h"
#include "shm/fd_passing.h"
#include "util/build.h"
#include "util/tuning.h"

#include <sched.h>

/* What a rank tells the others on its node. */
typedef struct smipc_peer_info {
    smipc_build_t build; /* first in every release */
    smipc_name_t name;
    uint64_t eager_limit;
    uint64_t lanes;
    smipc_tuning_t tuning;
    smipc_overrides_t overrides;
    smipc_fd_address_t fd_address;
    cpu_set_t cpus;
} smipc_peer_info_t;

/* smipc_settings and smipc_tuning must be final. */
void smipc_start(const smipc_runtime_t *runtime, const smipc_mpi_callbacks_t *callbacks,
                 smipc_peer_info_t *info);
/* Collective over the node's ranks, which pass their infos in the same order. Returns how many of
 * them are out of shared memory's reach. */
int smipc_join_node(const smipc_peer_info_t *infos, int count);
void smipc_start_ucx(const smipc_ucx_job_t *job);
/* For a rank that will receive no more. Tells the senders of the messages that have come so far,
 * and returns whether it still waits to hear the same from a rank of its job. */
bool smipc_decline_unreceived(void);
/* Delivers what is still on its way to other nodes, and closes the connections. */
void smipc_disconnect(void);
void smipc_stop(void);

#endif
