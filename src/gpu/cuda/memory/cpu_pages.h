/* Pages of device memory that GDRCopy has mapped for the CPU, through UCX's transport gdr_copy.
 * UCX is loaded only where GDRCopy's driver is, and only once a page has proven to be in use. */
#ifndef SMIPC_GPU_CUDA_MEMORY_CPU_PAGES_H
#define SMIPC_GPU_CUDA_MEMORY_CPU_PAGES_H

#include "gpu/memory.h"

/* Set once it is known that no page will be mapped. */
extern bool smipc_cpu_pages_are_ruled_out;

/* Can the CPU reach these bytes of one allocation? Each call counts as a use of their pages, and a
 * page is mapped when it has had enough. It may unmap others, but only if the answer is no. */
bool smipc_cpu_pages_reach(smipc_gpu_context_t *context, const smipc_gpu_memory_t *memory,
                           uint64_t address, size_t length);

/* For bytes that it can reach. A write may still be on its way until the next read from that GPU.
 * False after an error has been reported. */
bool smipc_cpu_pages_copy(const smipc_gpu_memory_t *memory, uint64_t address, void *host,
                          size_t length, bool is_write);

/* Unmaps the pages of freed allocations, which GDRCopy may keep from being given back. */
void smipc_cpu_pages_sweep(void);
void smipc_cpu_pages_stop(void);

#endif
