/* A row of coll/algorithms/table.c: one way to do some collectives, within a node or
 * across nodes. */
#ifndef SMIPC_COLL_ALGORITHM_H
#define SMIPC_COLL_ALGORITHM_H

#include "coll/collective.h"

/* What an algorithm is chosen by. It is the same on all ranks. */
typedef struct smipc_problem {
    smipc_pattern_t pattern;
    /* Within a node, the most bytes that one rank has for another. Across nodes, all the data. */
    uint64_t size;
    const struct smipc_plan *plan; /* with every rank's arguments; NULL across nodes */
} smipc_problem_t;

typedef struct smipc_algorithm {
    const char *name;  /* for coll_smipc_algorithms and the trace */
    unsigned patterns; /* SMIPC_PATTERN of each that it serves */
    /* Can it give the right result? NULL if it always can. */
    bool (*applies)(const smipc_problem_t *problem);
    /* Would it be faster at this size than the rows below it? NULL if it always would. */
    bool (*is_faster)(const smipc_problem_t *problem);
    /* Its steps, of which it has one kind: see coll/node/plan.h and coll/cluster/round.h. */
    const struct smipc_node_steps *within_node;
    const struct smipc_cluster_steps *across_nodes;
} smipc_algorithm_t;

#define SMIPC_PATTERN(pattern) (1U << (pattern))
#define SMIPC_COPYING_PATTERNS                                                                     \
    (SMIPC_PATTERN(SMIPC_BROADCAST) | SMIPC_PATTERN(SMIPC_GATHER) | SMIPC_PATTERN(SMIPC_SCATTER))

#endif
