#include "config.h"

#include "stream/lists.h"

#include "gpu/copy.h"
#include "shm/segment.h"

/* In the segment. */
typedef struct content {
    uint64_t is_read;
    smipc_step_t step[];
} content_t;

typedef struct list {
    ucs_list_link_t link;
    smipc_chunk_t *chunk;
    smipc_graph_t *graph;
} list_t;

_Static_assert(sizeof(content_t) + SMIPC_STREAM_STEPS * sizeof(smipc_step_t) <= SMIPC_SLAB_SIZE,
               "any list fits a chunk");

void smipc_lists_init(smipc_lists_t *lists)
{
    ucs_list_head_init(&lists->enqueued);
    ucs_list_head_init(&lists->captured);
}

static void destroy(list_t *list)
{
    ucs_list_del(&list->link);
    smipc_pool_put(list->chunk);
    smipc_graph_release(list->graph);
    free(list);
}

bool smipc_lists_add(smipc_lists_t *lists, smipc_gpu_context_t *context, smipc_graph_t *graph,
                     const smipc_step_t *steps, smipc_exchange_head_t *head)
{
    const size_t size = head->count * sizeof(*steps);
    list_t *list = smipc_allocate(sizeof(*list));

    *list = (list_t){.chunk = smipc_segment_get_chunk(sizeof(content_t) + size), .graph = graph};
    ucs_list_add_tail(graph != NULL ? &lists->captured : &lists->enqueued, &list->link);

    content_t *content = smipc_segment_at(list->chunk->address);
    const uint64_t address = smipc_gpu_reach(context, list->chunk->address);

    if (address == 0) {
        destroy(list);
        return false;
    }
    content->is_read = 0;
    memcpy(content->step, steps, size);
    head->list = address + offsetof(content_t, step);
    head->receipt = graph == NULL ? address + offsetof(content_t, is_read) : 0;
    return true;
}

void smipc_lists_reap(smipc_lists_t *lists)
{
    const uint64_t graphs_gone = smipc_graphs_gone;
    list_t *each = NULL;
    list_t *next = NULL;

    ucs_list_for_each_safe(each, next, &lists->enqueued, link)
    {
        const content_t *content = smipc_segment_at(each->chunk->address);

        if (__atomic_load_n(&content->is_read, __ATOMIC_ACQUIRE) == 0) {
            break;
        }
        destroy(each);
    }
    if (lists->graphs_gone == graphs_gone) {
        return;
    }
    lists->graphs_gone = graphs_gone;
    ucs_list_for_each_safe(each, next, &lists->captured, link)
    {
        if (each->graph->is_gone) {
            destroy(each);
        }
    }
}

void smipc_lists_clear(smipc_lists_t *lists)
{
    list_t *each = NULL;
    list_t *next = NULL;

    smipc_list_take_all(&lists->enqueued, &lists->captured);
    ucs_list_for_each_safe(each, next, &lists->enqueued, link)
    {
        destroy(each);
    }
}
