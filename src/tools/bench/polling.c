/* A compute loop that polls a receive while a second thread wants the same CPU. An MPI_Test that
 * yields gives a whole time slice away. */
#include "config.h"

#include "tools/bench/fail.h"
#include "tools/bench/measure.h"
#include "tools/bench/pairs.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum {
    ADDITIONS_PER_STEP = 1000,
    LOOP_LENGTH = 4 /* times --compute, to span several of the scheduler's slices */
};

static void check(int error, const char *call)
{
    if (error != 0) {
        smipc_fail("%s failed: %s", call, strerror(error));
    }
}

static void *compete(void *stop)
{
    while (!atomic_load_explicit((atomic_bool *)stop, memory_order_relaxed)) {
    }
    return NULL;
}

static void bind_to(const cpu_set_t *cpus)
{
    check(sched_setaffinity(0, sizeof(*cpus), cpus) == 0 ? 0 : errno, "sched_setaffinity");
}

/* Unbound ranks each take another CPU. Returns those that the thread was allowed before. */
static cpu_set_t bind_to_one_cpu(int rank)
{
    cpu_set_t allowed;
    check(sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? 0 : errno, "sched_getaffinity");
    cpu_set_t one;
    CPU_ZERO(&one);
    int skipped = rank % CPU_COUNT(&allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && skipped-- == 0) {
            CPU_SET(cpu, &one);
        }
    }
    bind_to(&one);
    return allowed;
}

/* The loop has a fixed time, not a fixed count, so a slow MPI_Test cannot make it long. */
static double time_step(MPI_Request *request, double seconds)
{
    const double start = smipc_now();
    double spent = 0;
    size_t steps = 0;
    do {
        volatile double sum = 0;
        for (int i = 0; i < ADDITIONS_PER_STEP; i++) {
            sum += i;
        }
        (void)sum;
        int done = 0;
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
        steps++;
        spent = smipc_now() - start;
    } while (spent < seconds);
    return spent / (double)steps;
}

static void open_poll(struct smipc_trial *trial)
{
    smipc_pair_open_buffers(trial, true, true);
}

static void poll_beside_thread(struct smipc_trial *trial)
{
    MPI_Request requests[2];
    MPI_Irecv(trial->receive.data, trial->count, trial->datatype, trial->partner, SMIPC_TAG_DATA,
              MPI_COMM_WORLD, &requests[0]);

    const cpu_set_t allowed = bind_to_one_cpu(trial->rank);
    atomic_bool stop = false;
    pthread_t rival; /* inherits the binding */
    check(pthread_create(&rival, NULL, compete, &stop), "pthread_create");
    trial->timed += time_step(&requests[0], LOOP_LENGTH * trial->options->compute_seconds);
    atomic_store(&stop, true);
    check(pthread_join(rival, NULL), "pthread_join");
    bind_to(&allowed);

    smipc_pair_meet(trial); /* the receive has to stay pending for the whole of each loop */
    MPI_Isend(trial->send.data, trial->count, trial->datatype, trial->partner, SMIPC_TAG_DATA,
              MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

const struct smipc_test smipc_test_poll = {
    SMIPC_PAIR_TEST,
    .name = "poll",
    .summary = "1000 additions and MPI_Test, on a CPU with a busy thread",
    .default_sizes = "8",
    .threaded = true,
    .self_timed = true,
    .open = open_poll,
    .iterate = poll_beside_thread,
};
