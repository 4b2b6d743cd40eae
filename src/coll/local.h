/* A reduction or conversion between buffers of one context of this process. */
#ifndef SMIPC_COLL_LOCAL_H
#define SMIPC_COLL_LOCAL_H

#include "coll/collective.h"
#include "gpu/copy.h"

typedef struct smipc_local {
    _Atomic bool is_busy; /* afterwards, the copy has the status */
    smipc_gpu_copy_t copy;
    smipc_reduction_t reduction;
} smipc_local_t;

/* The buffers must be bound, and operands as smipc_is_operand has it. */

/* result = first op second. It may be either of them. */
void smipc_local_reduce(smipc_local_t *local, const smipc_arithmetic_t *arithmetic,
                        const smipc_buffer_t *first, const smipc_buffer_t *second,
                        const smipc_buffer_t *result);
void smipc_local_convert(smipc_local_t *local, const smipc_arithmetic_t *arithmetic,
                         smipc_reduce_mode_t mode, const smipc_buffer_t *from,
                         const smipc_buffer_t *to);

#endif
