/* Graphs, whose nodes form one chain. */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdlib.h>
#include <string.h>

struct CUuserObject_st {
    CUhostFn destroy;
    void *argument;
    unsigned references;
};

/* A reference of a graph's; as work, that of a launch, which ends with it. */
struct reference {
    struct fake_work work;
    CUuserObject object;
    struct reference *next;
};

struct CUgraph_st {
    struct reference *references;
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

static void drop_from(CUgraph graph, struct fake_work **place)
{
    while (*place != NULL) {
        struct fake_work *const work = *place;
        *place = work->next;
        free(work);
    }
    graph->end = place;
}

struct fake_work *fake_graph_last(CUgraph graph)
{
    return graph->head != NULL
               ? (struct fake_work *)((char *)graph->end - offsetof(struct fake_work, next))
               : NULL;
}

void fake_graph_cut_after(CUgraph graph, struct fake_work *work)
{
    for (const struct fake_work *each = work->next; each != NULL; each = each->next) {
        if (each->needs_multiprocessors || each->uses[1].size != 0) {
            fake_abort("a side branch can only wait");
        }
    }
    drop_from(graph, &work->next);
}

static void release(CUuserObject object, unsigned count)
{
    if (__atomic_sub_fetch(&object->references, count, __ATOMIC_ACQ_REL) == 0) {
        object->destroy(object->argument);
        free(object);
    }
}

static CUresult run_release(struct fake_work *work)
{
    release(((struct reference *)work)->object, 1);
    return CUDA_SUCCESS;
}

static struct reference *refer_to(CUuserObject object, struct reference *next)
{
    struct reference *const reference = fake_allocate(sizeof(*reference));
    *reference = (struct reference){{.run = run_release}, object, next};
    __atomic_add_fetch(&object->references, 1, __ATOMIC_RELAXED);
    return reference;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy, unsigned count,
                            unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    if (count == 0 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *object = fake_allocate(sizeof(**object));
    **object = (struct CUuserObject_st){destroy, argument, count};
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    FAKE_ENTER_TO_FREE(FAKE_NEED_INIT, object);
    release(object, count);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    graph->references = refer_to(object, graph->references);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE) {
        release(object, count);
    }
    return CUDA_SUCCESS;
}

void fake_graph_destroy(CUgraph graph)
{
    drop_from(graph, &graph->head);
    while (graph->references != NULL) {
        struct reference *const reference = graph->references;
        graph->references = reference->next;
        release(reference->object, 1);
        free(reference);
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
    for (const struct reference *each = graph->references; each != NULL; each = each->next) {
        (*executable)->graph->references = refer_to(each->object, (*executable)->graph->references);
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
    for (const struct reference *each = graph->references; each != NULL; each = each->next) {
        fake_queue_add(stream, &refer_to(each->object, NULL)->work);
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
