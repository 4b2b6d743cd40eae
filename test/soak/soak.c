/* A seeded stress test: random sizes, modes, datatypes, memory kinds and communicators, with all
 * data verified. Options, as NAME=VALUE:
 *
 *   seed      default: from the clock; always printed
 *   messages  to send, over all ranks (default 100000)
 *   seconds   to run instead
 *   laps      into which the run is divided, each with a line of figures (default 10)
 *   threads   that transfer at once in each rank (default: the main thread alone)
 *   coll      how many random collectives are in flight during each phase (default 0)
 *   kinds     of memory, such as host,device,pool (default host) */
#include "config.h"

#include "coll/draw.h"
#include "soak/phase.h"
#include "support/usage.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    WARM_PERCENT = 30, /* caches and free lists may grow during this much of the run */
    MIN_LAPS = 4,
    MAX_THREADS = 16,
    MAX_COLLECTIVES = 24,
    PHASES_PER_COMMUNICATOR = 8,
    DESCRIPTOR_SLACK = 4,
    MAPPING_SLACK = 48,
    HEAP_SLACK = 4 << 20
};

typedef struct {
    MPI_Comm world;
    test_random_t common; /* alike on every rank */
    test_random_t own;
    unsigned long long messages; /* over all ranks */
    unsigned long long phases;
    workspace_t *workspaces[MAX_COLLECTIVES];
} worker_t;

static unsigned long long seed;
static test_memory_t kinds[TEST_MEMORY_KINDS];
static size_t kind_count;
static size_t collective_count;

/* A lap ends when a worker has reached both. */
static unsigned long long message_goal;
static double time_goal;

static void parse_kinds(void)
{
    char *list = strdup(test_option("kinds", "host"));

    CHECK(list != NULL);
    for (char *rest = list; rest != NULL;) {
        CHECK_MSG(kind_count < TEST_MEMORY_KINDS, "kinds= names too many");
        kinds[kind_count++] = test_memory_from_name(strsep(&rest, ","));
    }
    free(list);
}

/* All the ranks in some order, or in two halves. */
static MPI_Comm random_communicator(worker_t *worker)
{
    const int colours = test_random_below(&worker->common, 4) ? 1 : 2;
    const int key = (int)test_random_below(&worker->own, test_ranks);
    MPI_Comm comm = MPI_COMM_NULL;

    MPI_Comm_split(worker->world, test_rank % colours, key, &comm);
    return comm;
}

/* Most are all on the GPU, since one host buffer sends a collective to Open MPI's algorithm. */
static void start_collectives(worker_t *worker, MPI_Comm comm)
{
    for (size_t i = 0; i < collective_count; i++) {
        trial_t trial = any_trial(&worker->common, comm);

        use_any_gpu_memory(&trial);
        if (test_random_below(&worker->own, 8 * (uint64_t)test_ranks) == 0) {
            trial.send_memory = TEST_PINNED;
        }
        trial_start(worker->workspaces[i], &trial);
    }
}

static void finish_collectives(const worker_t *worker)
{
    for (size_t i = 0; i < collective_count; i++) {
        trial_finish(worker->workspaces[i]);
    }
}

static void *run_lap(void *argument)
{
    worker_t *worker = argument;

    for (size_t i = 0; i < collective_count; i++) {
        worker->workspaces[i] = workspace_create();
    }
    for (bool more = true; more;) {
        MPI_Comm comm = random_communicator(worker);
        unsigned long long sums[2] = {0, MPI_Wtime() < time_goal};

        for (int i = 0; i < PHASES_PER_COMMUNICATOR; i++) {
            const test_memory_t source = kinds[test_random_below(&worker->own, kind_count)];
            const test_memory_t target = kinds[test_random_below(&worker->own, kind_count)];

            start_collectives(worker, comm);
            test_describe("seed=%llu, phase %llu, sending from %s, receiving into %s", seed,
                          worker->phases++, test_memory_name(source), test_memory_name(target));
            sums[0] += phase_run(comm, &worker->common, source, target);
            finish_collectives(worker);
            MPI_Barrier(comm);
        }
        MPI_Comm_free(&comm);
        MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_UNSIGNED_LONG_LONG, MPI_SUM, worker->world);
        worker->messages += sums[0];
        more = worker->messages < message_goal || sums[1] > 0;
    }
    for (size_t i = 0; i < collective_count; i++) {
        workspace_free(worker->workspaces[i]);
    }
    return NULL;
}

static unsigned long long run_workers(worker_t *workers, int count)
{
    pthread_t threads[MAX_THREADS];
    unsigned long long messages = 0;

    for (int i = 1; i < count; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, run_lap, &workers[i]), 0);
    }
    run_lap(&workers[0]);
    for (int i = 0; i < count; i++) {
        CHECK(i == 0 || pthread_join(threads[i], NULL) == 0);
        messages += workers[i].messages;
    }
    return messages;
}

static void check_flat(const char *what, size_t warm, size_t last, size_t slack)
{
    CHECK_MSG(last <= warm + slack, "%s grew from %zu to %zu", what, warm, last);
}

static void run_laps(worker_t *workers, int count)
{
    const double seconds = (double)test_number_option("seconds", 0);
    const unsigned long long messages = test_number_option("messages", seconds > 0 ? 0 : 100000);
    const int laps = (int)test_number_option("laps", 10);
    const double start = MPI_Wtime();
    test_usage_t warm = {0};
    test_usage_t usage = {0};

    CHECK_MSG(laps >= MIN_LAPS, "laps= must be at least %d", MIN_LAPS);
    for (int lap = 1; lap <= laps; lap++) {
        message_goal = messages * lap / laps / count;
        time_goal = start + seconds * lap / laps;
        const unsigned long long sent = run_workers(workers, count);
        MPI_Barrier(MPI_COMM_WORLD);
        usage = test_usage();
        if (lap == laps * WARM_PERCENT / 100) {
            warm = usage;
        }
        if (test_rank == 0) {
            printf("%3d%% %7.1f s %10llu messages; rank 0: %zu KiB of heap, %zu descriptors, "
                   "%zu mappings\n",
                   100 * lap / laps, MPI_Wtime() - start, sent, usage.heap_bytes >> 10U,
                   usage.descriptors, usage.mappings);
            fflush(stdout);
        }
    }
    test_describe("seed=%llu", seed);
    check_flat("descriptors", warm.descriptors, usage.descriptors, DESCRIPTOR_SLACK);
    /* A sanitizer has a heap of its own, and keeps adding mappings for it. */
    if (dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path") == NULL) {
        check_flat("mappings", warm.mappings, usage.mappings, MAPPING_SLACK);
        check_flat("heap bytes", warm.heap_bytes, usage.heap_bytes, HEAP_SLACK);
    }
}

int main(int argc, char **argv)
{
    worker_t workers[MAX_THREADS] = {0};

    test_init(argc, argv);
    test_run_selected(NULL, 0, NULL); /* refuses words that are not options */
    const unsigned long long threads = test_number_option("threads", 1);
    CHECK_MSG(threads >= 1 && threads <= MAX_THREADS, "threads= must be 1 to %d", MAX_THREADS);
    const int count = (int)threads;
    int room = count * PHASE_BSEND_ROOM;
    void *attached = test_calloc(room, 1);

    parse_kinds();
    collective_count = test_number_option("coll", 0);
    CHECK_MSG(collective_count <= MAX_COLLECTIVES, "coll= must be at most %d", MAX_COLLECTIVES);
    elements_create();
    seed = test_number_option("seed", (unsigned long long)time(NULL));
    MPI_Bcast(&seed, 1, MPI_UNSIGNED_LONG_LONG, 0, MPI_COMM_WORLD);
    if (test_rank == 0) {
        printf("seed=%llu\n", seed);
        fflush(stdout);
    }
    test_random_t seeds = {seed};
    for (int i = 0; i < count; i++) {
        workers[i].common.state = test_random_next(&seeds);
        workers[i].own.state = test_random_next(&seeds) + test_rank;
        MPI_Comm_dup(MPI_COMM_WORLD, &workers[i].world);
    }
    MPI_Buffer_attach(attached, room);
    run_laps(workers, count);
    MPI_Buffer_detach((void *)&attached, &room);
    free(attached);
    for (int i = 0; i < count; i++) {
        MPI_Comm_free(&workers[i].world);
    }
    elements_free();
    test_finalize();
    return EXIT_SUCCESS;
}
