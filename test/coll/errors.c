/* A collective that fails must end on every rank, say so wherever the result is wrong, and leave
 * the communicator fit for the next. Option: count=N, the elements of a block. */
#include "config.h"

#include "coll/counts.h"
#include "coll/draw.h"
#include "gpu/common.h"

#include <stdio.h>
#include <string.h>

enum {
    RULE_SIZE = 64
};

static int block_count(void)
{
    return (int)test_number_option("count", 2 * MANY);
}

static int sum_of(int value)
{
    CHECK_MPI(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    return value;
}

static trial_t draw(collective_t collective, int turn)
{
    trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, collective, (form_t)(turn % FORMS),
                                block_count());
    trial.send_memory = trial.receive_memory = turn % 2 ? TEST_POOL : TEST_DEVICE;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    return trial;
}

static int launch_and_wait(void)
{
    const int error = trial_launch(workspace);
    return MPI_SUCCESS != error ? error : trial_wait(workspace);
}

static void expect_recovery(int turn)
{
    const trial_t trial = draw(ALLREDUCE, turn);
    const counts_t added = counts_of_trial(workspace, &trial);
    CHECK_EQ(added.direct_collectives + added.hierarchical_collectives, 1);
}

/* The last rank's count is too small. */
static void test_mismatched_counts(void)
{
    static const collective_t collectives[] = {
        ALLREDUCE, REDUCE_SCATTER_BLOCK, SCAN, BCAST, ALLGATHER, ALLTOALL};
    for (int turn = 0; turn < 3 * (int)TEST_COUNT(collectives); turn++) {
        trial_t trial = draw(collectives[turn / 3], turn);
        const bool is_short = test_rank == test_ranks - 1;
        trial.root = 0;
        trial.count = is_short ? trial.count / 3 : trial.count;
        trial_prepare(workspace, &trial);
        const int error = launch_and_wait();
        if (is_short || trial.collective >= FIRST_REDUCTION) {
            CHECK_MPI_ERROR(error, MPI_ERR_TRUNCATE);
        }
        trial_expect_margins(workspace);
        trial_abandon(workspace);
        expect_recovery(turn);
    }
}

/* Returns whether any rank has had an error. */
static bool run_failing(const trial_t *trial, const char *rule, int failing_rank)
{
    trial_prepare(workspace, trial);
    FAKE(fakecuda_fail, test_rank == failing_rank ? rule : "");
    const int error = launch_and_wait();
    FAKE(fakecuda_fail, "");
    CHECK_MSG(MPI_SUCCESS != error || trial_has_result(workspace),
              "a wrong result and no error, with %s on rank %d", rule, failing_rank);
    trial_abandon(workspace);
    return 0 != sum_of(MPI_SUCCESS != error);
}

/* Each call fails from the start, and from midway on. Some have a fallback. */
static void test_failing_calls(void)
{
    static const char *const names[] = {"cuIpcGetMemHandle", "cuIpcOpenMemHandle", "cuMemAlloc",
                                        "cuMemHostRegister", "cuLaunchKernel",     "cuMemcpyAsync",
                                        "cuCtxPushCurrent"};
    static const collective_t collectives[] = {ALLREDUCE, ALLGATHER};
    bool has_failed = false;
    for (int turn = 0; turn < 8 * (int)TEST_COUNT(names); turn++) {
        char rule[RULE_SIZE];
        const trial_t trial = draw(collectives[turn / 2 % 2], turn);
        snprintf(rule, sizeof(rule), "%s:%d+", names[turn / 8], turn / 4 % 2 ? 3 : 1);
        has_failed |= run_failing(&trial, rule, below(&shared_random, test_ranks));
        if (7 == turn % 8) {
            expect_recovery(turn);
        }
    }
    CHECK(has_failed);
}

/* Addresses of which only the first page has memory, as after a free. Unlike freed ones, they
 * cannot be handed out again meanwhile. Returns the end of that page. */
static uint8_t *create_cliff(void)
{
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const size_t page = 2 * MIB;
    CUmemGenericAllocationHandle handle = 0;
    CUdeviceptr address = 0;
    test_cuda_context();
    CU(cuMemAddressReserve, &address, 8 * page, 0, 0, 0);
    CU(cuMemCreate, &handle, page, &properties, 0);
    CU(cuMemMap, address, page, 0, handle, 0);
    CU(cuMemRelease, handle);
    CU(cuMemSetAccess, address, page, &access, 1);
    return gpu_pointer(address + page);
}

static void fail_on_last_rank(trial_t trial, void *address, bool is_sent, bool must_all_fail)
{
    const bool is_last = test_rank == test_ranks - 1;
    trial.root = test_ranks - 1;
    trial.has_data = true;
    if (is_last) {
        *(is_sent && BCAST != trial.collective ? &trial.bad_send : &trial.bad_receive) = address;
    }
    trial_prepare(workspace, &trial);
    const int error = launch_and_wait();
    /* These may give the last rank no result. */
    const bool may_be_empty =
        !is_sent && (SCATTERV == trial.collective || REDUCE_SCATTER == trial.collective);
    if (may_be_empty && 0 == sum_of(is_last && MPI_SUCCESS != error)) {
        CHECK_MPI(error);
    } else if (is_last) {
        CHECK_MPI_ERROR(error, MPI_ERR_BUFFER);
    } else if (must_all_fail || !trial_has_result(workspace)) {
        CHECK_MPI_ERROR(error, MPI_ERR_OTHER);
    }
    trial_abandon(workspace);
}

/* Where the ranks agree on the path, all must fail. Elsewhere those that get none of the last
 * rank's data may succeed. Option: path=direct|hierarchical|staged|beside-host. */
static void test_bad_buffers(void)
{
    const char *path = test_option("path", "direct");
    const bool is_beside_host = 0 == strcmp(path, "beside-host");
    uint8_t *cliff = create_cliff();
    int turn = 0;
    FOR_EVERY_CALL(collective, form)
    {
        trial_t trial = draw(collective, (int)form);
        const bool has_hierarchy = BCAST == collective || ALLGATHER == collective ||
                                   REDUCE == collective || ALLREDUCE == collective ||
                                   REDUCE_SCATTER_BLOCK == collective;
        const bool must_all_fail = ALLREDUCE == collective || ALLTOALL == collective ||
                                   (0 == strcmp(path, "direct") && ALLTOALLW != collective) ||
                                   (0 == strcmp(path, "hierarchical") && has_hierarchy);
        if (is_beside_host && BLOCKING != form) {
            continue;
        }
        if (is_beside_host && 0 == test_rank) {
            trial.send_memory = trial.receive_memory = TEST_PAGEABLE;
        }
        if (0 == strcmp(path, "staged") && collective >= FIRST_REDUCTION) {
            trial.send_type = trial.receive_type = triples[TRIPLE_SHUFFLED];
            trial.op = op_add;
        }
        for (int side = 0; side < 2; side++) {
            fail_on_last_rank(trial, 0 == turn++ % 3 ? cliff - sizeof(int) : cliff, 0 == side,
                              must_all_fail);
        }
        trial_run(workspace, &trial);
    }
}

/* The buffer is freed between two starts. With an operator of the program's they are staged. */
static void test_freed_between_starts(void)
{
    const MPI_Op ops[] = {MPI_SUM, op_add};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < TEST_COUNT(ops); i++) {
        test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, 4 * MIB, 0);
        const call_t call = {ALLREDUCE,
                             PERSISTENT,
                             MPI_COMM_WORLD,
                             .op = ops[i],
                             .send = {.address = MPI_IN_PLACE},
                             .receive = {buffer.data, .counts = {block_count()},
                                         .types = {0 == i ? MPI_UNSIGNED : triples[TRIPLE_DENSE]}}};
        MPI_Request request = call_make(&call);
        CHECK_MPI(MPI_Start(&request));
        CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
        if (0 == test_rank) {
            test_buffer_free(&buffer);
        }
        CHECK_MPI(MPI_Start(&request));
        CHECK_MPI_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE),
                        0 == test_rank ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
        if (MPI_REQUEST_NULL != request) {
            MPI_Request_free(&request);
        }
        if (0 != test_rank) {
            test_buffer_free(&buffer);
        }
    }
}

/* Nobody waits for these, on one rank. */
static void test_bad_local_buffers(void)
{
    uint8_t *cliff = create_cliff();
    uint8_t *good = cliff - MIB;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_MPI_ERROR(MPI_Reduce_local(cliff, good, FEW, MPI_INT, MPI_SUM), MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(MPI_Reduce_local(good, cliff - sizeof(int), FEW, triples[TRIPLE_DENSE], op_add),
                    MPI_ERR_BUFFER);
    CHECK_MPI_ERROR(MPI_Allreduce(cliff, good, FEW, MPI_INT, MPI_SUM, MPI_COMM_SELF),
                    MPI_ERR_BUFFER);
}

/* Rank 0's request is Open MPI's own, and cannot be given the error. It must not succeed. */
static void test_bad_buffer_beside_host_request(void)
{
    int host[FEW] = {0};
    call_complete(&(call_t){ALLREDUCE, NONBLOCKING, MPI_COMM_WORLD, .op = MPI_SUM,
                            .send = {.address = MPI_IN_PLACE},
                            .receive = {0 == test_rank ? (void *)host : create_cliff(),
                                        .counts = {FEW}, .types = {MPI_INT}}});
    FAIL("the job went on");
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"bad_buffers", test_bad_buffers},
        {"bad_buffer_beside_host_request", test_bad_buffer_beside_host_request},
        {"bad_local_buffers", test_bad_local_buffers},
        {"freed_between_starts", test_freed_between_starts},
        {"failing_calls", test_failing_calls},
        {"mismatched_counts", test_mismatched_counts},
    };
    return trials_main(argc, argv, tests, TEST_COUNT(tests));
}
