#include "config.h"

#include "gpu/copy.h"

#include "gpu/cuda/context.h"
#include "gpu/cuda/exec/queue.h"

typedef struct smipc_gpu_table {
    struct smipc_gpu_table *next;
    unsigned long long context_id;
    CUdeviceptr nodes;
    bool is_on_host;
} smipc_gpu_table_t;

/* Kernels read it from pinned memory too, only slowly, and no peer can map it there. */
static bool keep_on_host(const smipc_layout_t *layout, size_t size, smipc_gpu_table_t *table)
{
    void *nodes = NULL;

    if (!SMIPC_CUDA(cuMemHostAlloc, &nodes, size, CU_MEMHOSTALLOC_DEVICEMAP)) {
        return false;
    }
    table->nodes = (uintptr_t)memcpy(nodes, layout->nodes, size);
    table->is_on_host = true;
    return true;
}

bool smipc_gpu_upload(smipc_gpu_context_t *context, uint64_t to, const void *from, size_t size)
{
    smipc_queue_t *queue = &context->queues[SMIPC_ROUTE_FROM_HOST];

    if (!smipc_context_is_usable(context) || !smipc_queue_open(context, queue) ||
        !smipc_gpu_push_context(context)) {
        return false;
    }

    const bool is_done = SMIPC_CUDA(cuMemcpyHtoDAsync, to, from, size, queue->stream) &&
                         SMIPC_CUDA(cuStreamSynchronize, queue->stream);

    smipc_gpu_pop_context();
    return is_done;
}

static bool upload(smipc_gpu_context_t *context, const smipc_layout_t *layout,
                   smipc_gpu_table_t *table)
{
    const size_t size = layout->node_count * sizeof(smipc_node_t);

    if (!smipc_context_is_usable(context) || !smipc_gpu_push_context(context)) {
        return false;
    }

    bool is_placed =
        SMIPC_CUDA_TRY(cuMemAlloc, &table->nodes, size) || keep_on_host(layout, size, table);

    smipc_gpu_pop_context();
    if (is_placed && !table->is_on_host &&
        !smipc_gpu_upload(context, table->nodes, layout->nodes, size)) {
        smipc_context_free_later(context, table->nodes, false);
        is_placed = false;
    }
    return is_placed;
}

static SMIPC_NOINLINE CUdeviceptr table_in(smipc_gpu_context_t *context, smipc_layout_t *layout)
{
    for (const smipc_gpu_table_t *each = layout->device_tables; each != NULL; each = each->next) {
        if (each->context_id == context->id) {
            return each->nodes;
        }
    }

    smipc_gpu_table_t table = {.next = layout->device_tables, .context_id = context->id};

    if (!upload(context, layout, &table)) {
        return 0;
    }
    layout->device_tables = memcpy(smipc_allocate(sizeof(table)), &table, sizeof(table));
    return table.nodes;
}

bool smipc_view_of(const smipc_buffer_t *buffer, size_t position, smipc_view_t *view)
{
    view->origin = buffer->origin;
    view->position = position;
    view->nodes = 0;
    view->spans_allocations = buffer->memory.is_exceeded;
    view->may_be_on_host = buffer->memory.may_be_on_host;
    if (buffer->layout == NULL) {
        view->shape = (smipc_shape_t){0};
        return true;
    }
    view->shape = buffer->shape;
    if (view->shape.roots == 0) {
        return true;
    }
    view->nodes = table_in(buffer->memory.context, buffer->layout);
    return view->nodes != 0;
}

void smipc_gpu_forget_layout(smipc_layout_t *layout)
{
    while (layout->device_tables != NULL) {
        smipc_gpu_table_t *table = layout->device_tables;

        for (smipc_gpu_context_t *each = smipc_gpu_contexts; each != NULL; each = each->next) {
            if (each->id == table->context_id) {
                smipc_context_free_later(each, table->nodes, table->is_on_host);
            }
        }
        layout->device_tables = table->next;
        free(table);
    }
}
