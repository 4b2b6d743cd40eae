/*
 * Every collective in every form against its host result.
 * Options: memory=KIND (device), seed=N.
 */
#include "config.h"

/* Open MPI 6 deprecates MPI_Info_get for a call that 4.1 lacks. */
#define OMPI_WANT_MPI_INTERFACE_WARNING 0

#include "coll/draw.h"
#include "coll/image.h"

#include <pthread.h>
#include <string.h>

enum {
    THREADS = 3,
    OUTSTANDING = 6,
};

static void test_plain(void)
{
    static const int counts[] = {0, 1, FEW, MANY};
    FOR_EVERY_CALL(collective, form)
    {
        for (size_t i = 0; i < 2 * TEST_COUNT(counts); i++) {
            trial_t trial =
                plain_trial(&shared_random, MPI_COMM_WORLD, collective, form, counts[i / 2]);
            trial.in_place = 0 != i % 2;
            trial_run(workspace, &trial);
        }
    }
}

static void test_derived_types(void)
{
    FOR_EVERY_CALL(collective, form)
    {
        for (int i = 0; i < 4; i++) {
            trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, collective, form,
                                        i < 2 ? FEW : MANY / 3);
            use_triples(&trial, &shared_random);
            trial.in_place = 0 != i % 2;
            trial_run(workspace, &trial);
        }
    }
}

static void test_odd_offsets(void)
{
    for (int i = 0; i < 4 * COLLECTIVES; i++) {
        const int count = i < 3 * COLLECTIVES ? 1 + below(&shared_random, 700) : 4 * MANY + 1;
        trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, i % COLLECTIVES,
                                    i < COLLECTIVES ? NONBLOCKING : BLOCKING, count);
        use_bytes(&trial);
        trial_run(workspace, &trial);
    }
}

static void test_megabytes(void)
{
    for (collective_t collective = 0; collective < COLLECTIVES; collective++) {
        const bool one_block = BCAST == collective || REDUCE == collective ||
                               ALLREDUCE == collective || collective >= SCAN;
        const int count = (3 << 20) / (int)sizeof(int) / (one_block ? 1 : test_ranks) + 3;
        for (form_t form = BLOCKING; form <= NONBLOCKING; form++) {
            trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, collective, form, count);
            trial.in_place = 0 == below(&shared_random, 3);
            trial_run(workspace, &trial);
        }
    }
}

static void test_operators(void)
{
    int turn = 0;
    for (const number_t *number = numbers; number < numbers + number_count; number++) {
        if (!number_is_available(number)) {
            continue;
        }
        for (size_t op = 0; op < predefined_op_count; op++) {
            for (int i = 0; i < 2 && 0 != (predefined_ops[op].classes & number->class); i++) {
                /* A blocking allreduce for each pair, and the other reductions in turn. */
                const int reductions = COLLECTIVES - FIRST_REDUCTION;
                trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, ALLREDUCE, BLOCKING,
                                            1 + below(&shared_random, 600));
                if (0 != i) {
                    trial.collective = (collective_t)(FIRST_REDUCTION + turn % reductions);
                    trial.form = (form_t)(turn++ / reductions % FORMS);
                }
                trial.send_type = trial.receive_type = number->type;
                trial.op = predefined_ops[op].op;
                trial.in_place = 0 == below(&shared_random, 3);
                trial.offset = type_extent(number->type) * (size_t)own_choice(&trial, 2, 3);
                trial_run(workspace, &trial);
            }
        }
    }
}

static void test_pools(void)
{
    for (int i = 0; i < 4 * COLLECTIVES; i++) {
        trial_t trial = random_trial(&shared_random, MPI_COMM_WORLD, i % COLLECTIVES,
                                     i < 2 * COLLECTIVES ? BLOCKING : NONBLOCKING);
        trial.send_memory = trial.receive_memory = i / COLLECTIVES % 2 ? TEST_POOL : TEST_VMM;
        trial_run(workspace, &trial);
    }
}

static bool cpu_can_touch(test_memory_t kind)
{
    return test_memory_is_host(kind) || TEST_MANAGED == kind;
}

static void run_on(trial_t *trial, test_memory_t send_memory, test_memory_t receive_memory)
{
    trial->send_memory = send_memory;
    trial->receive_memory = receive_memory;
    /* Between nodes, Open MPI 5 reads a gather's host send buffer with the receive type. */
    if (GATHER == trial->collective && cpu_can_touch(send_memory) &&
        cpu_can_touch(receive_memory)) {
        trial->send_type = trial->receive_type;
    }
    trial_run(workspace, trial);
}

static void test_mixed_memory(void)
{
    static const test_memory_t by_rank[] = {TEST_PAGEABLE, TEST_DEVICE, TEST_MANAGED};
    static const test_memory_t kinds[] = {TEST_PAGEABLE, TEST_PINNED, TEST_DEVICE,
                                          TEST_DEVICE,   TEST_POOL,   TEST_VMM};
    FOR_EVERY_CALL(collective, form)
    {
        trial_t trial = random_trial(&shared_random, MPI_COMM_WORLD, collective, form);
        run_on(&trial, by_rank[test_rank % 3], by_rank[test_rank % 3]);

        for (int i = 0; i < 2; i++) {
            trial = random_trial(&shared_random, MPI_COMM_WORLD, collective, form);
            trial.count = 0 == i ? trial.count : MANY;
            run_on(&trial, kinds[own_choice(&trial, 3, TEST_COUNT(kinds))],
                   kinds[own_choice(&trial, 4, TEST_COUNT(kinds))]);
        }
    }
}

static void test_subcommunicators(void)
{
    /* The second round reuses the context ids of the first. */
    for (int round = 0; round < 2; round++) {
        MPI_Comm comms[] = {
            split(test_rank % 2, test_rank, "parity"), split(0, -test_rank, "reversed"),
            split(test_rank <= round, test_rank, "halves"), MPI_COMM_WORLD, MPI_COMM_SELF};
        for (size_t i = 0; i < 60; i++) {
            const trial_t trial = any_trial(&shared_random, comms[i % TEST_COUNT(comms)]);
            trial_run(workspace, &trial);
        }
        for (size_t i = 0; MPI_COMM_WORLD != comms[i]; i++) {
            MPI_Comm_free(&comms[i]);
        }
    }
}

static void test_intercommunicator(void)
{
    if (test_ranks < 2) {
        test_skip("an intercommunicator needs two ranks");
    }
    MPI_Comm local = split(test_rank % 2, test_rank, "parity");
    MPI_Comm inter = MPI_COMM_NULL;
    MPI_Intercomm_create(local, 0, MPI_COMM_WORLD, 1 - test_rank % 2, 0, &inter);
    MPI_Comm_set_name(inter, "an intercommunicator");
    FOR_EVERY_CALL(collective, form)
    {
        for (int i = 0; i < 2 && collective < SCAN; i++) {
            trial_t trial = random_trial(&shared_random, inter, collective, form);
            if (0 != i && 0 == own_choice(&trial, 3, 2)) {
                trial.send_memory = trial.receive_memory = TEST_PAGEABLE;
            }
            trial_run(workspace, &trial);
        }
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&local);
}

/* Non-blocking collectives go on beneath a blocking one, and end in an order of each rank's own. */
static void test_outstanding(void)
{
    workspace_t *workspaces[OUTSTANDING];
    for (int i = 0; i < OUTSTANDING; i++) {
        workspaces[i] = workspace_create();
    }
    for (int round = 0; round < 8; round++) {
        for (int i = 0; i < OUTSTANDING; i++) {
            const collective_t collective = (round * OUTSTANDING + i) % COLLECTIVES;
            const trial_t trial =
                random_trial(&shared_random, MPI_COMM_WORLD, collective, NONBLOCKING);
            trial_start(workspaces[i], &trial);
        }
        const trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, ALLREDUCE, BLOCKING, FEW);
        trial_run(workspace, &trial);
        for (int i = 0; i < OUTSTANDING; i++) {
            trial_finish(workspaces[(i + test_rank) % OUTSTANDING]);
        }
    }
    for (int i = 0; i < OUTSTANDING; i++) {
        workspace_free(workspaces[i]);
    }
}

/* Rank 1 joins the collective only after a transfer whose other end, rank 0, is inside it. */
static void run_over_transfer(const trial_t *trial, const test_buffer_t *buffer, int sender)
{
    const int size = (int)buffer->size;
    MPI_Request request = MPI_REQUEST_NULL;
    if (test_rank == sender) {
        test_buffer_fill(buffer, trial->seed, buffer->size);
        MPI_Issend(buffer->data, size, MPI_BYTE, 1 - sender, 0, MPI_COMM_WORLD, &request);
    } else if (test_rank == 1 - sender) {
        MPI_Irecv(buffer->data, size, MPI_BYTE, sender, 0, MPI_COMM_WORLD, &request);
    }
    if (1 == test_rank) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    trial_run(workspace, trial);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (test_rank == 1 - sender) {
        test_buffer_expect(buffer, trial->seed, buffer->size);
    }
}

static void test_pending_transfer(void)
{
    if (test_ranks < 2) {
        test_skip("a pending transfer needs two ranks");
    }
    /* Rank 0 must take part in a transfer between host and GPU memory. */
    test_buffer_t buffer =
        test_buffer_alloc(0 == test_rank ? trial_memory : TEST_PAGEABLE, 1 << 20, 0);
    for (int i = 0; i < 2 * COLLECTIVES; i++) {
        const trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, i / 2, BLOCKING, MANY);
        run_over_transfer(&trial, &buffer, i % 2);
    }
    test_buffer_free(&buffer);
}

typedef struct {
    pthread_t thread;
    MPI_Comm comm;
    test_random_t random;
} worker_t;

static void *work(void *argument)
{
    worker_t *worker = argument;
    workspace_t *own = workspace_create();
    for (int i = 0; i < 50; i++) {
        const trial_t trial = any_trial(&worker->random, worker->comm);
        trial_run(own, &trial);
    }
    workspace_free(own);
    return NULL;
}

static void test_threads(void)
{
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    if (MPI_THREAD_MULTIPLE != level) {
        test_skip("needs threads=1");
    }
    worker_t workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i].comm = split(0, i % 2 ? -test_rank : test_rank, "a thread's own");
        workers[i].random.state = test_random_next(&shared_random);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        CHECK_EQ(pthread_join(workers[i].thread, NULL), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&workers[i].comm);
    }
}

/* Staged data would travel between the ranks as host messages. */
static void test_large_blocks_stay_on_gpu(void)
{
    FOR_EVERY_CALL(collective, form)
    {
        if (collective < FIRST_REDUCTION) {
            const unsigned long long before =
                test_counter_sum("single_copy_bytes") + test_counter_sum("pipeline_bytes");
            const trial_t trial =
                plain_trial(&shared_random, MPI_COMM_WORLD, collective, form, 16 * MANY);
            trial_run(workspace, &trial);
            CHECK_EQ(test_counter_sum("single_copy_bytes") + test_counter_sum("pipeline_bytes"),
                     before);
        }
    }
}

/* The program's preference holds beneath smipc, and reads back as it was written. */
static void test_preferences(void)
{
    static const char key[] = "ompi_comm_coll_preference";
    static const char *const preferences[] = {NULL, "basic", "tuned,^sm", "^tuned"};
    for (size_t i = 0; i < TEST_COUNT(preferences); i++) {
        MPI_Info info = MPI_INFO_NULL;
        MPI_Comm comm = MPI_COMM_NULL;
        char value[MPI_MAX_INFO_VAL + 1] = "";
        int is_set = false;
        MPI_Info_create(&info);
        if (NULL != preferences[i]) {
            MPI_Info_set(info, key, preferences[i]);
        }
        MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
        MPI_Info_free(&info);
        for (collective_t collective = 0; collective < COLLECTIVES; collective++) {
            const trial_t trial = plain_trial(&shared_random, comm, collective, BLOCKING, FEW);
            trial_run(workspace, &trial);
        }
        MPI_Comm_get_info(comm, &info);
        MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &is_set);
        CHECK_EQ(is_set, NULL != preferences[i]);
        CHECK_MSG(!is_set || 0 == strcmp(value, preferences[i]), "the preference is %s", value);
        MPI_Info_free(&info);
        MPI_Comm_free(&comm);
    }
}

/* han finds out in a communicator's first collective whether it can serve, whichever that is. */
static void test_first_calls(void)
{
    for (collective_t first = 0; first <= COLLECTIVES; first++) {
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        if (COLLECTIVES == first) {
            MPI_Barrier(comm);
        }
        for (int i = 0; i < 2; i++) {
            const trial_t trial =
                plain_trial(&shared_random, comm, first % COLLECTIVES, BLOCKING, i ? MANY : FEW);
            trial_run(workspace, &trial);
        }
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"plain", test_plain},
        {"derived_types", test_derived_types},
        {"odd_offsets", test_odd_offsets},
        {"megabytes", test_megabytes},
        {"operators", test_operators},
        {"pools", test_pools},
        {"mixed_memory", test_mixed_memory},
        {"subcommunicators", test_subcommunicators},
        {"intercommunicator", test_intercommunicator},
        {"outstanding", test_outstanding},
        {"pending_transfer", test_pending_transfer},
        {"threads", test_threads},
        {"large_blocks_stay_on_gpu", test_large_blocks_stay_on_gpu},
        {"preferences", test_preferences},
        {"first_calls", test_first_calls},
    };
    return trials_main(argc, argv, tests, TEST_COUNT(tests));
}
