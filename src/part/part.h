/* Makes, matches, advances and frees partitioned requests. */
#ifndef SMIPC_PART_PART_H
#define SMIPC_PART_PART_H

#include "part/request.h"

void smipc_parts_start(void);
/* The first comes before the GPU layer stops, and the second after p2p has. */
void smipc_parts_leave_gpu(void);
void smipc_parts_stop(void);

/* Sends and receives match by communicator, peer and tag, in the order in which they are made. */
smipc_part_t *smipc_part_create(const smipc_part_plan_t *plan);
/* By the plan's owner. NULL if there is none, or it has been closed. */
smipc_part_t *smipc_part_find(const void *owner);
/* No kernel may be using it. It needs its communicator and datatype until the next returns true,
 * and must not be named after that. */
void smipc_part_close(smipc_part_t *part);
bool smipc_part_release(smipc_part_t *part);

int smipc_parts_serve(void);

static inline int smipc_parts_progress(void)
{
    return smipc_list_has_items(&smipc_busy_parts) ? smipc_parts_serve() : 0;
}

#endif
