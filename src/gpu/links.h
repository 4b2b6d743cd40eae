/* What a context knows of the links between its GPU and the node's others. Needs the engine's
 * lock. */
#ifndef SMIPC_GPU_LINKS_H
#define SMIPC_GPU_LINKS_H

#include "gpu/memory.h"
#include "layout/shape.h"

enum {
    SMIPC_MISSING_LINKS = 15
};

/* It covers the GPUs that the context has tried to reach so far. */
typedef struct smipc_link_summary {
    bool has_pcie; /* some GPU is reached over PCIe, and not over NVLink */
    uint32_t missing_count;
    uint64_t missing[SMIPC_MISSING_LINKS]; /* the first GPUs that proved to be out of reach */
} smipc_link_summary_t;

const smipc_link_summary_t *smipc_gpu_links(const smipc_gpu_context_t *context);

/* Is a message between the context's GPU and `gpu` sooner written by its sender than read by its
 * receiver? Both ends get the same answer. */
bool smipc_link_prefers_push(smipc_gpu_context_t *context, uint64_t gpu, const smipc_shape_t *from,
                             const smipc_shape_t *to, size_t length);

#endif
