#include "config.h"

#include "rma/server.h"

#include "gpu/gpu.h"
#include "gpu/scratch.h"
#include "rma/exposure.h"
#include "rma/tables.h"
#include "rma/task.h"
#include "rma/wire.h"
#include "util/free_list.h"

typedef enum stage {
    ARRIVED,
    AWAITING_TABLE,
    AWAITING_OPERANDS,
    WORKING,
    FINISHING /* its last messages */
} stage_t;

typedef struct service {
    ucs_list_link_t link;
    smipc_rma_request_t request;
    stage_t stage;
    smipc_status_t status;
    bool is_declined;
    bool has_scratch;
    smipc_node_t *nodes; /* while they are on their way */
    smipc_layout_t *layout;
    smipc_rma_exchange_t exchange;
    smipc_scratch_t scratch[SMIPC_RMA_ROLES]; /* an atomic's stand-ins for the origin's buffers */
    smipc_rma_task_t task;
} service_t;

static smipc_layout_t no_table;
static UCS_LIST_HEAD(services);
static smipc_free_list_t spare = {.object_size = sizeof(service_t)};

static void on_request(const smipc_arrival_t *arrival)
{
    service_t *service = smipc_free_list_get(&spare);

    memcpy(&service->request, arrival->header, arrival->header->size);
    service->stage = ARRIVED;
    service->status = SMIPC_OK;
    service->is_declined = service->has_scratch = false;
    service->nodes = NULL;
    service->layout = &no_table;
    smipc_rma_exchange_init(&service->exchange, smipc_rma_sender_of(arrival),
                            service->request.notice.value);
    ucs_list_add_tail(&services, &service->link);
}

void smipc_rma_server_start(void)
{
    smipc_rma_request_type = smipc_am_register(on_request);
}

void smipc_rma_server_stop(void)
{
    ucs_list_head_init(&services);
    smipc_free_list_clear(&spare);
}

static stage_t take_over(service_t *service)
{
    const smipc_rma_request_t *request = &service->request;
    const smipc_rma_member_t *origin = service->exchange.partner;
    smipc_window_t *window = origin->window;
    smipc_rma_task_t *task = &service->task;
    smipc_mapping_t *mapping = &task->ends[__builtin_ctz(request->action.roles)];

    smipc_rma_task_init(task, window, &request->action);
    if (window->context == NULL || smipc_gpu_of(window->context) != request->region.gpu ||
        !smipc_rma_reach(window, &request->action, service->layout, &task->target)) {
        service->is_declined = true;
    } else if (smipc_gpu_map(window->context, origin->peer->endpoint.local_rank, &request->region,
                             mapping) != SMIPC_MAPPED) {
        smipc_gpu_unmap(&task->target);
        service->is_declined = true;
    }
    return service->is_declined ? FINISHING : WORKING;
}

static stage_t await_table(service_t *service)
{
    const size_t size = service->request.nodes * sizeof(smipc_node_t);

    if (size != 0) {
        service->nodes = smipc_allocate_zeroed(size);

        const smipc_buffer_t table = smipc_host_buffer(service->nodes, size);

        smipc_rma_exchange_receive(&service->exchange, SMIPC_RMA_TABLE, &table);
    }
    return AWAITING_TABLE;
}

/* On the GPU where that spares the data a trip over the bus and back. */
static void take_scratch(smipc_scratch_t *scratch, const smipc_buffer_t *target)
{
    const bool suits_gpu = target->on_device && target->length > smipc_tuning.rma_cpu_max &&
                           target->length <= smipc_tuning.rma_scratch_max;

    smipc_scratch_take(scratch, suits_gpu ? target->memory.context : NULL, target->length,
                       (suits_gpu ? SMIPC_SCRATCH_DEVICE : 0) | SMIPC_SCRATCH_HOST);
}

static void give_back_scratch(service_t *service)
{
    for (int role = 0; role < SMIPC_RMA_ROLES && service->has_scratch; role++) {
        if (smipc_rma_has(&service->request.action, role)) {
            smipc_scratch_put(&service->scratch[role]);
        }
    }
}

/* The origin awaits its result even after a failure, and then gets an error. */
static stage_t send_result(service_t *service, const smipc_buffer_t *result)
{
    const smipc_buffer_t failure = {.status = service->status};

    if (smipc_rma_has(&service->request.action, SMIPC_RMA_RESULT)) {
        smipc_rma_exchange_send(&service->exchange, SMIPC_RMA_RESULT,
                                service->status == SMIPC_OK ? result : &failure);
    }
    return FINISHING;
}

/* `part` is the window's. A request that has failed receives into an empty one. */
static stage_t transfer(service_t *service, const smipc_buffer_t *part)
{
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        if (role != SMIPC_RMA_RESULT && smipc_rma_has(&service->request.action, role)) {
            smipc_rma_exchange_receive(&service->exchange, role, part);
        }
    }
    return send_result(service, part);
}

static stage_t await_operands(service_t *service)
{
    const smipc_rma_action_t *action = &service->request.action;
    smipc_window_t *window = service->exchange.partner->window;
    smipc_rma_task_t *task = &service->task;
    smipc_buffer_t part;

    if (service->nodes != NULL) {
        service->layout = smipc_rma_table_acquire(service->nodes, service->request.nodes);
    }
    if (service->status == SMIPC_OK &&
        !smipc_rma_own_part(window, action, service->layout, &part)) {
        service->status = SMIPC_OUT_OF_RANGE;
    }
    if (service->status != SMIPC_OK) {
        return transfer(service, &(smipc_buffer_t){0});
    }
    if (!smipc_rma_is_atomic(action)) {
        return transfer(service, &part);
    }
    smipc_rma_task_init(task, window, action);
    service->has_scratch = true;
    service->status = smipc_map_buffer(&part, &task->target) ? SMIPC_OK : SMIPC_GPU_FAILED;
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        smipc_scratch_t *scratch = &service->scratch[role];

        if (smipc_rma_has(action, role)) {
            take_scratch(scratch, &part);
            task->ends[role] = scratch->mapping;
            if (role != SMIPC_RMA_RESULT) {
                smipc_rma_exchange_receive(&service->exchange, role, &scratch->buffer);
            }
        }
    }
    return AWAITING_OPERANDS;
}

static bool is_delegated(const service_t *service)
{
    return (service->request.notice.header.flags & SMIPC_RMA_DELEGATED) != 0;
}

static stage_t work(service_t *service)
{
    if (service->status != SMIPC_OK) {
        smipc_rma_task_drop(&service->task);
    } else if (smipc_rma_task_advance(&service->task)) {
        service->status = service->task.status;
    } else {
        return WORKING;
    }
    return is_delegated(service) ? FINISHING
                                 : send_result(service, &service->scratch[SMIPC_RMA_RESULT].buffer);
}

static void finish(service_t *service)
{
    static bool has_warned;
    const smipc_rma_answer_t answer = {
        {smipc_rma_answer_type, service->is_declined ? SMIPC_RMA_DECLINED : 0, sizeof(answer)},
        service->status,
        service->request.operation};

    /* No call of this rank's would tell the cause. */
    if (service->status == SMIPC_GPU_FAILED && !has_warned) {
        has_warned = true;
        smipc_warn("one-sided-failed", smipc_gpu_last_error());
    }
    smipc_counters.rma_served += service->is_declined ? 0 : 1;
    smipc_rma_send(service->exchange.partner, &answer.header);
    give_back_scratch(service);
    if (service->layout != &no_table) {
        smipc_rma_table_release(service->layout);
    }
    ucs_list_del(&service->link);
    smipc_free_list_put(&spare, service);
}

/* True if it has reached another stage. */
static bool advance(service_t *service)
{
    const stage_t before = service->stage;

    while (service->exchange.in_flight == 0) {
        smipc_rma_note(&service->status, service->exchange.status);
        switch (service->stage) {
        case ARRIVED:
            service->stage = is_delegated(service) ? take_over(service) : await_table(service);
            break;
        case AWAITING_TABLE:
            service->stage = await_operands(service);
            break;
        case AWAITING_OPERANDS:
        case WORKING:
            service->stage = work(service);
            if (service->stage == WORKING) {
                return before != WORKING;
            }
            break;
        case FINISHING:
            finish(service);
            return true;
        }
    }
    return service->stage != before;
}

int smipc_rma_server_progress(void)
{
    service_t *service = NULL;
    service_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(service, next, &services, link)
    {
        events += advance(service);
    }
    return events;
}
