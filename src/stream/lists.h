/* The steps of waits that are too long for a launch's arguments. Each list lies in the segment
 * until its kernel has read it, or its graph is gone. */
#ifndef SMIPC_STREAM_LISTS_H
#define SMIPC_STREAM_LISTS_H

#include "gpu/stream.h"
#include "stream/kernels/exchange_args.h"
#include "util/containers.h"

typedef struct smipc_lists {
    ucs_list_link_t enqueued; /* in the stream's order */
    ucs_list_link_t captured;
    uint64_t graphs_gone;
} smipc_lists_t;

void smipc_lists_init(smipc_lists_t *lists);
/* Copies the steps that the launch's head counts, and tells it where they are. This takes over
 * `graph`, which may be NULL. False after an error has been reported. */
bool smipc_lists_add(smipc_lists_t *lists, smipc_gpu_context_t *context, smipc_graph_t *graph,
                     const smipc_step_t *steps, smipc_exchange_head_t *head);
/* Gives back those that no kernel will read again. */
void smipc_lists_reap(smipc_lists_t *lists);
/* Nothing of the stream's may be running. */
void smipc_lists_clear(smipc_lists_t *lists);

#endif
