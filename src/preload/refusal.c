#include "config.h"

#include "preload/refusal.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* Rank 0 nearly always has the same complaint, and mpirun ends all ranks when it exits. The others
 * wait this long for that, so that a job on many nodes does not get a message from each. */
#define SECONDS_FOR_RANK_0 5

/* Opens and locks a file that the job's ranks on this node share, or returns -1. It is in the
 * launcher's directory, which goes with the job. */
static int lock_record(void)
{
    const char *directory = getenv("PMIX_SERVER_TMPDIR");
    const char *job = getenv("PMIX_NAMESPACE");
    char path[PATH_MAX];

    if (NULL == directory || NULL == job ||
        snprintf(path, sizeof(path), "%s/smipc-refused.%s", directory, job) >= PATH_MAX) {
        return -1;
    }
    const int record = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (record >= 0 && 0 != flock(record, LOCK_EX)) {
        close(record);
        return -1;
    }
    return record;
}

void smipc_refuse_job(const char *format, ...)
{
    const char *rank = getenv("PMIX_RANK");

    if (NULL != rank && 0 != strcmp(rank, "0")) {
        sleep(SECONDS_FOR_RANK_0);
    }

    /* The lock lasts until the exit, so no other rank ends the job before the message is out. */
    const int record = lock_record();

    if (record < 0 || lseek(record, 0, SEEK_END) <= 0) {
        va_list arguments;

        va_start(arguments, format);
        vfprintf(stderr, format, arguments);
        va_end(arguments);
        /* If this fails, the next rank only repeats the message. */
        if (record >= 0) {
            dprintf(record, "printed\n");
        }
    }
    /* Not exit: the program's handlers might call MPI, which is half-way through its start. */
    fflush(NULL);
    _exit(EXIT_FAILURE);
}
