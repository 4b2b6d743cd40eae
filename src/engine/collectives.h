/* Collectives on the GPU, as the coll component calls them. Safe from any thread. */
#ifndef SMIPC_ENGINE_COLLECTIVES_H
#define SMIPC_ENGINE_COLLECTIVES_H

#include "coll/notices.h"
#include "coll/team.h"
#include "engine/lock.h"
#include "gpu/buffer.h"
#include "gpu/gpu.h"

/* For each collective of a series, every rank abstains or calls one of these. The first returns
 * when it has ended. After the second it goes on in progress, or else in the progress thread. */
void smipc_team_run(smipc_team_t *team, smipc_collective_t *collective);
void smipc_team_begin(smipc_team_t *team, smipc_collective_t *collective);
/* Only within a node, and in the blocking series. */
void smipc_team_barrier(smipc_team_t *team);

/* inout = in op inout, for device buffers. False, with nothing done, if they do not suit
 * the GPU. */
bool smipc_reduce_local(const smipc_arithmetic_t *arithmetic, smipc_buffer_t *in,
                        smipc_buffer_t *inout, smipc_status_t *status);

/* As smipc_notices_take and smipc_notices_waive, but with no lock unless a notice has come. */
bool smipc_has_peer_failed(smipc_notices_t *notices, const smipc_call_id_t *call);
void smipc_waive_failure(smipc_notices_t *notices, const smipc_call_id_t *call);

/* As smipc_pinned_get. The first failure gets a warning. */
smipc_pinned_t *smipc_borrow_pinned(const void *gpu_address, size_t size);

/* `reason` is a counter. The first large one gets a warning. */
void smipc_count_staged(unsigned long long *reason, size_t size);

#endif
