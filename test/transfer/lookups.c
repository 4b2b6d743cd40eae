/* A launcher that is slow to find a UCX address must hold up no other thread. */
#include "config.h"

#include "support/job.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum {
    PAIRS = 8
};

static const int sent[2 * PAIRS] = {1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0, 7, 0, 8, 0};
static MPI_Request queued = MPI_REQUEST_NULL;
static int lookups;

int PMIx_Get(const void *process, const char *key, const void *info, size_t count, void *value);

/* It polls, since Open MPI lets only the first thread that waits drive progress. It also sends to
 * the peer whose address is still unknown. */
static void *use_mpi(void *unused)
{
    MPI_Request requests[2];
    int received = 0;

    MPI_Irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
    MPI_Isend(sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
    for (int is_done = 0; !is_done;) {
        MPI_Testall(2, requests, &is_done, MPI_STATUSES_IGNORE);
    }
    CHECK_EQ(received, sent[0]);
    MPI_Isend(&sent[2], 1, MPI_INT, 1 - test_rank, 1, MPI_COMM_WORLD, &queued);
    return unused;
}

/* Takes the place of PMIx's, and returns only once another thread has been in MPI. */
int PMIx_Get(const void *process, const char *key, const void *info, size_t count, void *value)
{
    void *library = dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(&PMIx_Get) real = library != NULL ? dlsym(library, "PMIx_Get") : NULL;

    CHECK(real != NULL);
    if (key != NULL && strcmp(key, "smipc.ucx") == 0) {
        pthread_t thread;

        lookups++;
        CHECK_EQ(pthread_create(&thread, NULL, use_mpi, NULL), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
    }

    const int status = real(process, key, info, count, value);

    CHECK_EQ(dlclose(library), 0);
    return status;
}

/* Rank 0 needs the address for a send, and rank 1 within a wait, to answer it. */
static void test_slow_lookup(void)
{
    int received[PAIRS] = {0};
    MPI_Datatype every_other = MPI_DATATYPE_NULL;

    CHECK_EQ(test_ranks, 2);
    MPI_Type_vector(PAIRS, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    if (test_rank == 0) {
        MPI_Ssend(sent, 1, every_other, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(received, PAIRS, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(received[PAIRS - 1], PAIRS);
    }
    MPI_Type_free(&every_other);
    if (lookups == 0) {
        test_skip("this Open MPI has a PMIx of its own");
    }
    MPI_Recv(received, 1, MPI_INT, 1 - test_rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(received[0], sent[2]);
    MPI_Wait(&queued, MPI_STATUS_IGNORE);
    CHECK_EQ(lookups, 1);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {{"slow_lookup", test_slow_lookup}};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
