/* Keeps smipc's exports of VMM memory apart from the program's cuMemUnmap. Driver 580 crashes if
 * the two meet, even with the allocation's handle retained for the export. Safe from any thread,
 * without the engine's lock. smipc-info compiles this module too. */
#ifndef SMIPC_GPU_CUDA_DRIVER_UNMAPS_H
#define SMIPC_GPU_CUDA_DRIVER_UNMAPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Bracket a cuMemUnmap. */
void smipc_unmaps_begin(void);
void smipc_unmaps_end(void);

/* In place of those two, for a free that this thread is about to make and whose end goes unheard.
 */
void smipc_unmaps_announce(uint64_t address, size_t size);
/* How many there have been. */
extern _Atomic uint64_t smipc_unmaps_announced;

/* False if a thread may be unmapping the range, which was in use when `announced` frees had been.
 * Otherwise no cuMemUnmap begins until the second call. */
bool smipc_unmaps_hold(uint64_t address, size_t size, uint64_t announced);
void smipc_unmaps_release(void);

void smipc_unmaps_forget_in_child(void);

#pragma GCC visibility pop

#endif
