#include "config.h"

#include "support/job.h"

#include <stdlib.h>
#include <string.h>

enum {
    NAME_SIZE = 128,
    MAX_COUNTERS = 128
};

int test_rank;
int test_ranks;

static MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;

static struct {
    char name[NAME_SIZE];
    MPI_T_pvar_handle handle;
} counters[MAX_COUNTERS];
static int counter_count;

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

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __tsan_init(void) __attribute__((weak));

void test_note_handover(void)
{
    int has_message = 0;

    if (__tsan_init != NULL) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &has_message, MPI_STATUS_IGNORE);
    }
}

int test_error_class(int code)
{
    int error_class = MPI_SUCCESS;

    if (code != MPI_SUCCESS) {
        MPI_Error_class(code, &error_class);
    }
    return error_class;
}

static void watch_if_ours(int index)
{
    static const char prefix[] = "pml_smipc_";
    char name[NAME_SIZE];
    int length = NAME_SIZE;
    int count = 0;

    if (MPI_T_pvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                            NULL, NULL) != MPI_SUCCESS ||
        strncmp(name, prefix, strlen(prefix)) != 0) {
        return;
    }
    CHECK(counter_count < MAX_COUNTERS);
    memcpy(counters[counter_count].name, name + strlen(prefix), NAME_SIZE - strlen(prefix));
    CHECK_EQ(
        MPI_T_pvar_handle_alloc(session, index, NULL, &counters[counter_count++].handle, &count),
        MPI_SUCCESS);
    CHECK_EQ(count, 1);
}

/* A counter starts from 0 when its handle is made, so all handles are made at once and kept. */
static void open_session(void)
{
    int level = MPI_THREAD_SINGLE;
    int variables = 0;

    /* Open MPI 4.1 takes the level given here for the whole library's. */
    MPI_Query_thread(&level);
    CHECK_EQ(MPI_T_init_thread(level, &level), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_session_create(&session), MPI_SUCCESS);
    CHECK_EQ(MPI_T_pvar_get_num(&variables), MPI_SUCCESS);
    for (int index = 0; index < variables; index++) {
        watch_if_ours(index);
    }
    if (counter_count == 0) {
        test_skip("the counters need pml/smipc");
    }
}

unsigned long long test_counter(const char *name)
{
    unsigned long long value = 0;

    if (session == MPI_T_PVAR_SESSION_NULL) {
        open_session();
    }
    for (int i = 0; i < counter_count; i++) {
        if (strcmp(counters[i].name, name) == 0) {
            CHECK_EQ(MPI_T_pvar_read(session, counters[i].handle, &value), MPI_SUCCESS);
            return value;
        }
    }
    FAIL("there is no performance variable pml_smipc_%s", name);
}

unsigned long long test_counter_sum(const char *name)
{
    unsigned long long value = test_counter(name);

    CHECK_MPI(
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD));
    return value;
}
