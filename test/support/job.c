#include "config.h"

#include "support/job.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    NAME_SIZE = 128
};

int test_rank;
int test_ranks;

static MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;

void test_init(int argc, char **argv)
{
    test_set_arguments(argc, argv);
    const int wanted = test_number_option("threads", 0) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided = 0;

    CHECK_MPI(MPI_Init_thread(NULL, NULL, wanted, &provided));
    CHECK(provided >= wanted);
    MPI_Comm_rank(MPI_COMM_WORLD, &test_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &test_ranks);
}

void test_finalize(void)
{
    if (session != MPI_T_PVAR_SESSION_NULL) {
        CHECK_EQ(MPI_T_pvar_session_free(&session), MPI_SUCCESS);
        CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
    }
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
}

static void barrier(void)
{
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
}

int test_main(int argc, char **argv, const test_entry_t *tests, size_t count)
{
    test_init(argc, argv);
    test_run_selected(tests, count, barrier);
    test_finalize();
    return EXIT_SUCCESS;
}

int test_error_class(int code)
{
    int error_class = MPI_SUCCESS;

    if (code != MPI_SUCCESS) {
        MPI_Error_class(code, &error_class);
    }
    return error_class;
}

static void open_session(void)
{
    int level = MPI_THREAD_SINGLE;

    /* Open MPI 4.1 takes the level given here for the whole library's. */
    MPI_Query_thread(&level);
    CHECK_EQ(MPI_T_init_thread(level, &level), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
}

static int find_variable(const char *name)
{
    static const int classes[] = {MPI_T_PVAR_CLASS_COUNTER,       MPI_T_PVAR_CLASS_AGGREGATE,
                                  MPI_T_PVAR_CLASS_LEVEL,         MPI_T_PVAR_CLASS_SIZE,
                                  MPI_T_PVAR_CLASS_HIGHWATERMARK, MPI_T_PVAR_CLASS_GENERIC};
    char full_name[NAME_SIZE];
    int index = 0;

    CHECK(snprintf(full_name, sizeof(full_name), "pml_smipc_%s", name) < NAME_SIZE);
    for (size_t i = 0; i < TEST_COUNT(classes); i++) {
        if (MPI_T_pvar_get_index(full_name, classes[i], &index) == MPI_SUCCESS) {
            return index;
        }
    }
    if (MPI_T_cvar_get_index("pml_smipc_lanes", &index) != MPI_SUCCESS) {
        test_skip("the counters need pml/smipc");
    }
    FAIL("there is no performance variable %s", full_name);
}

unsigned long long test_counter(const char *name)
{
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    unsigned long long value = 0;
    int count = 0;

    if (session == MPI_T_PVAR_SESSION_NULL) {
        open_session();
    }
    CHECK_EQ(MPI_T_pvar_handle_alloc(session, find_variable(name), NULL, &handle, &count),
             MPI_SUCCESS);
    CHECK_EQ(count, 1);
    CHECK_EQ(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_handle_free(session, &handle), MPI_SUCCESS);
    return value;
}

unsigned long long test_counter_sum(const char *name)
{
    unsigned long long value = test_counter(name);

    CHECK_MPI(
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD));
    return value;
}
