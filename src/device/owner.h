/* Without MPS, one process at a time owns a GPU, and each switch costs about 140 us. The driver
 * does not say which does, so it is inferred from who has been outside MPI and for how long. A
 * wrong guess costs time, never correctness. */
#ifndef SMIPC_DEVICE_OWNER_H
#define SMIPC_DEVICE_OWNER_H

#include "device/memory.h"

/* Bracket time spent inside MPI. From the gaps follows whether the program may have run kernels. */
uint64_t smipc_gpu_enter(void);
void smipc_gpu_leave(void);
/* Tells the others that a stretch of work is beginning, which they should not take for absence. */
void smipc_gpu_stay(void);
/* The time of the last enter or leave. */
uint64_t smipc_gpu_clock(void);
/* Has the local rank been outside MPI for longer than this? */
bool smipc_gpu_is_away(int local_rank, uint64_t nanoseconds);
/* Notes a copy that this process makes for a message to or from the local rank. */
void smipc_gpu_note_copy(smipc_gpu_context_t *context, int local_rank, bool push);
/* Would the local rank's copy spare a context switch on the GPU that `context` and `gpu` both name?
 */
bool smipc_gpu_is_owned_by(const smipc_gpu_context_t *context, uint64_t gpu, int local_rank);

void smipc_owner_join(smipc_gpu_context_t *context);
void smipc_owner_leave(smipc_gpu_context_t *context);
/* Does the job have another context on this GPU, and no MPS? */
bool smipc_owner_takes_turns(const smipc_gpu_context_t *context);
void smipc_owner_take(smipc_gpu_context_t *context);
void smipc_owner_hand_over_if_due(smipc_gpu_context_t *context);
/* Could a kernel start now without a context switch? */
bool smipc_owner_is_self(const smipc_gpu_context_t *context);
/* Is another user of the GPU outside MPI, so that it may have kernels waiting? */
bool smipc_owner_is_contested(const smipc_gpu_context_t *context);

#endif
