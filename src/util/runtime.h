/* This process, and what the MPI library above knows of the others. */
#ifndef SMIPC_UTIL_RUNTIME_H
#define SMIPC_UTIL_RUNTIME_H

#include "util/base.h"

/* A process: its job in the upper half, its rank in that job in the lower. */
typedef uint64_t smipc_name_t;

typedef struct smipc_runtime {
    smipc_name_t self;
    bool is_threaded; /* several of the program's threads may be in MPI at once */
    /* The progress thread looks up names and addresses as well, at any thread level. */
    smipc_name_t (*name_of_rank)(void *communicator, int rank);
    /* That process's smipc_ucx_address, for the caller to free. May block. */
    void *(*find_ucx_address)(smipc_name_t name);
    bool is_single_threaded; /* the program has promised to run no other thread at all */
    bool is_funneled;        /* or that only the one that has started MPI will call it */
} smipc_runtime_t;

extern smipc_runtime_t smipc_runtime;

static inline bool smipc_is_in_own_job(smipc_name_t name)
{
    return (name ^ smipc_runtime.self) >> 32 == 0;
}

#endif
