/* Describes copies and puts them in their queues. smipc_gpu_progress launches them. */
#ifndef SMIPC_DEVICE_SUBMIT_H
#define SMIPC_DEVICE_SUBMIT_H

#include "device/copy.h"
#include "device/import.h"

/* Between a bound buffer, from `position` on, and packed bytes at an offset in the segment. */
void smipc_gpu_copy_to_host(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                            uint64_t offset);
void smipc_gpu_copy_from_host(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                              uint64_t offset);
/* Between a bound buffer, from `position` on, and a mapping in the same context. */
void smipc_gpu_copy_mapped(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                           const smipc_mapping_t *mapping, bool push);

/* Between two mappings of one context, each from a position on. */
void smipc_gpu_copy_between(smipc_gpu_copy_t *copy, const smipc_mapping_t *from,
                            size_t from_position, const smipc_mapping_t *to, size_t to_position);

/* A chunk of the segment, for the function above. False after an error has been reported. */
bool smipc_gpu_map_pinned(smipc_gpu_context_t *context, uint64_t offset, smipc_mapping_t *mapping);

/* Launches at once. The caller sets the operands and, of the head, all from the arithmetic to the
 * end but end_of_words. `reduction` must stay until the copy is done. `stays_on_gpu` is true if
 * every result goes to this GPU's own memory. */
void smipc_gpu_reduce(smipc_gpu_copy_t *copy, smipc_gpu_context_t *context,
                      smipc_reduction_t *reduction, bool stays_on_gpu);

#endif
