#include "config.h"

#include "stream/proxy.h"

#include "p2p/receive.h"
#include "p2p/send.h"
#include "stream/notices.h"
#include "util/background.h"
#include "util/counters.h"

typedef struct proxy_op {
    ucs_list_link_t link; /* in its stream's list */
    ucs_list_link_t done_link;
    ucs_list_link_t rival_link;
    smipc_proxy_plan_t plan;
    smipc_call_t *call;   /* NULL unless it is running */
    smipc_graph_t *graph; /* NULL unless it is captured; it stays for good if that is not known */
    smipc_request_t request;
} proxy_op_t;

UCS_LIST_HEAD(smipc_calling_streams);
static UCS_LIST_HEAD(done_ops);
static UCS_LIST_HEAD(rivals); /* the receives from any source that are running */

uint64_t smipc_proxy_create(const smipc_proxy_plan_t *plan)
{
    smipc_stream_t *stream = plan->comm->stream;
    proxy_op_t *op = smipc_allocate(sizeof(*op));

    smipc_stream_callbacks.unlock();
    smipc_stream_callbacks.start_progress_thread();
    smipc_stream_callbacks.lock();
    op->plan = *plan;
    op->call = NULL;
    op->graph = plan->is_captured ? smipc_user_stream_graph(&stream->gpu) : NULL;
    ucs_list_add_tail(&stream->proxy_ops, &op->link);
    smipc_list_add_once(&smipc_calling_streams, &stream->calling_link);
    smipc_background_hold();
    smipc_stream_notices_listen(plan->comm);
    return (uintptr_t)op;
}

static void destroy(proxy_op_t *op)
{
    smipc_stream_t *stream = op->plan.comm->stream;

    ucs_list_del(&op->link);
    if (!smipc_list_has_items(&stream->proxy_ops)) {
        smipc_list_remove(&stream->calling_link);
    }
    smipc_background_release();
    smipc_graph_release(op->graph);
    free(op);
}

static void note_done(smipc_request_t *request)
{
    ucs_list_add_tail(&done_ops, &ucs_container_of(request, proxy_op_t, request)->done_link);
}

static smipc_comm_t *comm_for(const smipc_proxy_plan_t *plan)
{
    const bool is_ordinary = plan->rank != SMIPC_ANY &&
                             plan->comm->peers[plan->rank].notice_tag == 0 &&
                             plan->tag >= SMIPC_ANY;

    return is_ordinary ? plan->comm->program_comm : plan->comm->comm;
}

static void start(proxy_op_t *op)
{
    const smipc_proxy_plan_t *plan = &op->plan;
    smipc_request_t *request = &op->request;

    smipc_counters.stream_jobs++;
    if (plan->packs) {
        smipc_buffer_read(&plan->buffer, plan->position, plan->length,
                          (void *)(uintptr_t)plan->staging);
    }
    request->done = note_done;
    request->buffer = plan->buffer;
    if (plan->staging != 0 || plan->buffer.layout == NULL) {
        request->buffer = smipc_host_buffer(
            (void *)(plan->staging != 0 ? plan->staging : plan->buffer.origin + plan->position),
            plan->length);
    }
    if (plan->sends) {
        smipc_p2p_send_internal(request, &(smipc_destination_t){comm_for(plan), plan->rank,
                                                                plan->comm->rank, plan->tag});
    } else if (plan->receives) {
        if (plan->rank == SMIPC_ANY) {
            ucs_list_add_tail(&rivals, &op->rival_link);
        }
        smipc_p2p_receive_internal(request, comm_for(plan), plan->rank, plan->tag);
    } else {
        request->received = SMIPC_OUTCOME_LENGTH(op->call->outcome);
        request->status =
            SMIPC_OUTCOME_IS_TRUNCATED(op->call->outcome) ? SMIPC_TRUNCATED : SMIPC_OK;
        note_done(request);
    }
}

static void finish(proxy_op_t *op)
{
    const smipc_proxy_plan_t *plan = &op->plan;
    const smipc_status_t status = op->request.status;
    const size_t received = status <= SMIPC_TRUNCATED ? op->request.received : 0;
    smipc_stream_watch_t *watch = plan->comm->stream->watch;

    if (plan->receives) {
        op->call->source = op->request.is_cancelled ? SMIPC_ANY : op->request.match.source;
        op->call->tag = op->request.match.tag;
    }
    if (plan->receives && plan->rank == SMIPC_ANY) {
        ucs_list_del(&op->rival_link);
    }
    if (status > SMIPC_TRUNCATED) {
        smipc_watch_fail(watch, SMIPC_FAILURE_PEER);
    } else if (status == SMIPC_TRUNCATED && plan->receives) {
        __atomic_store_n(smipc_ports_truncated(plan->comm), 1, __ATOMIC_RELAXED);
    }
    /* The waits of a stream that has failed are over, and the memory may be gone. */
    if (smipc_watch_failure(watch) == SMIPC_FAILURE_NONE) {
        if (plan->unpacks) {
            smipc_buffer_write(&plan->buffer, plan->position, received,
                               (const void *)(uintptr_t)plan->staging);
        }
        if (plan->report.write != NULL) {
            plan->report.write(plan->report.target, op->call->source, op->call->tag, received,
                               status);
        }
    }
    __atomic_store_n(&op->call->reply, 1 + SMIPC_OUTCOME(received, status == SMIPC_TRUNCATED),
                     __ATOMIC_SEQ_CST);
    __atomic_store_n(&watch->semaphore, 1, __ATOMIC_SEQ_CST);
    op->call = NULL;
    if (!plan->is_captured) {
        destroy(op);
    }
}

static int take_doorbells(smipc_stream_t *stream)
{
    smipc_calls_t *calls = smipc_segment_at(stream->calls_chunk->address);
    int events = 0;

    for (; smipc_watch_failure(stream->watch) == SMIPC_FAILURE_NONE; events++) {
        uint64_t *doorbell = &calls->doorbell[stream->doorbells_taken % SMIPC_STREAM_STEPS];
        const uint64_t step = __atomic_load_n(doorbell, __ATOMIC_ACQUIRE);

        if (step == 0) {
            break;
        }
        __atomic_store_n(doorbell, 0, __ATOMIC_RELAXED);
        stream->doorbells_taken++;

        proxy_op_t *op = (proxy_op_t *)(uintptr_t)calls->call[step - 1].op;

        op->call = &calls->call[step - 1];
        start(op);
    }
    return events;
}

/* A message that comes after the failure must not land in a buffer that the program has back. */
static void cancel_receives(smipc_stream_t *stream)
{
    proxy_op_t *op = NULL;

    ucs_list_for_each(op, &stream->proxy_ops, link)
    {
        if (op->call != NULL && op->plan.receives) {
            smipc_p2p_cancel(&op->request);
        }
    }
}

static void cancel_withdrawn_rivals(void)
{
    proxy_op_t *op = NULL;

    ucs_list_for_each(op, &rivals, rival_link)
    {
        if (__atomic_load_n(&op->call->is_withdrawn, __ATOMIC_RELAXED) != 0) {
            smipc_p2p_cancel(&op->request);
        }
    }
}

static void drop_ops_of_gone_graphs(smipc_stream_t *stream)
{
    proxy_op_t *op = NULL;
    proxy_op_t *next = NULL;

    ucs_list_for_each_safe(op, next, &stream->proxy_ops, link)
    {
        if (op->graph != NULL && op->graph->is_gone && op->call == NULL) {
            destroy(op);
        }
    }
}

int smipc_proxy_serve(void)
{
    static uint64_t known_gone;
    const uint64_t gone = smipc_graphs_gone;
    smipc_stream_t *stream = NULL;
    smipc_stream_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(stream, next, &smipc_calling_streams, calling_link)
    {
        events += take_doorbells(stream);
        if (smipc_watch_failure(stream->watch) != SMIPC_FAILURE_NONE) {
            cancel_receives(stream);
            smipc_stream_notices_send(stream);
        }
        if (gone != known_gone) {
            drop_ops_of_gone_graphs(stream);
        }
    }
    known_gone = gone;
    cancel_withdrawn_rivals();
    for (; smipc_list_has_items(&done_ops); events++) {
        finish(ucs_list_extract_head(&done_ops, proxy_op_t, done_link));
    }
    return events;
}

bool smipc_proxy_find_receive(const smipc_stream_comm_t *comm, smipc_receive_test_t *test)
{
    const proxy_op_t *op = NULL;

    ucs_list_for_each(op, &comm->stream->proxy_ops, link)
    {
        if (op->call != NULL && op->plan.comm == comm && op->plan.receives &&
            op->request.posted_on == comm->comm && test(comm, op->plan.rank, op->plan.tag)) {
            return true;
        }
    }
    return false;
}

bool smipc_proxy_drop(smipc_stream_comm_t *comm)
{
    proxy_op_t *op = NULL;
    proxy_op_t *next = NULL;
    bool is_quiet = true;

    smipc_proxy_progress();
    ucs_list_for_each_safe(op, next, &comm->stream->proxy_ops, link)
    {
        if (op->plan.comm == comm && op->call == NULL) {
            destroy(op);
        } else if (op->plan.comm == comm) {
            is_quiet = false;
        }
    }
    return smipc_stream_notices_drop(comm) && is_quiet;
}
