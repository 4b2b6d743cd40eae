/* The values of the MCA parameters, which src/mca/pml/parameters.c documents and checks. */
#ifndef SMIPC_UTIL_SETTINGS_H
#define SMIPC_UTIL_SETTINGS_H

#include "util/background.h"
#include "util/runtime.h"

/* The bits of `lanes`. */
enum {
    SMIPC_ALLOW_SHM = 1,
    SMIPC_ALLOW_IPC = 2,
    SMIPC_ALLOW_UCX = 4
};

/* From which `verbose` on each is printed. */
enum {
    SMIPC_VERBOSE_FALLBACKS = 1,
    SMIPC_VERBOSE_PATHS = 2,
    SMIPC_VERBOSE_CHOICES = 3
};

/* The values of `waiting_kernel` and `whole_context`, beside 0. */
enum {
    SMIPC_IF_SINGLE_THREADED = 1,
    SMIPC_ALWAYS = 2
};

typedef struct smipc_settings {
    unsigned lanes;
    size_t eager_limit;
    size_t ucx_eager_limit;
    size_t unexpected_limit;
    size_t staging_size;
    size_t bounce_size;
    size_t ipc_cache_entries;
    size_t ipc_cache_bytes;
    size_t ipc_min_uses;
    size_t waiting_kernel;
    size_t whole_context;
    size_t verbose;
    bool has_hard_limit; /* the user has set unexpected_limit */
    bool single_copy;
    bool ipc_cache;
    bool managed_on_cpu;
    bool stream_aware;
    bool progress_thread;
    bool stats;
    bool nvtx;
} smipc_settings_t;

extern smipc_settings_t smipc_settings;

/* Never in the progress thread, beside which the program runs. Needs the engine's lock. */
static inline bool smipc_thread_level_allows(size_t setting)
{
    return !smipc_is_in_background &&
           setting >= (smipc_runtime.is_single_threaded ? SMIPC_IF_SINGLE_THREADED : SMIPC_ALWAYS);
}

#endif
