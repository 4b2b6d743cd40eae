#include "config.h"

#include "p2p/copier.h"

#include "gpu/copy.h"
#include "gpu/gpu.h"
#include "gpu/links.h"
#include "shm/segment.h"

bool smipc_is_preferred_copier(const smipc_buffer_t *buffer, const smipc_region_t *theirs,
                               size_t length, int other, bool is_sender)
{
    static const smipc_shape_t contiguous;
    const smipc_shape_t *shape = buffer->layout != NULL ? &buffer->shape : &contiguous;
    smipc_gpu_context_t *context = buffer->memory.context;

    if (smipc_link_prefers_push(context, theirs->gpu, is_sender ? shape : &theirs->shape,
                                is_sender ? &theirs->shape : shape, length)) {
        return is_sender;
    }
    if (smipc_waiter_is_ready(smipc_segment.self, &theirs->shape, shape, length)) {
        return true;
    }
    return is_sender ? smipc_gpu_is_owned_by(context, theirs->gpu, smipc_segment.self)
                     : !smipc_gpu_is_owned_by(context, theirs->gpu, other) &&
                           !smipc_waiter_is_ready(other, &theirs->shape, shape, length);
}
