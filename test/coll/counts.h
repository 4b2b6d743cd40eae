/* What a stretch of a test adds to this rank's counters. */
#ifndef SMIPC_TEST_COLL_COUNTS_H
#define SMIPC_TEST_COLL_COUNTS_H

#include "coll/trial.h"

#define COUNTED(X)                                                                                 \
    X(direct_collectives)                                                                          \
    X(scratch_collectives)                                                                         \
    X(hierarchical_collectives)                                                                    \
    X(staged_collectives)                                                                          \
    X(cpu_reductions)                                                                              \
    X(kernel_launches)                                                                             \
    X(fallback_coll_pinned)                                                                        \
    X(fallback_coll_host_memory)                                                                   \
    X(fallback_coll_operator)                                                                      \
    X(fallback_coll_communicator)                                                                  \
    X(fallback_coll_form)                                                                          \
    X(ucx_bytes)

typedef struct {
#define COUNT_FIELD(name) unsigned long long name;
    COUNTED(COUNT_FIELD)
} counts_t;

counts_t counts_now(void);
counts_t counts_since(const counts_t *before);

/* Runs the trial, and returns what its first round has added. */
counts_t counts_of_trial(workspace_t *own, const trial_t *trial);

#endif
