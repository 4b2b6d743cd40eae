#include "config.h"

#include "support/signals.h"

#include "support/job.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_RANKS = 16,
    NAME_SIZE = 64,
    POLL_US = 200
};

static const char *name_of(char name[NAME_SIZE], int rank, unsigned number)
{
    snprintf(name, NAME_SIZE, "signal-%d-%u", rank, number);
    return name;
}

void test_signal_raise(void)
{
    static unsigned raised;
    char name[NAME_SIZE];

    CHECK_EQ(mkdir(name_of(name, test_rank, raised++), S_IRWXU), 0);
}

void test_signal_await(int rank)
{
    static unsigned seen[MAX_RANKS];
    char name[NAME_SIZE];

    CHECK(rank < MAX_RANKS);
    name_of(name, rank, seen[rank]++);
    while (access(name, F_OK) != 0) {
        usleep(POLL_US);
    }
}

void test_signal_barrier(void)
{
    test_signal_raise();
    for (int rank = 0; rank < test_ranks; rank++) {
        if (rank != test_rank) {
            test_signal_await(rank);
        }
    }
}
