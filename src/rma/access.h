/* One put, get or atomic operation on a window. */
#ifndef SMIPC_RMA_ACCESS_H
#define SMIPC_RMA_ACCESS_H

#include "gpu/buffer.h"
#include "reduce/operators.h"

#include <stdatomic.h>

typedef enum smipc_rma_kind {
    SMIPC_RMA_PUT,
    SMIPC_RMA_GET,
    /* The rest are atomic, and those of one origin keep their order. */
    SMIPC_RMA_READ,
    SMIPC_RMA_REPLACE,
    SMIPC_RMA_COMBINE,
    SMIPC_RMA_COMBINE_BY_LIBRARY, /* for a type that reduce/operators.h lacks */
    SMIPC_RMA_COMPARE_AND_SWAP
} smipc_rma_kind_t;

/* The origin's buffers. */
enum {
    SMIPC_RMA_OPERAND,
    SMIPC_RMA_RESULT,
    SMIPC_RMA_COMPARAND,
    SMIPC_RMA_ROLES
};

/* What is done at the target. It is plain data, and travels. */
typedef struct smipc_rma_action {
    smipc_rma_kind_t kind;
    int target;
    unsigned roles;                /* a bit for each buffer that takes part */
    smipc_arithmetic_t arithmetic; /* of which the library's kind has only the element's size */
    int library_op;                /* for smipc_rma_combiner_t, with library_type */
    int library_type;
    uint64_t length; /* packed */
    /* The origin and the bounds are addresses in the target's process. */
    uint64_t origin;
    uint64_t lowest;
    uint64_t highest;
    smipc_shape_t shape;
} smipc_rma_action_t;

/* inout = in op inout, for packed elements in aligned host memory. Runs under the engine's lock,
 * perhaps in the progress thread. */
typedef void (*smipc_rma_combiner_t)(int op, int type, const void *in, void *inout, size_t count);

/* How an access with a request has ended. */
typedef struct smipc_rma_outcome {
    smipc_status_t status;
    _Atomic bool is_known; /* the engine has then let go */
} smipc_rma_outcome_t;

typedef struct smipc_rma_access {
    smipc_rma_action_t action; /* at first with addresses that count from the displacement */
    int64_t displacement;
    smipc_layout_t *layout;       /* at the target; NULL if contiguous */
    smipc_rma_outcome_t *outcome; /* if NULL, a synchronization reports any failure */
    smipc_buffer_t buffers[SMIPC_RMA_ROLES];
} smipc_rma_access_t;

static inline bool smipc_rma_has(const smipc_rma_action_t *action, int role)
{
    return (action->roles >> role & 1) != 0;
}

static inline bool smipc_rma_is_atomic(const smipc_rma_action_t *action)
{
    return action->kind >= SMIPC_RMA_READ;
}

/* For two actions on one target: might they touch the same byte? */
static inline bool smipc_rma_overlap(const smipc_rma_action_t *one, const smipc_rma_action_t *other)
{
    return one->lowest < other->highest && other->lowest < one->highest;
}

#endif
