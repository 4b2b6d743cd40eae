/* Small copies between host and device by the CPU's own loads and stores, through GDRCopy. They
 * need neither a launch nor the GPU's turn, and have ended when `submit` returns. */
#include "config.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/copy_engine.h"
#include "gpu/cuda/memory/cpu_pages.h"
#include "gpu/gdrcopy.h"
#include "util/counters.h"
#include "util/tuning.h"

#include <math.h>

typedef struct ends {
    smipc_gpu_memory_t memory;
    uint64_t device;
    void *host;
} ends_t;

static double read_time(size_t count, size_t bytes)
{
    return (double)(count * smipc_tuning.gdrcopy_read_cost) +
           (double)bytes * SMIPC_US / (double)smipc_tuning.gdrcopy_read_rate;
}

static double write_time(size_t count, size_t bytes)
{
    return (double)(count * smipc_tuning.gdrcopy_write_cost) +
           (double)bytes * SMIPC_US / (double)smipc_tuning.gdrcopy_write_rate + read_time(1, 0);
}

bool smipc_gdrcopy_is_quickest(const smipc_buffer_t *buffer)
{
    return !smipc_cpu_pages_are_ruled_out && buffer->layout == NULL &&
           read_time(1, buffer->length) + write_time(1, buffer->length) <
               (double)smipc_tuning.waiter_cost &&
           smipc_cpu_pages_reach(buffer->memory.context, &buffer->memory, buffer->origin,
                                 buffer->length);
}

static bool find_ends(const smipc_gpu_context_t *context, const smipc_gpu_copy_t *copy,
                      bool is_write, ends_t *ends)
{
    const smipc_view_t *device = is_write ? &copy->to : &copy->from;
    const smipc_view_t *host = is_write ? &copy->from : &copy->to;

    ends->device = device->origin + device->position;
    ends->host = smipc_context_host_address(context, host->origin + host->position);
    return ends->host != NULL && smipc_memory_describe(ends->device, &ends->memory);
}

static double cost(smipc_gpu_context_t *context, const smipc_batch_t *batch, double to_beat)
{
    const bool is_write = batch->queue->route == SMIPC_ROUTE_FROM_HOST;

    if (smipc_cpu_pages_are_ruled_out ||
        (!is_write && batch->queue->route != SMIPC_ROUTE_TO_HOST)) {
        return INFINITY;
    }

    const double total = (is_write ? write_time : read_time)(batch->count, batch->bytes);
    const smipc_gpu_copy_t *copy = NULL;
    bool can_reach = true;

    /* No page is worth mapping for a batch that the kernel would then get. */
    if (total >= to_beat ||
        (total >= (double)smipc_tuning.kernel_cost && smipc_owner_is_self(context))) {
        return INFINITY;
    }
    ucs_list_for_each(copy, &batch->copies, link)
    {
        ends_t ends;

        can_reach &= smipc_gpu_copy_is_contiguous(copy) && copy->length != 0 &&
                     find_ends(context, copy, is_write, &ends) &&
                     smipc_cpu_pages_reach(context, &ends.memory, ends.device, copy->length);
    }
    return can_reach ? total : INFINITY;
}

static bool submit(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    const bool is_write = batch->queue->route == SMIPC_ROUTE_FROM_HOST;
    smipc_batch_flags_t *flags = smipc_segment_at(batch->flags_chunk->address);
    const smipc_gpu_copy_t *copy = NULL;
    ends_t ends = {0};
    char byte = 0;

    ucs_list_for_each(copy, &batch->copies, link)
    {
        if (!find_ends(context, copy, is_write, &ends) ||
            !smipc_cpu_pages_copy(&ends.memory, ends.device, ends.host, copy->length, is_write)) {
            return false;
        }
    }
    /* No read passes a write on the bus, so after this one even a running kernel sees them all. */
    if (is_write && !smipc_cpu_pages_copy(&ends.memory, ends.device, &byte, 1, false)) {
        return false;
    }
    smipc_counters.gdrcopy_copies += batch->count;
    atomic_store_explicit(&flags->done, batch->sequence, memory_order_release);
    return true;
}

const smipc_copy_engine_t smipc_copy_engine_gdrcopy = {
    .name = "gdrcopy", .cost = cost, .submit = submit};
