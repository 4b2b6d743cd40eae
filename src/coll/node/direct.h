/* Collectives on the device buffers of some ranks of one node.
 *
 * The ranks publish their buffers through a channel. No rank knows beforehand what memory the
 * others pass: if one abstains, the collective is declined on all. Otherwise it goes on by mapping,
 * or through pinned memory if a worker cannot map what it needs. Only the CPU ever waits for
 * another rank, so nothing on the GPU holds up the program while a peer is late. */
#ifndef SMIPC_COLL_NODE_DIRECT_H
#define SMIPC_COLL_NODE_DIRECT_H

#include "coll/collective.h"

typedef struct smipc_direct smipc_direct_t;

/* `name` as for smipc_channel_join. With `overlaps`, the ranks may leave MPI during a collective.
 * Unless `roll` is NULL, a rank that would only ever abstain may abstain once there instead. */
smipc_direct_t *smipc_direct_create(uint64_t name, int rank, int size, bool overlaps,
                                    smipc_direct_t *roll);
/* Its collectives must have ended. */
void smipc_direct_destroy(smipc_direct_t *direct);

/* The buffers must be bound, and of one context. */
void smipc_direct_start(smipc_direct_t *direct, smipc_collective_t *collective);
/* For all that are under way. Returns the number of events. */
int smipc_direct_progress(smipc_direct_t *direct);
bool smipc_direct_is_idle(const smipc_direct_t *direct);

/* These need no lock while it is idle. */
void smipc_direct_abstain(smipc_direct_t *direct);
/* Have all ranks got to the last collective that this one has? */
bool smipc_direct_have_all_come(const smipc_direct_t *direct);

#endif
