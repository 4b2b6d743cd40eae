/* Transfers with other jobs: spawn, connect and accept. The program spawns itself. */
#include "config.h"

#include "transfer/batch.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    CHILDREN = 2
};

static char **arguments;

/* Two jobs number their processes alike, so every pair must tell its peer from a namesake. */
static void exchange_and_disconnect(MPI_Comm inter, bool high)
{
    MPI_Comm merged = MPI_COMM_NULL;
    int remote = 0;

    MPI_Comm_remote_size(inter, &remote);
    for (int peer = 0; peer < remote; peer++) {
        exchange_pairwise(inter, peer);
    }
    MPI_Intercomm_merge(inter, high, &merged);
    exchange_around(merged);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&inter);
    exchange_around(MPI_COMM_WORLD);
}

/* Makes the children, or in a child finds the parents. Returns whether this is a child. */
static bool meet(MPI_Comm *inter)
{
    MPI_Comm_get_parent(inter);
    if (*inter != MPI_COMM_NULL) {
        return true;
    }
    MPI_Comm_spawn(arguments[0], &arguments[1], CHILDREN, MPI_INFO_NULL, 0, MPI_COMM_WORLD, inter,
                   MPI_ERRCODES_IGNORE);
    return false;
}

static void test_spawn(void)
{
    bool child = false;

    for (int round = 0; round < 2 && !child; round++) {
        MPI_Comm inter = MPI_COMM_NULL;

        child = meet(&inter);
        exchange_and_disconnect(inter, child);
    }
}

/* The children finalize while the parents are outside MPI, for longer than they wait for them. */
static void test_absent_parents(void)
{
    MPI_Comm inter = MPI_COMM_NULL;
    const bool child = meet(&inter);

    exchange_and_disconnect(inter, child);
    if (!child) {
        sleep(12);
    }
}

static void test_connect(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter = MPI_COMM_NULL;
    const bool child = meet(&inter);
    const bool owner = !child && test_rank == 0;

    if (owner) {
        MPI_Open_port(MPI_INFO_NULL, port);
    }
    MPI_Bcast(port, sizeof(port), MPI_CHAR, child ? 0 : owner ? MPI_ROOT : MPI_PROC_NULL, inter);
    MPI_Comm_disconnect(&inter);
    (child ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
    exchange_and_disconnect(inter, child);
    if (owner) {
        MPI_Close_port(port);
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"spawn", test_spawn},
        {"connect", test_connect},
        {"absent_parents", test_absent_parents},
    };

    arguments = argv;
    return transfer_main(argc, argv, tests, TEST_COUNT(tests));
}
