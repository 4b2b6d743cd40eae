/* Starts, drives and stops the GPU layer. Its functions need the engine's lock unless they say not,
 * and leave the thread's current context as they found it.
 *
 * The headers of this folder are all that upper layers may include, and name no type of CUDA's.
 * cuda/ implements them, and absent.c does in a build without CUDA. */
#ifndef SMIPC_GPU_GPU_H
#define SMIPC_GPU_GPU_H

#include "gpu/memory.h"

struct smipc_gpu_callbacks;

typedef enum smipc_program_event {
    SMIPC_PROGRAM_FREED,         /* without waiting for its kernels */
    SMIPC_PROGRAM_WAITED,        /* for all of a context's kernels, perhaps in order to free */
    SMIPC_PROGRAM_FOUND_MAPPING, /* which keeps it from opening a handle of its own */
    SMIPC_PROGRAM_AWAITS_STREAM,
    SMIPC_PROGRAM_AWAITED_STREAM
} smipc_program_event_t;

/* Runs within the driver call, which may also be one of smipc's own. `stream` is NULL unless the
 * event names one. The result says whether a mapping that was found has been closed. */
typedef bool smipc_hook_listener_t(smipc_program_event_t event, void *stream);

/* Loads the driver, if there is one, without initializing it. */
void smipc_gpu_start(const struct smipc_gpu_callbacks *callbacks);
void smipc_gpu_stop(void);

/* Launches what was submitted. Returns the number of events. */
int smipc_gpu_launch(uint64_t now);
/* The same, and completes what has finished. */
int smipc_gpu_progress(uint64_t now);

/* Is every context idle, so that a driver call may wait for all kernels? False without any. */
bool smipc_gpu_may_block(void);

/* Frees the device memory that smipc no longer needs, and looks for exports that are gone. */
void smipc_gpu_reclaim(void);

/* Has `listener` told of the program's driver calls; NULL ends that. Without the lock. */
void smipc_gpu_listen(smipc_hook_listener_t *listener);
/* Has `listener` told of each free before that returns, in the program's thread. A size of 0 stands
 * for the allocation that starts there. */
void smipc_gpu_listen_to_frees(void (*listener)(uint64_t address, size_t size));
/* Is it told of all? */
bool smipc_gpu_hears_frees(void);
/* Does what a program's call makes possible or necessary, and returns the listener's result. */
bool smipc_gpu_tidy(smipc_program_event_t event);

/* The text of the last CUDA error. */
const char *smipc_gpu_last_error(void);

/* The program's contexts. */

extern smipc_gpu_context_t *smipc_gpu_contexts;

/* True from the first device buffer on. Until then no progress is needed. */
static inline bool smipc_gpu_is_in_use(void)
{
    return smipc_gpu_contexts != NULL;
}

/* Bracket calls that need the context to be current. False after an error has been reported. */
bool smipc_gpu_push_context(smipc_gpu_context_t *context);
void smipc_gpu_pop_context(void);

/* Bracket calls into a library that uses CUDA itself, as UCX does. They may nest. */
void smipc_gpu_begin_foreign_calls(void);
void smipc_gpu_end_foreign_calls(void);

/* A digest of its GPU's UUID, which is never 0. */
uint64_t smipc_gpu_of(const smipc_gpu_context_t *context);

bool smipc_context_is_alive(smipc_gpu_context_t *context);

/* Without MPS, one process at a time owns a GPU, and each switch costs about 140 us. The driver
 * does not say which does, so it is inferred from who has been outside MPI and for how long. A
 * wrong guess costs time, never correctness. */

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
/* Would the local rank's copy spare a context switch on the GPU that `context` and `gpu`
 * both name? */
bool smipc_gpu_is_owned_by(const smipc_gpu_context_t *context, uint64_t gpu, int local_rank);
/* Does the job have another context on this GPU, and no MPS? */
bool smipc_owner_takes_turns(const smipc_gpu_context_t *context);
/* Could a kernel start now without a context switch? */
bool smipc_owner_is_self(const smipc_gpu_context_t *context);

/* Ranges for Nsight Systems. */
uint64_t smipc_gpu_start_range(const char *text);
void smipc_gpu_end_range(uint64_t range);

#endif
