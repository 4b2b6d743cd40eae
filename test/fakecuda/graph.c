/* Graphs, whose nodes form one chain. */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdlib.h>
#include <string.h>

struct CUgraph_st {
    struct fake_work *head;
    struct fake_work **end;
    CUcontext context; /* NULL while it is empty */
    uint64_t context_id;
};

struct CUgraphExec_st {
    CUgraph graph;
};

CUgraph fake_graph_create(void)
{
    CUgraph graph = fake_allocate(sizeof(*graph));
    graph->end = &graph->head;
    return graph;
}

void fake_graph_append(CUgraph graph, CUcontext context, struct fake_work *work)
{
    graph->context = context;
    graph->context_id = context->id;
    *graph->end = work;
    graph->end = &work->next;
}

void fake_graph_destroy(CUgraph graph)
{
    while (graph->head != NULL) {
        struct fake_work *const work = graph->head;
        graph->head = work->next;
        free(work);
    }
    free(graph);
}

static struct fake_work *duplicate(const struct fake_work *work)
{
    struct fake_work *const copy = memcpy(fake_allocate(work->size), work, work->size);
    copy->next = NULL;
    return copy;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    (void)flags;
    *graph = fake_graph_create();
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    (void)flags;
    *executable = fake_allocate_handle(sizeof(**executable));
    (*executable)->graph = fake_graph_create();
    for (const struct fake_work *work = graph->head; work != NULL; work = work->next) {
        fake_graph_append((*executable)->graph, graph->context, duplicate(work));
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    FAKE_ENTER_TO_FREE(FAKE_NEED_INIT, graph);
    fake_graph_destroy(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    CUgraph graph = executable->graph;
    if (graph == NULL || (graph->context != NULL && graph->context->id != graph->context_id)) {
        fake_abort("use of a graph after it or its context was destroyed");
    }
    CUstream stream = NULL;
    const CUresult result = fake_stream_resolve(handle, &stream);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (graph->context != NULL && stream->context != graph->context) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    for (const struct fake_work *work = graph->head; work != NULL; work = work->next) {
        fake_queue_add(stream, duplicate(work));
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    fake_graph_destroy(executable->graph);
    executable->graph = NULL;
    return CUDA_SUCCESS;
}
