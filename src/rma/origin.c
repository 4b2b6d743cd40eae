#include "config.h"

#include "rma/origin.h"

#include "gpu/ipc.h"
#include "rma/epoch.h"
#include "rma/exposure.h"
#include "rma/task.h"
#include "rma/wire.h"
#include "util/free_list.h"

enum {
    TAG_SERIALS = INT32_MAX / SMIPC_RMA_MESSAGES
};

typedef enum route {
    DIRECT,    /* this process does it */
    DELEGATED, /* the GPU's owner does */
    SERVED     /* the target does */
} route_t;

typedef struct operation {
    ucs_list_link_t link;
    uint64_t serial;
    route_t route;
    bool is_answered;
    smipc_rma_answer_t answer;
    smipc_rma_access_t access;
    union {
        smipc_rma_task_t task;
        smipc_rma_exchange_t exchange;
    };
} operation_t;

static UCS_LIST_HEAD(busy_members);
static smipc_free_list_t spare = {.object_size = sizeof(operation_t)};

static void on_answer(const smipc_arrival_t *arrival)
{
    smipc_rma_answer_t answer;

    memcpy(&answer, arrival->header, sizeof(answer));

    operation_t *operation = (operation_t *)(uintptr_t)answer.operation;

    operation->answer = answer;
    operation->is_answered = true;
}

void smipc_rma_origin_start(void)
{
    smipc_rma_answer_type = smipc_am_register(on_answer);
}

void smipc_rma_origin_stop(void)
{
    ucs_list_head_init(&busy_members);
    smipc_free_list_clear(&spare);
}

static void init_request(smipc_rma_request_t *request, operation_t *operation,
                         smipc_rma_member_t *server)
{
    const smipc_window_t *window = server->window;
    const uint32_t first_tag = (uint32_t)(operation->serial % TAG_SERIALS * SMIPC_RMA_MESSAGES);

    request->notice =
        (smipc_rma_notice_t){{smipc_rma_request_type, 0, offsetof(smipc_rma_request_t, region)},
                             (uint32_t)server->info.context,
                             window->rank,
                             first_tag};
    request->operation = (uintptr_t)operation;
    request->action = operation->access.action;
    request->nodes = request->action.shape.roots != 0 ? operation->access.layout->node_count : 0;
    operation->is_answered = false;
    smipc_rma_exchange_init(&operation->exchange, server, first_tag);
}

static void ask_target(operation_t *operation, smipc_rma_member_t *target)
{
    const smipc_rma_access_t *access = &operation->access;
    smipc_rma_exchange_t *exchange = &operation->exchange;
    smipc_rma_request_t request;

    operation->route = SERVED;
    init_request(&request, operation, target);
    smipc_rma_send(target, &request.notice.header);
    if (request.nodes != 0) {
        const smipc_buffer_t table =
            smipc_host_buffer(access->layout->nodes, request.nodes * sizeof(smipc_node_t));

        smipc_rma_exchange_send(exchange, SMIPC_RMA_TABLE, &table);
    }
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        if (smipc_rma_has(&access->action, role)) {
            (role == SMIPC_RMA_RESULT ? smipc_rma_exchange_receive : smipc_rma_exchange_send)(
                exchange, role, &access->buffers[role]);
        }
    }
}

static bool delegate(operation_t *operation, const smipc_rma_member_t *target)
{
    const smipc_rma_action_t *action = &operation->access.action;
    const smipc_buffer_t *buffer = &operation->access.buffers[__builtin_ctz(action->roles)];
    const smipc_window_t *window = target->window;
    smipc_rma_request_t request;

    if (window->worker == SMIPC_RMA_NO_RANK || target->control == NULL ||
        __builtin_popcount(action->roles) != 1 || action->shape.roots != 0 || !buffer->on_device) {
        return false;
    }

    smipc_rma_member_t *worker = &window->members[window->worker];
    const size_t uses =
        smipc_gpu_export(buffer, worker->peer->endpoint.local_rank, &request.region);

    if (!smipc_is_worth_mapping(buffer, uses) || smipc_is_fresh(buffer->length, uses)) {
        return false;
    }
    operation->route = DELEGATED;
    init_request(&request, operation, worker);
    request.notice.header.flags = SMIPC_RMA_DELEGATED;
    request.notice.header.size = sizeof(request);
    smipc_rma_send(worker, &request.notice.header);
    return true;
}

static void do_without_worker(operation_t *operation, smipc_rma_member_t *target)
{
    const smipc_rma_access_t *access = &operation->access;
    smipc_rma_task_t *task = &operation->task;

    smipc_rma_task_init(task, target->window, &access->action);
    if (!smipc_rma_reach(target->window, &access->action, access->layout, &task->target)) {
        ask_target(operation, target);
        return;
    }
    operation->route = DIRECT;
    for (int role = 0; role < SMIPC_RMA_ROLES; role++) {
        if (smipc_rma_has(&access->action, role) &&
            !smipc_map_buffer(&access->buffers[role], &task->ends[role])) {
            task->status = SMIPC_GPU_FAILED;
        }
    }
}

static void finish(operation_t *operation, smipc_rma_member_t *target, smipc_status_t status)
{
    smipc_rma_outcome_t *outcome = operation->access.outcome;

    ++*(operation->route == DIRECT      ? &smipc_counters.rma_direct
        : operation->route == DELEGATED ? &smipc_counters.rma_delegated
                                        : &smipc_counters.rma_by_target);
    if (outcome != NULL) {
        outcome->status = status;
        atomic_store_explicit(&outcome->is_known, true, memory_order_release);
    } else if (status != SMIPC_OK && target->failure == SMIPC_OK) {
        target->failure = status;
        target->window->failed_members++;
    }
    target->started_count--;
    target->window->operations--;
    ucs_list_del(&operation->link);
    smipc_free_list_put(&spare, operation);
}

static smipc_status_t answered_status(const operation_t *operation)
{
    const smipc_status_t theirs = (smipc_status_t)operation->answer.status;

    if (theirs == SMIPC_OUT_OF_RANGE) {
        return theirs;
    }
    return operation->exchange.status != SMIPC_OK ? operation->exchange.status
           : theirs != SMIPC_OK                   ? SMIPC_PEER_FAILED
                                                  : SMIPC_OK;
}

/* True if it has ended. */
static bool advance(operation_t *operation, smipc_rma_member_t *target)
{
    if (operation->route == DELEGATED && operation->is_answered &&
        (operation->answer.header.flags & SMIPC_RMA_DECLINED) != 0) {
        do_without_worker(operation, target);
    }
    if (operation->route != DIRECT) {
        if (!operation->is_answered || operation->exchange.in_flight != 0) {
            return false;
        }
        finish(operation, target, answered_status(operation));
        return true;
    }
    if (operation->task.status != SMIPC_OK) {
        smipc_rma_task_drop(&operation->task);
    } else if (!smipc_rma_task_advance(&operation->task)) {
        return false;
    }
    finish(operation, target, operation->task.status);
    return true;
}

/* This alone keeps atomics in order, whichever processes carry them out. */
static bool must_wait_its_turn(const smipc_rma_action_t *action, const smipc_rma_member_t *target)
{
    const operation_t *earlier = NULL;

    if (!smipc_rma_is_atomic(action)) {
        return false;
    }
    ucs_list_for_each(earlier, &target->started, link)
    {
        const smipc_rma_action_t *other = &earlier->access.action;

        if (smipc_rma_is_atomic(other) && smipc_rma_overlap(action, other)) {
            return true;
        }
    }
    return false;
}

static int start_queued(smipc_rma_member_t *target)
{
    int count = 0;

    for (; smipc_list_has_items(&target->queued); count++) {
        operation_t *operation = ucs_list_head(&target->queued, operation_t, link);

        if (target->started_count >= smipc_tuning.rma_in_flight || !smipc_rma_is_open(target) ||
            must_wait_its_turn(&operation->access.action, target)) {
            break;
        }
        smipc_list_move_to_tail(&target->started, &operation->link);
        target->started_count++;
        if (!delegate(operation, target)) {
            do_without_worker(operation, target);
        }
        advance(operation, target);
    }
    return count;
}

int smipc_rma_origin_progress(void)
{
    smipc_rma_member_t *member = NULL;
    smipc_rma_member_t *next_member = NULL;
    operation_t *operation = NULL;
    operation_t *next = NULL;
    int events = 0;

    ucs_list_for_each_safe(member, next_member, &busy_members, busy_link)
    {
        ucs_list_for_each_safe(operation, next, &member->started, link)
        {
            events += advance(operation, member);
        }
        events += start_queued(member);
        if (smipc_rma_is_flushed(member, UINT64_MAX)) {
            smipc_list_remove(&member->busy_link);
        }
    }
    return events;
}

/* Makes the addresses the target's. False if they leave its window. */
static bool locate(smipc_rma_access_t *access, const smipc_rma_member_t *target)
{
    smipc_rma_action_t *action = &access->action;
    int64_t offset = 0;

    if (__builtin_mul_overflow(access->displacement, (int64_t)target->info.unit, &offset)) {
        return false;
    }

    const uint64_t address = target->info.base + (uint64_t)offset;

    action->origin += address;
    action->lowest += address;
    action->highest += address;
    return smipc_rma_is_in_range(target->window, action);
}

smipc_status_t smipc_rma_issue(smipc_window_t *window, const smipc_rma_access_t *access)
{
    smipc_rma_member_t *target = &window->members[access->action.target];

    if (!smipc_rma_may_access(target)) {
        return SMIPC_WRONG_EPOCH;
    }
    if (access->action.length == 0) {
        if (access->outcome != NULL) {
            *access->outcome = (smipc_rma_outcome_t){SMIPC_OK, true};
        }
        return SMIPC_OK;
    }

    operation_t *operation = smipc_free_list_get(&spare);

    operation->access = *access;
    if (!locate(&operation->access, target)) {
        smipc_free_list_put(&spare, operation);
        return SMIPC_OUT_OF_RANGE;
    }
    operation->serial = ++window->last_serial;
    window->operations++;
    smipc_rma_note_access(target, access->outcome != NULL);
    ucs_list_add_tail(&target->queued, &operation->link);
    start_queued(target);
    if (smipc_rma_is_flushed(target, UINT64_MAX)) {
        smipc_list_remove(&target->busy_link);
    } else {
        smipc_list_add_once(&busy_members, &target->busy_link);
    }
    return SMIPC_OK;
}

bool smipc_rma_is_flushed(const smipc_rma_member_t *member, uint64_t serial)
{
    const ucs_list_link_t *oldest =
        smipc_list_has_items(&member->started) ? &member->started : &member->queued;

    return !smipc_list_has_items(oldest) ||
           ucs_list_head(oldest, operation_t, link)->serial > serial;
}

bool smipc_rma_is_all_flushed(const smipc_window_t *window, uint64_t serial)
{
    const smipc_rma_member_t *member = NULL;

    ucs_list_for_each(member, &busy_members, busy_link)
    {
        if (member->window == window && !smipc_rma_is_flushed(member, serial)) {
            return false;
        }
    }
    return true;
}

smipc_status_t smipc_rma_take_failure(smipc_rma_member_t *member)
{
    const smipc_status_t status = member->failure;

    member->window->failed_members -= status != SMIPC_OK ? 1 : 0;
    member->failure = SMIPC_OK;
    return status;
}

smipc_status_t smipc_rma_take_any_failure(smipc_window_t *window)
{
    smipc_status_t status = SMIPC_OK;

    for (int rank = 0; window->failed_members != 0; rank++) {
        smipc_rma_note(&status, smipc_rma_take_failure(&window->members[rank]));
    }
    return status;
}
