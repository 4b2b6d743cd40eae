/* The values of the MCA parameters, which util/parameters.c describes and reads. */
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
    size_t verbose;
    size_t coll_large_size;
    size_t coll_across_size;
    const char *coll_algorithms; /* valid only while MPI starts */
    int coll_priority;
    bool has_hard_limit; /* the user has set unexpected_limit */
    bool hooks;
    bool single_copy;
    bool ipc_cache;
    bool managed_on_cpu;
    bool stream_aware;
    bool progress_thread;
    bool stats;
    bool nvtx;
    bool osc_host_windows;
} smipc_settings_t;

extern smipc_settings_t smipc_settings;

#endif
