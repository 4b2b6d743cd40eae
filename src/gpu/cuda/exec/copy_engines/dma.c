/* Copies by the GPU's DMA engines, which run beside any kernel, whoever owns the GPU.
 *
 * They serve between host and device, and between two GPUs. Within one GPU the driver would use the
 * compute units after all, so such a copy takes a detour through pinned host memory. */
#include "config.h"

#include "gpu/cuda/exec/copy_engines/dma.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/copy_engine.h"
#include "gpu/cuda/links.h"
#include "gpu/cuda/owner.h"
#include "util/counters.h"
#include "util/tuning.h"

#include <math.h>

static bool is_pitch(smipc_level_t block)
{
    return block.stride > (int64_t)block.unit && block.stride < INT32_MAX;
}

/* One call follows one forward stride. */
static bool can_follow(const smipc_view_t *view)
{
    const smipc_shape_t *shape = &view->shape;

    return view->spans_allocations == 0 && smipc_shape_is_rows(shape) &&
           (shape->levels == 0 || is_pitch(shape->level[0]));
}

static bool needs_detour(const smipc_queue_t *queue, const smipc_gpu_copy_t *copy)
{
    return queue->route == SMIPC_ROUTE_SAME_GPU ||
           (queue->route == SMIPC_ROUTE_OTHER_GPU &&
            (copy->peer_gpu == 0 || !smipc_gpu_copy_is_contiguous(copy) ||
             (copy->from.spans_allocations | copy->to.spans_allocations) != 0));
}

static double rows_in(const smipc_shape_t *shape, size_t length)
{
    return shape->levels == 0 ? 0 : (double)length / (double)shape->level[0].unit;
}

static double cost(smipc_gpu_context_t *context, const smipc_batch_t *batch, double to_beat)
{
    const double call = (double)smipc_tuning.dma_call_cost;
    const double byte = SMIPC_US / (double)smipc_tuning.dma_rate;
    const smipc_gpu_copy_t *copy = NULL;
    double total = (double)smipc_tuning.dma_batch_cost;

    (void)context;
    (void)to_beat;
    ucs_list_for_each(copy, &batch->copies, link)
    {
        const bool is_plain = smipc_gpu_copy_is_contiguous(copy) &&
                              (copy->from.spans_allocations | copy->to.spans_allocations) == 0;

        if (!is_plain &&
            (copy->reduction != NULL || !can_follow(&copy->from) || !can_follow(&copy->to))) {
            return INFINITY;
        }
        /* A kernel too must get the bytes across the bus once, unless they stay on the GPU. */
        total += needs_detour(batch->queue, copy) ? 2 * (call + byte * (double)copy->length) : call;
        if (!is_plain) {
            total += (double)smipc_tuning.dma_row_cost * (rows_in(&copy->from.shape, copy->length) +
                                                          rows_in(&copy->to.shape, copy->length));
        }
    }
    return total;
}

/* A copy between strided device memory and packed host memory, as far as it has got. */
typedef struct leg {
    CUstream stream;
    bool upload;
    bool avoid_compute_units;
    CUdeviceptr host;
} leg_t;

static CUresult try_rows(leg_t *leg, CUdeviceptr device, size_t width, size_t pitch, size_t rows)
{
    const CUDA_MEMCPY2D copy = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = leg->upload ? leg->host : device,
        .srcPitch = leg->upload ? width : pitch,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = leg->upload ? device : leg->host,
        .dstPitch = leg->upload ? pitch : width,
        .WidthInBytes = width,
        .Height = rows,
    };
    const CUresult result =
        rows == 1 ? smipc_cuda.cuMemcpyAsync(copy.dstDevice, copy.srcDevice, width, leg->stream)
                  : smipc_cuda.cuMemcpy2DAsync(&copy, leg->stream);

    leg->host += result == CUDA_SUCCESS ? width * rows : 0;
    return result;
}

static bool copy_rows(leg_t *leg, CUdeviceptr device, size_t width, size_t pitch, size_t rows)
{
    return smipc_cuda_check(try_rows(leg, device, width, pitch, rows),
                            rows == 1 ? "cuMemcpyAsync" : "cuMemcpy2DAsync");
}

static bool copy_block(leg_t *leg, CUdeviceptr device, size_t length)
{
    if (!leg->upload || !leg->avoid_compute_units || length < 2 ||
        length >= smipc_tuning.dma_upload_min) {
        return length == 0 || copy_rows(leg, device, length, length, 1);
    }
    /* A copy of two rows always goes to an engine. An odd byte goes with its neighbour again. */
    if (!copy_rows(leg, device, length / 2, length / 2, 2)) {
        return false;
    }
    leg->host -= length % 2;
    return length % 2 == 0 || copy_rows(leg, device + length - 2, 1, 1, 2);
}

/* VMM memory need not be mapped between the rows, but the driver may refuse a copy that spans such
 * a hole. Asking for the mappings first would slow every copy, and another thread can change them.
 * So a refused copy is halved. */
static bool copy_around_holes(leg_t *leg, CUdeviceptr device, size_t width, size_t pitch,
                              size_t rows)
{
    for (size_t part = rows; rows > 0;) {
        const CUresult result = part > 1 ? try_rows(leg, device, width, pitch, part) : CUDA_SUCCESS;

        if (result == CUDA_ERROR_INVALID_VALUE) {
            part /= 2;
            continue;
        }
        if (!(part > 1 ? smipc_cuda_check(result, "cuMemcpy2DAsync")
                       : copy_block(leg, device, width))) {
            return false;
        }
        device += part * pitch;
        rows -= part;
        part = smipc_min(2 * part, rows);
    }
    return true;
}

/* No driver call may cross from one allocation into the next. */
static size_t within_allocation(CUdeviceptr address, size_t length)
{
    smipc_gpu_memory_t memory;

    return smipc_memory_describe(address, &memory)
               ? smipc_min(length, memory.base + memory.size - address)
               : length;
}

static bool copy_series(leg_t *leg, const smipc_view_t *view, const smipc_node_t *nodes,
                        size_t position, size_t length)
{
    while (length > 0) {
        const smipc_series_t series = smipc_shape_locate(&view->shape, nodes, position);
        const CUdeviceptr address = view->origin + (uint64_t)series.displacement;
        const size_t width = series.block.unit;
        const size_t rows = smipc_min(length, series.bytes_left) / width;
        const bool has_rows = series.offset == 0 && rows > 1 && is_pitch(series.block) &&
                              view->spans_allocations == 0;
        size_t part = has_rows ? rows * width : smipc_min(length, width - series.offset);

        if (view->spans_allocations != 0) {
            part = within_allocation(address, part);
        }
        if (!(has_rows ? copy_around_holes(leg, address, width, (size_t)series.block.stride, rows)
                       : copy_block(leg, address, part))) {
            return false;
        }
        position += part;
        length -= part;
    }
    return true;
}

/* A table may be a peer's, so the CPU has to fetch it. A node's children lie before it. */
static bool copy_leg(leg_t leg, const smipc_view_t *view, size_t position, size_t length)
{
    const size_t size = (view->shape.first_root + view->shape.roots) * sizeof(smipc_node_t);
    smipc_node_t *nodes = view->shape.roots != 0 ? smipc_allocate(size) : NULL;
    const bool succeeded = (nodes == NULL || (SMIPC_CUDA(cuMemcpyAsync, (uintptr_t)nodes,
                                                         view->nodes, size, leg.stream) &&
                                              SMIPC_CUDA(cuStreamSynchronize, leg.stream))) &&
                           copy_series(&leg, view, nodes, view->position + position, length);

    free(nodes);
    return succeeded;
}

bool smipc_dma_copy(CUstream stream, bool upload, CUdeviceptr host, CUdeviceptr device,
                    size_t length)
{
    return copy_leg((leg_t){stream, upload, true, host},
                    &(smipc_view_t){.origin = device, .spans_allocations = 1}, 0, length);
}

/* The stream runs in order, so one piece of host memory serves every copy. */
static bool copy_by_detour(smipc_gpu_context_t *context, smipc_queue_t *queue,
                           const smipc_gpu_copy_t *copy, bool avoid_compute_units)
{
    if (queue->detour == 0) {
        smipc_chunk_t *chunk = smipc_segment_get_chunk(smipc_tuning.detour_size);

        queue->detour = smipc_context_reach(context, chunk->address);
        if (queue->detour == 0) {
            smipc_pool_put(chunk);
            return false;
        }
        queue->detour_chunk = chunk;
    }
    for (size_t position = 0; position < copy->length; position += smipc_tuning.detour_size) {
        const size_t length = smipc_min(smipc_tuning.detour_size, copy->length - position);

        if (!copy_leg((leg_t){queue->stream, false, avoid_compute_units, queue->detour},
                      &copy->from, position, length) ||
            !copy_leg((leg_t){queue->stream, true, avoid_compute_units, queue->detour}, &copy->to,
                      position, length)) {
            return false;
        }
    }
    return true;
}

/* The index of the stream for a copy, which is 0 for the queue's own. A further stream pays only
 * for a long copy. It might also share a channel of the GPU with kernels that are stuck. */
static unsigned choose_stream(smipc_gpu_context_t *context, smipc_queue_t *queue,
                              const smipc_gpu_copy_t *copy)
{
    if (queue->route != SMIPC_ROUTE_OTHER_GPU || needs_detour(queue, copy) ||
        copy->length < smipc_tuning.dma_size_min || smipc_kernels_stuck(queue) != 0) {
        return 0;
    }

    const unsigned index = smipc_link_to(context, copy->peer_gpu).stream;
    smipc_link_stream_t *stream = &queue->link_streams[index];
    CUevent event = NULL;

    if (index != 0 && stream->event == NULL &&
        SMIPC_CUDA_TRY(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING)) {
        stream->event = event;
    }
    return stream->event != NULL && (stream->handle != NULL || smipc_stream_create(&stream->handle))
               ? index
               : 0;
}

static CUstream stream_at(const smipc_queue_t *queue, unsigned index)
{
    return index != 0 ? queue->link_streams[index].handle : queue->stream;
}

/* The first of the streams, which have a bit each, raises the flag behind all of them. */
static bool raise_flag(const smipc_batch_t *batch, unsigned streams)
{
    CUstream first = stream_at(batch->queue, (unsigned)__builtin_ctz(streams));

    while ((streams &= streams - 1) != 0) {
        const smipc_link_stream_t *other = &batch->queue->link_streams[__builtin_ctz(streams)];

        if (!SMIPC_CUDA(cuEventRecord, other->event, other->handle) ||
            !SMIPC_CUDA(cuStreamWaitEvent, first, other->event, 0)) {
            return false;
        }
    }
    return smipc_raise_flag_on_stream(batch, first);
}

static bool copy_one(smipc_gpu_context_t *context, smipc_queue_t *queue, CUstream stream,
                     const smipc_gpu_copy_t *copy, bool avoid_compute_units)
{
    const CUdeviceptr from = copy->from.origin + copy->from.position;
    const CUdeviceptr to = copy->to.origin + copy->to.position;

    if (needs_detour(queue, copy)) {
        return copy_by_detour(context, queue, copy, avoid_compute_units);
    }
    if (queue->route == SMIPC_ROUTE_OTHER_GPU) {
        return SMIPC_CUDA(cuMemcpyAsync, to, from, copy->length, stream);
    }

    const bool upload = queue->route == SMIPC_ROUTE_FROM_HOST;

    return copy_leg((leg_t){stream, upload, avoid_compute_units, upload ? from : to},
                    upload ? &copy->to : &copy->from, 0, copy->length);
}

static bool submit(smipc_gpu_context_t *context, smipc_batch_t *batch)
{
    const bool avoid_compute_units = !smipc_owner_is_self(context);
    const smipc_gpu_copy_t *copy = NULL;
    unsigned streams = 0;

    ucs_list_for_each(copy, &batch->copies, link)
    {
        const unsigned index = choose_stream(context, batch->queue, copy);

        smipc_counters.engine_copies++;
        streams |= 1U << index;
        if (!copy_one(context, batch->queue, stream_at(batch->queue, index), copy,
                      avoid_compute_units)) {
            return false;
        }
    }
    return raise_flag(batch, streams);
}

const smipc_copy_engine_t smipc_copy_engine_dma = {.name = "dma", .cost = cost, .submit = submit};

/* Where no kernel can run, any layout still goes at a call for each series of blocks. */
static double last_resort(smipc_gpu_context_t *context, const smipc_batch_t *batch, double to_beat)
{
    (void)context;
    (void)batch;
    return isinf(to_beat) ? (double)SMIPC_SECOND : INFINITY;
}

const smipc_copy_engine_t smipc_copy_engine_piecewise = {
    .name = "piecewise", .cost = last_resort, .submit = submit};
