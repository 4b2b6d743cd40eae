/* Hears those of the program's driver calls that smipc would otherwise have to guess at. Hooks give
 * speed and liveness only: a buffer's id remains the proof that a mapping is current. Safe from any
 * thread, without the engine's lock. smipc-info compiles this module too. */
#ifndef SMIPC_GPU_CUDA_DRIVER_HOOKS_H
#define SMIPC_GPU_CUDA_DRIVER_HOOKS_H

#include "gpu/gpu.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum smipc_hook_kind {
    SMIPC_HOOK_CAPTURES,
    SMIPC_HOOK_WAITS, /* for a stream, or a whole context */
    SMIPC_HOOK_FREES,
    SMIPC_HOOK_OPENS, /* of cudaIpc handles */
    SMIPC_HOOK_KINDS
} smipc_hook_kind_t;

/* With size 0, the allocation that starts at the address. */
typedef struct smipc_freed_range {
    uint64_t address;
    uint64_t size;
} smipc_freed_range_t;

enum {
    SMIPC_FREED_RANGES = 64
};

#pragma GCC visibility push(hidden)

/* Has the hooks on captures in place before the program can begin one. */
void smipc_hooks_start(void);
/* Only the first call for a kind patches, and a patch stays for good. */
void smipc_hooks_install(smipc_hook_kind_t kind);
/* Has every hook of the kind been proven? */
bool smipc_hooks_hear(smipc_hook_kind_t kind);
/* With NULL, it returns once no thread is in the earlier listener. */
void smipc_hooks_listen(smipc_hook_listener_t *listener);

/* False if a graph is being captured. Otherwise no capture begins until the second call. */
bool smipc_hooks_hold_captures(void);
void smipc_hooks_release_captures(void);

/* Drops this thread's calls of cuCtxSetFlags, or passes them on again. Needs the engine's lock. */
void smipc_hooks_drop_flag_changes(bool should_drop);

/* Is a thread waiting for all kernels of a context? */
bool smipc_hooks_has_context_wait(void);

extern _Atomic bool smipc_hooks_have_frees;
/* What may have been freed since the last call, and perhaps more. Returns the number of ranges. */
size_t smipc_hooks_take_frees(smipc_freed_range_t ranges[SMIPC_FREED_RANGES]);

#pragma GCC visibility pop

#endif
