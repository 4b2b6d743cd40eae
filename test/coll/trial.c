#include "config.h"

#include "coll/model.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_BUFFER = 1 << 20
};

struct workspace {
    test_buffer_t send[TEST_MEMORY_KINDS];
    test_buffer_t receive[TEST_MEMORY_KINDS];
    trial_t trial;
    model_t model;
    call_t call;
    MPI_Request request;
};

workspace_t *workspace_create(void)
{
    return test_calloc(1, sizeof(workspace_t));
}

static void release(test_buffer_t *buffer)
{
    if (0 != buffer->size) {
        test_buffer_free(buffer);
    }
}

void workspace_free(workspace_t *workspace)
{
    for (test_memory_t kind = 0; kind < TEST_MEMORY_KINDS; kind++) {
        release(&workspace->send[kind]);
        release(&workspace->receive[kind]);
    }
    free(workspace);
}

static void *upload(const image_t *image, test_buffer_t *buffers, test_memory_t kind)
{
    if (buffers[kind].size < image->size) {
        release(&buffers[kind]);
        buffers[kind] = test_buffer_alloc(kind, image->size + SMALLEST_BUFFER, 0);
    }
    return image_upload(image, &buffers[kind]);
}

static void describe(const trial_t *trial, const char *step)
{
    static const char *const forms[] = {"blocking", "non-blocking", "persistent"};
    char type[MPI_MAX_OBJECT_NAME];
    char comm[MPI_MAX_OBJECT_NAME];
    int length = 0;
    MPI_Type_get_name(trial->receive_type, type, &length);
    MPI_Comm_get_name(trial->comm, comm, &length);
    const char *op = trial->op == op_compose ? "compose" : "add";
    for (size_t i = 0; i < predefined_op_count; i++) {
        op = predefined_ops[i].op == trial->op ? predefined_ops[i].name : op;
    }
    test_describe("%s of %s %s%s on %s, root %d, %d x %s (extent %zu), %s, %s to %s, offset %zu, "
                  "seed %llu",
                  step, forms[trial->form], collective_name(trial->collective),
                  trial->in_place ? " in place" : "", comm, trial->root, trial->count, type,
                  type_extent(trial->receive_type), op, test_memory_name(trial->send_memory),
                  test_memory_name(trial->receive_memory), trial->offset,
                  (unsigned long long)trial->seed);
}

static void load_round(workspace_t *workspace, int round)
{
    const trial_t *trial = &workspace->trial;
    model_t *model = &workspace->model;
    describe(trial, "start");
    *model = model_create(trial, round);
    void *send = upload(&model->send, workspace->send, trial->send_memory);
    void *receive = upload(&model->receive_before, workspace->receive, trial->receive_memory);
    send = NULL != trial->bad_send ? trial->bad_send : send;
    receive = NULL != trial->bad_receive ? trial->bad_receive : receive;
    if (0 == round) {
        call_t *call = &workspace->call;
        *call = model->call;
        call->send.address = MPI_IN_PLACE == call->send.address ? MPI_IN_PLACE : send;
        call->receive.address = MPI_IN_PLACE == call->receive.address ? MPI_IN_PLACE : receive;
    }
}

/* Makes what may differ in a right result equal to the model's. */
static image_t download_result(const workspace_t *workspace)
{
    const trial_t *trial = &workspace->trial;
    const model_t *model = &workspace->model;
    const image_t *expected = &model->receive_after;
    const image_t actual = image_download(expected, &workspace->receive[trial->receive_memory]);
    results_normalize(actual.origin, model->results, trial->receive_type);
    results_normalize(expected->origin, model->results, trial->receive_type);
    MPI_Aint lower_bound = 0;
    MPI_Aint extent = 0;
    MPI_Type_get_extent(trial->receive_type, &lower_bound, &extent);
    const ptrdiff_t end = lower_bound + (ptrdiff_t)model->results * extent;
    memcpy(actual.origin + end, expected->origin + end, model->unspecified);
    return actual;
}

bool trial_has_result(const workspace_t *workspace)
{
    image_t actual = download_result(workspace);
    const bool is_equal =
        0 == memcmp(actual.bytes, workspace->model.receive_after.bytes, actual.size);
    image_free(&actual);
    return is_equal;
}

static void complete_round(workspace_t *workspace)
{
    const trial_t *trial = &workspace->trial;
    model_t *model = &workspace->model;
    describe(trial, "receive buffer");
    int done = false;
    while (!done && 0 != trial->seed % 2) {
        MPI_Test(&workspace->request, &done, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&workspace->request, MPI_STATUS_IGNORE);

    image_t actual = download_result(workspace);
    test_bytes_expect(actual.bytes, model->receive_after.bytes, actual.size);
    image_free(&actual);

    describe(trial, "send buffer");
    image_expect(&model->send, &workspace->send[trial->send_memory]);
    model_free(model);
}

void trial_prepare(workspace_t *workspace, const trial_t *trial)
{
    workspace->trial = *trial;
    load_round(workspace, 0);
    workspace->request = PERSISTENT == trial->form ? call_make(&workspace->call) : MPI_REQUEST_NULL;
}

int trial_launch(workspace_t *workspace)
{
    describe(&workspace->trial, "call");
    if (PERSISTENT != workspace->trial.form) {
        return call_try(&workspace->call, &workspace->request);
    }
    return MPI_REQUEST_NULL != workspace->request ? MPI_Start(&workspace->request) : MPI_SUCCESS;
}

int trial_wait(workspace_t *workspace)
{
    return MPI_Wait(&workspace->request, MPI_STATUS_IGNORE);
}

void trial_expect_margins(const workspace_t *workspace)
{
    image_t actual = download_result(workspace);
    test_blank_expect(actual.bytes, IMAGE_MARGIN, "the front margin");
    test_blank_expect(actual.bytes + actual.size - IMAGE_MARGIN, IMAGE_MARGIN, "the rear margin");
    image_free(&actual);
}

void trial_abandon(workspace_t *workspace)
{
    if (MPI_REQUEST_NULL != workspace->request) {
        MPI_Request_free(&workspace->request);
    }
    model_free(&workspace->model);
}

void trial_start(workspace_t *workspace, const trial_t *trial)
{
    trial_prepare(workspace, trial);
    CHECK_MPI(trial_launch(workspace));
}

void trial_finish(workspace_t *workspace)
{
    complete_round(workspace);
    /* Open MPI 4.1 makes no request for some collectives that have no data. */
    if (MPI_REQUEST_NULL != workspace->request) {
        load_round(workspace, 1);
        MPI_Startall(1, &workspace->request);
        complete_round(workspace);
        MPI_Request_free(&workspace->request);
    }
}

void trial_run(workspace_t *workspace, const trial_t *trial)
{
    trial_start(workspace, trial);
    trial_finish(workspace);
}
