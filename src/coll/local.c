#include "config.h"

#include "coll/local.h"

#include "gpu/copy.h"

static void done(smipc_gpu_copy_t *copy)
{
    atomic_store_explicit(&((smipc_local_t *)copy->user_data)->is_busy, false,
                          memory_order_release);
}

static void launch(smipc_local_t *local, const smipc_buffer_t *output)
{
    atomic_store_explicit(&local->is_busy, true, memory_order_relaxed);
    local->copy.done = done;
    local->copy.user_data = local;
    /* A network card may be the next to read it. */
    smipc_gpu_reduce(&local->copy, output->memory.context, &local->reduction, false);
}

void smipc_local_reduce(smipc_local_t *local, const smipc_arithmetic_t *arithmetic,
                        const smipc_buffer_t *first, const smipc_buffer_t *second,
                        const smipc_buffer_t *result)
{
    local->reduction.head =
        (smipc_reduction_head_t){.arithmetic = *arithmetic, .ranks = 2, .end = result->length};
    local->reduction.rank[0] = (smipc_operand_t){.input = first->origin};
    local->reduction.rank[1] = (smipc_operand_t){second->origin, result->origin, 0, result->length};
    launch(local, result);
}

void smipc_local_convert(smipc_local_t *local, const smipc_arithmetic_t *arithmetic,
                         smipc_reduce_mode_t mode, const smipc_buffer_t *from,
                         const smipc_buffer_t *to)
{
    const uint64_t length = smipc_min(from->length, to->length);

    local->reduction.head = (smipc_reduction_head_t){
        .arithmetic = *arithmetic, .mode = (uint16_t)mode, .ranks = 1, .end = length};
    local->reduction.rank[0] = (smipc_operand_t){from->origin, to->origin, 0, length};
    launch(local, to);
}
