/* Small copies by a kernel that has been launched already. See gpu/cuda/exec/waiter.h. */
#include "config.h"

#include "gpu/cuda/exec/copy_engine.h"
#include "gpu/cuda/exec/kernel_stream.h"
#include "gpu/cuda/exec/waiter.h"
#include "util/tuning.h"

#include <math.h>

static double cost(smipc_gpu_context_t *context, const smipc_batch_t *batch, double to_beat)
{
    (void)context;
    (void)to_beat;
    return smipc_waiter_can_take(batch) ? (double)smipc_tuning.waiter_cost : INFINITY;
}

static bool withdraw(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    smipc_waiter_dismiss(batch->queue);
    return smipc_kernel_withdraw(context, batch);
}

const smipc_copy_engine_t smipc_copy_engine_waiter = {
    .name = "waiter", .cost = cost, .submit = smipc_waiter_post, .withdraw = withdraw};
