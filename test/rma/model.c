/* Random epochs of every kind, against the images of rma/plan.h. Options: seed, windows, epochs,
 * size, flavor (or "any"), and the lists `memory` and `origin`, of which each rank draws kinds. */
#include "config.h"

#include "rma/common.h"
#include "rma/plan.h"

#include <stdlib.h>
#include <string.h>

typedef enum {
    FENCE,
    POST_AND_START,
    LOCKS,
    LOCK_ALL,
    STYLES
} style_t;

typedef struct {
    plan_t plan;
    rma_window_t window;
    test_buffer_t arenas[PLAN_ARENAS];
    test_random_t own; /* for choices that the other ranks need not know */
    MPI_Request *requests;
    int request_count;
    bool is_in_fence;
} model_t;

typedef struct {
    void *address;
    int count;
    MPI_Datatype type;
} side_t;

static bool chance(test_random_t *random, uint64_t one_in)
{
    return test_random_below(random, one_in) == 0;
}

static side_t open_side(const model_t *model, const plan_operation_t *operation,
                        const plan_side_t *side)
{
    side_t opened = {.address = model->arenas[side->arena].data + side->offset,
                     .type = plan_element(operation)};

    if (side->block != 0) {
        opened.type = plan_type(operation, side, &opened.count);
    }
    return opened;
}

/* At once, while the operation may still need it. */
static void close_side(side_t *side, const plan_operation_t *operation)
{
    if (side->type != plan_element(operation)) {
        MPI_Type_free(&side->type);
    }
}

#define SIDE(side) (side).address, (side).count, (side).type
#define TARGET operation->target, at, window.count, window.type
#define EITHER(plain, with_request, ...)                                                           \
    (request != NULL ? with_request(__VA_ARGS__, win, request) : plain(__VA_ARGS__, win))

static void issue(model_t *model, const plan_operation_t *operation, bool is_passive)
{
    MPI_Win win = model->window.win;
    const MPI_Aint at = rma_at(&model->window, operation->target, operation->window.offset);
    MPI_Request *request =
        is_passive && operation->has_request ? &model->requests[model->request_count++] : NULL;
    side_t window = open_side(model, operation, &operation->window);
    side_t operand = open_side(model, operation, &operation->operand);
    side_t result = open_side(model, operation, &operation->result);

    switch (operation->verb) {
    case PLAN_PUT:
        EITHER(MPI_Put, MPI_Rput, SIDE(operand), TARGET);
        break;
    case PLAN_GET:
        EITHER(MPI_Get, MPI_Rget, SIDE(result), TARGET);
        break;
    case PLAN_ACCUMULATE:
        EITHER(MPI_Accumulate, MPI_Raccumulate, SIDE(operand), TARGET, operation->op);
        break;
    case PLAN_GET_ACCUMULATE:
        EITHER(MPI_Get_accumulate, MPI_Rget_accumulate, SIDE(operand), SIDE(result), TARGET,
               operation->op);
        break;
    case PLAN_FETCH_AND_OP:
        MPI_Fetch_and_op(operand.address, result.address, window.type, operation->target, at,
                         operation->op, win);
        break;
    case PLAN_COMPARE_AND_SWAP:
        MPI_Compare_and_swap(operand.address,
                             open_side(model, operation, &operation->comparand).address,
                             result.address, window.type, operation->target, at, win);
        break;
    }
    close_side(&window, operation);
    close_side(&operand, operation);
    close_side(&result, operation);
}

/* On one target, or with MPI_ANY_SOURCE on all. */
static void issue_own(model_t *model, int target, bool is_passive)
{
    for (size_t i = 0; i < model->plan.count; i++) {
        const plan_operation_t *operation = &model->plan.operations[i];

        if (operation->origin != test_rank ||
            (target != MPI_ANY_SOURCE && target != operation->target)) {
            continue;
        }
        issue(model, operation, is_passive);
        if (is_passive && chance(&model->own, 8)) {
            (chance(&model->own, 2) ? MPI_Win_flush : MPI_Win_flush_local)(operation->target,
                                                                           model->window.win);
        }
    }
}

static void expect_image(const test_buffer_t *buffer, const uint8_t *image)
{
    uint8_t *actual = test_buffer_snapshot(buffer);

    test_bytes_expect(actual, image, buffer->size);
    free(actual);
}

static void expect_results(const model_t *model)
{
    for (int arena = 0; arena < PLAN_ARENAS; arena++) {
        expect_image(&model->arenas[arena], model->plan.after[arena]);
    }
}

static void wait_for_requests(model_t *model)
{
    MPI_Waitall(model->request_count, model->requests, MPI_STATUSES_IGNORE);
    model->request_count = 0;
}

static void run_fence(model_t *model, bool is_next_a_fence)
{
    if (!model->is_in_fence) {
        MPI_Win_fence(chance(&model->plan.random, 2) ? MPI_MODE_NOPRECEDE : 0, model->window.win);
    }
    issue_own(model, MPI_ANY_SOURCE, false);
    MPI_Win_fence(is_next_a_fence ? 0 : MPI_MODE_NOSUCCEED, model->window.win);
    model->is_in_fence = is_next_a_fence;
}

/* The ranks that this one accesses, or that access it. */
static MPI_Group partners(const plan_t *plan, bool are_targets)
{
    int *ranks = test_calloc((size_t)test_ranks, sizeof(int));
    int count = 0;
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group group = MPI_GROUP_NULL;

    for (int rank = test_ranks - 1; rank >= 0; rank--) {
        bool is_partner = false;

        for (size_t i = 0; i < plan->count; i++) {
            is_partner |= plan->operations[i].origin == (are_targets ? test_rank : rank) &&
                          plan->operations[i].target == (are_targets ? rank : test_rank);
        }
        ranks[count] = rank;
        count += is_partner;
    }
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    free(ranks);
    return group;
}

static void run_post_and_start(model_t *model)
{
    MPI_Win win = model->window.win;
    MPI_Group origins = partners(&model->plan, false);
    MPI_Group targets = partners(&model->plan, true);
    const int assertion = chance(&model->plan.random, 4) ? MPI_MODE_NOCHECK : 0;

    MPI_Win_post(origins, assertion, win);
    if (assertion != 0) {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_start(targets, assertion, win);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
    issue_own(model, MPI_ANY_SOURCE, false);
    MPI_Win_complete(win);
    if (chance(&model->own, 2)) {
        MPI_Win_wait(win);
        return;
    }
    for (int has_ended = 0; !has_ended;) {
        MPI_Win_test(win, &has_ended);
    }
}

static void run_locks(model_t *model)
{
    const int first = (int)test_random_below(&model->own, (uint64_t)test_ranks);

    for (int i = 0; i < test_ranks; i++) {
        const int target = (first + i) % test_ranks;

        MPI_Win_lock(chance(&model->own, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0,
                     model->window.win);
        issue_own(model, target, true);
        if (chance(&model->own, 2)) {
            wait_for_requests(model);
        }
        MPI_Win_unlock(target, model->window.win);
    }
}

static void run_lock_all(model_t *model)
{
    MPI_Win win = model->window.win;

    MPI_Win_lock_all(chance(&model->own, 2) ? MPI_MODE_NOCHECK : 0, win);
    issue_own(model, MPI_ANY_SOURCE, true);
    if (chance(&model->own, 2)) {
        (chance(&model->own, 2) ? MPI_Win_flush_all : MPI_Win_flush_local_all)(win);
        expect_results(model);
        MPI_Win_sync(win);
    }
    MPI_Win_unlock_all(win);
}

static void run_epoch(model_t *model, style_t style, bool is_next_a_fence)
{
    plan_next_epoch(&model->plan);
    model->requests = test_calloc(model->plan.count + 1, sizeof(MPI_Request));
    for (int arena = 0; arena < PLAN_ARENAS; arena++) {
        test_buffer_write(&model->arenas[arena], 0, model->plan.before[arena],
                          model->plan.arena_size);
    }
    if (style == FENCE) {
        run_fence(model, is_next_a_fence);
    } else if (style == POST_AND_START) {
        run_post_and_start(model);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        (style == LOCKS ? run_locks : run_lock_all)(model);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    expect_results(model); /* even of the requests that nobody has waited for */
    wait_for_requests(model);
    free((void *)model->requests);
    if (!model->is_in_fence) {
        expect_image(&model->window.memory, model->plan.windows[test_rank]);
    }
}

static void check_window(uint64_t seed, size_t size)
{
    const uint64_t epochs = test_number_option("epochs", 20);
    model_t model = {.plan = plan_create(seed, size), .own = {seed + 1 + (uint64_t)test_rank}};
    const rma_flavor_t flavor = strcmp(test_option("flavor", ""), "any") == 0
                                    ? (rma_flavor_t)(seed % 5 % RMA_FLAVORS)
                                    : rma_flavor();
    style_t style = FENCE;

    model.window =
        rma_window_create(flavor, rma_kind("memory", test_random_next(&model.own)), size);
    test_buffer_write(&model.window.memory, 0, model.plan.windows[test_rank], size);
    for (int arena = 0; arena < PLAN_ARENAS; arena++) {
        model.arenas[arena] = test_buffer_alloc(rma_kind("origin", test_random_next(&model.own)),
                                                model.plan.arena_size, 0);
    }
    for (uint64_t epoch = 0; epoch < epochs; epoch++) {
        const style_t next = (style_t)(test_random_below(&model.plan.random, STYLES + 1) % STYLES);

        test_describe(
            "seed=%llu windows=1: flavor %d, %s, origins %s and %s, epoch %llu, style %d",
            (unsigned long long)seed, (int)flavor, test_memory_name(model.window.memory.kind),
            test_memory_name(model.arenas[0].kind), test_memory_name(model.arenas[1].kind),
            (unsigned long long)epoch, (int)style);
        run_epoch(&model, style,
                  next == FENCE && epoch + 1 < epochs && chance(&model.plan.random, 2));
        style = next;
    }
    rma_window_free(&model.window);
    for (int arena = 0; arena < PLAN_ARENAS; arena++) {
        test_buffer_free(&model.arenas[arena]);
    }
    plan_destroy(&model.plan);
}

int main(int argc, char **argv)
{
    test_init(argc, argv);

    const uint64_t seed = test_number_option("seed", 1);

    for (uint64_t window = 0; window < test_number_option("windows", 3); window++) {
        check_window(seed + window, test_number_option("size", 65536));
    }
    test_finalize();
    return EXIT_SUCCESS;
}
