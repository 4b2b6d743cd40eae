/* Collectives on the GPU, as the coll component calls them. Safe from any thread. */
#ifndef SMIPC_ENGINE_COLLECTIVES_H
#define SMIPC_ENGINE_COLLECTIVES_H

#include "coll/notices.h"
#include "coll/team.h"
#include "gpu/buffer.h"

/* coll/team.h describes these three. */
smipc_extent_t smipc_extent_of(smipc_comm_t *comm);
smipc_team_t *smipc_team_join(smipc_comm_t *comm, int rank, smipc_extent_t extent, uint32_t series);
void smipc_team_leave(smipc_team_t *team);

/* For each collective of a series, every rank calls one of these. The first returns when it has
 * ended. After the second it goes on in progress, or else in the progress thread. */
void smipc_team_run(smipc_team_t *team, smipc_collective_t *collective);
void smipc_team_begin(smipc_team_t *team, smipc_collective_t *collective);
/* Only within a node: abstains, in a series that is not the blocking one. */
void smipc_team_skip(smipc_team_t *team);
/* Only within a node, and in the blocking series. */
void smipc_team_barrier(smipc_team_t *team);

/* inout = in op inout, for device buffers. False, with nothing done, if they do not suit the GPU.
 */
bool smipc_reduce_local(const smipc_arithmetic_t *arithmetic, smipc_buffer_t *in,
                        smipc_buffer_t *inout, smipc_status_t *status);

/* coll/notices.h describes these five, as open, close, send, take and waive. */
void smipc_watch_failures(smipc_notices_t *notices, smipc_comm_t *comm, int rank);
void smipc_unwatch_failures(smipc_notices_t *notices);
void smipc_announce_failure(smipc_notices_t *notices, const smipc_call_id_t *call);
bool smipc_has_peer_failed(smipc_notices_t *notices, const smipc_call_id_t *call);
void smipc_waive_failure(smipc_notices_t *notices, const smipc_call_id_t *call);

/* As smipc_pinned_get and smipc_pinned_put. The first failure gets a warning. */
smipc_pinned_t *smipc_borrow_pinned(const void *gpu_address, size_t size);
void smipc_return_pinned(smipc_pinned_t *block);

bool smipc_has_used_gpu(void);
/* `reason` is a counter. The first large one gets a warning. */
void smipc_count_staged(unsigned long long *reason, size_t size);

#endif
