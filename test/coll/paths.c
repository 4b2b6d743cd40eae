/* Which path a collective takes, by the counters. With the option pinned=1, nothing can
 * be mapped. */
#include "config.h"

#include "coll/counts.h"
#include "coll/draw.h"
#include "coll/image.h"

#include <stdlib.h>

enum {
    MEGABYTE_OF_INTS = 1 << 18
};

static counts_t run_direct(trial_t *trial)
{
    trial->has_data = true;
    const counts_t added = counts_of_trial(workspace, trial);
    CHECK_EQ(added.direct_collectives, 1);
    CHECK_EQ(added.staged_collectives, 0);
    CHECK(added.fallback_coll_pinned <= test_number_option("pinned", 0));
    return added;
}

static void test_every_call(void)
{
    const unsigned long long pinned = test_counter_sum("fallback_coll_pinned");
    FOR_EVERY_CALL(collective, form)
    {
        for (int i = 0; i < 4 && ALLTOALLW != collective; i++) {
            trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, collective, form,
                                        i < 2 ? 1 + below(&shared_random, FEW) : 2 * MANY);
            trial.in_place = 0 != i % 2;
            trial.offset = sizeof(int) * (size_t)own_choice(&trial, 2, 4);
            use_any_gpu_memory(&trial);
            run_direct(&trial);
        }
    }
    CHECK_EQ(test_counter_sum("fallback_coll_pinned") > pinned, test_number_option("pinned", 0));
}

/* Moving data needs no operator, so any layout is direct. */
static void test_layouts(void)
{
    for (int i = 0; i < 2 * ALLTOALLW; i++) {
        trial_t trial = plain_trial(&shared_random, MPI_COMM_WORLD, (collective_t)(i / 2),
                                    (form_t)(i % FORMS), i % 2 ? MANY / 2 : FEW);
        use_triples(&trial, &shared_random);
        use_any_gpu_memory(&trial);
        trial.in_place = 0 == below(&shared_random, 3);
        run_direct(&trial);
    }
}

/* Its pages are with the CPU, which must not keep the other ranks' data off their GPUs. */
static void test_managed(void)
{
    for (int i = 0; i < COLLECTIVES; i++) {
        trial_t trial =
            plain_trial(&shared_random, MPI_COMM_WORLD, (collective_t)i, (form_t)(i % FORMS), MANY);
        trial.has_data = true;
        use_any_gpu_memory(&trial);
        if (0 == test_rank) {
            trial.send_memory = trial.receive_memory = TEST_MANAGED;
        }
        const counts_t added = counts_of_trial(workspace, &trial);
        CHECK_EQ(added.direct_collectives, ALLTOALLW != trial.collective);
    }
}

static void test_operators(void)
{
    const int reductions = COLLECTIVES - FIRST_REDUCTION;
    int turn = 0;
    for (const number_t *number = numbers; number < numbers + number_count; number++) {
        if (!number_is_available(number)) {
            continue;
        }
        for (size_t op = 0; op < predefined_op_count && number->width <= sizeof(double); op++) {
            if (0 == (predefined_ops[op].classes & number->class)) {
                continue;
            }
            trial_t trial = plain_trial(
                &shared_random, MPI_COMM_WORLD, (collective_t)(FIRST_REDUCTION + turn % reductions),
                (form_t)(turn / reductions % FORMS), 1 + below(&shared_random, 300));
            turn++;
            trial.send_type = trial.receive_type = number->type;
            trial.op = predefined_ops[op].op;
            trial.in_place = 0 == below(&shared_random, 3);
            use_any_gpu_memory(&trial);
            run_direct(&trial);
        }
    }
}

/* A pair's size is not a power of two, and its padding is the program's. */
static void test_pairs_in_rounds(void)
{
    for (const number_t *number = numbers; number < numbers + number_count; number++) {
        if (number->class >= NUMBER_INTEGER_PAIR && number->width <= sizeof(double)) {
            for (collective_t collective = FIRST_REDUCTION; collective < COLLECTIVES;
                 collective++) {
                trial_t trial =
                    plain_trial(&shared_random, MPI_COMM_WORLD, collective, BLOCKING, MANY);
                trial.send_type = trial.receive_type = number->type;
                trial.op = below(&shared_random, 2) ? MPI_MINLOC : MPI_MAXLOC;
                use_any_gpu_memory(&trial);
                run_direct(&trial);
            }
        }
    }
}

/* Only the rank whose memory needs it uses scratch. */
static void test_scratch(void)
{
    static const struct {
        test_memory_t memory;
        size_t offset;
        bool needs_scratch;
    } cases[] = {{TEST_DEVICE, 0, false}, {TEST_VMM_FD, 0, false}, {TEST_POOL_FD, 0, false},
                 {TEST_POOL, 0, true},    {TEST_VMM, 0, true},     {TEST_DEVICE, 1, true}};
    for (size_t i = 0; i < FORMS * TEST_COUNT(cases); i++) {
        const bool is_odd_one = (int)i % test_ranks == test_rank;
        trial_t trial =
            plain_trial(&shared_random, MPI_COMM_WORLD, ALLREDUCE, (form_t)(i % FORMS), MANY);
        if (is_odd_one) {
            trial.send_memory = trial.receive_memory = cases[i / FORMS].memory;
            trial.offset = cases[i / FORMS].offset;
        }
        CHECK_EQ(run_direct(&trial).scratch_collectives,
                 is_odd_one && cases[i / FORMS].needs_scratch);
    }
}

static void test_reduce_local(void)
{
    static const test_memory_t kinds[] = {TEST_DEVICE, TEST_POOL, TEST_VMM};
    int *values = test_calloc(MANY, sizeof(int));
    const size_t size = MANY * sizeof(int);
    for (int i = 0; i < MANY; i++) {
        values[i] = i;
    }
    for (size_t i = 0; i < TEST_COUNT(kinds); i++) {
        test_buffer_t in = test_buffer_alloc(kinds[i], size, 0);
        test_buffer_t inout = test_buffer_alloc(TEST_DEVICE, size, 0);
        test_buffer_write(&in, 0, values, size);
        test_buffer_write(&inout, 0, values, size);
        const counts_t before = counts_now();
        MPI_Reduce_local(in.data, inout.data, MANY, MPI_INT, MPI_SUM);
        const counts_t added = counts_since(&before);
        CHECK_EQ(added.staged_collectives, 0);
        CHECK(added.kernel_launches > 0);
        int *sums = (int *)test_buffer_snapshot(&inout);
        for (int j = 0; j < MANY; j++) {
            CHECK_EQ(sums[j], 2 * j);
        }
        free(sums);
        test_buffer_free(&in);
        test_buffer_free(&inout);
    }
    free(values);
}

/* A rank with host buffers has nothing to stage. */
static counts_t run_staged(const trial_t *trial)
{
    const counts_t added = counts_of_trial(workspace, trial);
    CHECK_EQ(added.direct_collectives, 0);
    CHECK_EQ(added.staged_collectives, !test_memory_is_host(trial->receive_memory));
    CHECK_EQ(added.fallback_coll_host_memory + added.fallback_coll_operator +
                 added.fallback_coll_communicator + added.fallback_coll_form,
             added.staged_collectives);
    return added;
}

static void test_reasons(void)
{
    MPI_Comm local = split(test_rank % 2, test_rank, "parity");
    MPI_Comm inter = MPI_COMM_NULL;
    MPI_Intercomm_create(local, 0, MPI_COMM_WORLD, 1 - test_rank % 2, 0, &inter);
    for (form_t form = 0; form < FORMS; form++) {
        const trial_t plain = plain_trial(&shared_random, MPI_COMM_WORLD, ALLREDUCE, form, FEW);
        trial_t trial = plain;
        if (1 == test_rank) {
            trial.send_memory = trial.receive_memory = TEST_PAGEABLE;
        }
        CHECK_EQ(run_staged(&trial).fallback_coll_host_memory, 1 != test_rank);

        trial = plain;
        trial.send_type = trial.receive_type = MPI_LONG_DOUBLE;
        CHECK_EQ(run_staged(&trial).fallback_coll_operator, 1);
        use_triples(&trial, &shared_random);
        CHECK_EQ(run_staged(&trial).fallback_coll_operator, 1);

        trial = plain_trial(&shared_random, inter, ALLREDUCE, form, FEW);
        CHECK_EQ(run_staged(&trial).fallback_coll_communicator, 1);

        trial = plain_trial(&shared_random, MPI_COMM_WORLD, ALLTOALLW, form, FEW);
        trial.in_place = trial.has_data = true;
        const counts_t added = counts_of_trial(workspace, &trial);
        CHECK_EQ(added.fallback_coll_form, added.staged_collectives);
        CHECK(1 == added.staged_collectives || test_rank != test_ranks - 1);
    }
    MPI_Comm_free(&inter);
    MPI_Comm_free(&local);
}

/* The case counts the warnings. */
static void test_large_staged(void)
{
    for (form_t form = 0; form < FORMS; form++) {
        trial_t trial =
            plain_trial(&shared_random, MPI_COMM_WORLD, ALLREDUCE, form, MEGABYTE_OF_INTS);
        if (0 != test_rank) {
            trial.send_memory = trial.receive_memory = TEST_PAGEABLE;
        }
        run_staged(&trial);
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"every_call", test_every_call},
        {"layouts", test_layouts},
        {"managed", test_managed},
        {"operators", test_operators},
        {"pairs_in_rounds", test_pairs_in_rounds},
        {"scratch", test_scratch},
        {"reduce_local", test_reduce_local},
        {"reasons", test_reasons},
        {"large_staged", test_large_staged},
    };
    return trials_main(argc, argv, tests, TEST_COUNT(tests));
}
