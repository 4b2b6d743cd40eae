#include "config.h"

#include "gpu/copy.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/queue.h"
#include "util/tuning.h"

static void submit(smipc_gpu_context_t *context, smipc_route_t route, smipc_gpu_copy_t *copy,
                   bool is_described)
{
    copy->reduction = NULL;
    smipc_queue_submit(context, route, copy, is_described);
}

void smipc_gpu_copy_mapped(smipc_gpu_copy_t *copy, const smipc_buffer_t *buffer, size_t position,
                           const smipc_mapping_t *mapping, bool push)
{
    *(push ? &copy->to : &copy->from) = mapping->view;
    copy->peer_gpu = mapping->gpu;
    submit(mapping->context, mapping->on_other_gpu ? SMIPC_ROUTE_OTHER_GPU : SMIPC_ROUTE_SAME_GPU,
           copy, smipc_view_of(buffer, position, push ? &copy->from : &copy->to));
}

/* A short copy within the GPU joins the next launch for other GPUs, and spares one of its own. */
static smipc_route_t route_within_gpu(const smipc_gpu_context_t *context, size_t length)
{
    const smipc_batch_t *batch = context->queues[SMIPC_ROUTE_OTHER_GPU].next_batch;

    return batch != NULL && length < smipc_tuning.dma_size_min &&
                   batch->bytes < batch->count * smipc_tuning.dma_size_min
               ? SMIPC_ROUTE_OTHER_GPU
               : SMIPC_ROUTE_SAME_GPU;
}

void smipc_gpu_copy_between(smipc_gpu_copy_t *copy, const smipc_mapping_t *from,
                            size_t from_position, const smipc_mapping_t *to, size_t to_position)
{
    copy->from = from->view;
    copy->from.position += from_position;
    copy->to = to->view;
    copy->to.position += to_position;
    copy->peer_gpu = from->on_other_gpu == to->on_other_gpu ? 0 : from->gpu | to->gpu;
    submit(to->context,
           to->is_pinned                            ? SMIPC_ROUTE_TO_HOST
           : from->is_pinned                        ? SMIPC_ROUTE_FROM_HOST
           : from->on_other_gpu || to->on_other_gpu ? SMIPC_ROUTE_OTHER_GPU
                                                    : route_within_gpu(to->context, copy->length),
           copy, !from->has_failed && !to->has_failed);
}

uint64_t smipc_gpu_reach(smipc_gpu_context_t *context, uint64_t offset)
{
    if (!smipc_context_is_usable(context) || !smipc_gpu_push_context(context)) {
        return 0;
    }

    const uint64_t address = smipc_context_reach(context, offset);

    smipc_gpu_pop_context();
    return address;
}

/* Words serve as far as no operand's address, and no end of a result, is off their alignment. */
static uint64_t end_of_words(const smipc_reduction_t *reduction)
{
    const smipc_reduction_head_t *head = &reduction->head;
    uint64_t skew = head->first;

    for (int rank = 0; rank < head->ranks; rank++) {
        const smipc_operand_t *operand = &reduction->rank[rank];

        skew |= operand->input;
        if (operand->first < head->end && operand->end > head->first) {
            skew |=
                operand->output | operand->first | (operand->end < head->end ? operand->end : 0);
        }
    }
    return skew % SMIPC_REDUCE_WORD != 0 ? head->first : head->end - head->end % SMIPC_REDUCE_WORD;
}

void smipc_gpu_reduce(smipc_gpu_copy_t *copy, smipc_gpu_context_t *context,
                      smipc_reduction_t *reduction, bool stays_on_gpu)
{
    reduction->head.end_of_words = end_of_words(reduction);
    copy->length = reduction->head.end - reduction->head.first;
    copy->reduction = reduction;
    copy->peer_gpu = 0;
    copy->to.may_be_on_host = stays_on_gpu ? 0 : 1;
    smipc_queue_submit_alone(context, SMIPC_ROUTE_SAME_GPU, copy);
}
