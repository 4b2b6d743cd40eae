/* smipc-bench: a plain MPI program, so that the same binary measures any transport. */
#include "config.h"

#include "tools/bench/command_line.h"
#include "tools/bench/fail.h"
#include "tools/bench/gpu.h"
#include "tools/bench/help.h"
#include "tools/bench/peer_choice.h"
#include "tools/bench/report.h"
#include "tools/bench/steps.h"
#include "tools/bench/test.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

/* The rank within the node as the launcher gives it before MPI_Init, or -1 without a launcher. */
static int local_rank(void)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                            "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"};
    for (size_t i = 0; i < sizeof(variables) / sizeof(variables[0]); i++) {
        const char *value = getenv(variables[i]);
        const long rank = value != NULL ? strtol(value, NULL, 10) : -1;
        if (rank >= 0 && rank <= INT_MAX) {
            return (int)rank;
        }
    }
    return -1;
}

/* Some transports use their fast path only if a context exists in MPI_Init. Returns the name. */
static const char *select_gpu(const struct smipc_options *options)
{
    for (size_t i = 0; i < options->point_count; i++) {
        const struct smipc_test *test = options->points[i].test;
        const enum smipc_memory *memory = options->points[i].memory;
        if (memory[0] == SMIPC_MEMORY_HOST && memory[1] == SMIPC_MEMORY_HOST && !test->needs_gpu) {
            continue;
        }
        if (smipc_gpu == NULL && test->needs_gpu) {
            smipc_fail("%s needs CUDA; configure smipc with --with-cuda", test->name);
        }
        if (smipc_gpu == NULL) {
            smipc_fail("this build has no CUDA support; use --memory host, or configure smipc "
                       "with --with-cuda");
        }
        if (options->device >= 0) {
            return smipc_gpu->select(options->device, false);
        }
        return smipc_gpu->select(local_rank() > 0 ? local_rank() : 0, true);
    }
    return NULL;
}

/* The default error handler ends the job, so no MPI call needs a check. */
static void start_mpi(enum smipc_threads threads)
{
    static const int levels[SMIPC_THREADS_COUNT] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED,
                                                    MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE};
    if (threads == SMIPC_THREADS_SINGLE) {
        MPI_Init(NULL, NULL);
        return;
    }
    int provided = MPI_THREAD_SINGLE;
    MPI_Init_thread(NULL, NULL, levels[threads], &provided);
    if (provided < levels[threads]) {
        smipc_fail("this MPI library does not provide the thread level '%s'",
                   smipc_thread_names[threads]);
    }
}

static void print_usage_error(const struct smipc_options *options)
{
    fprintf(stderr, "smipc-bench: %s\nTry 'smipc-bench --help'.\n", options->error);
}

static struct smipc_result startup_result(const struct smipc_point *point, int ranks,
                                          double seconds)
{
    const double time = seconds * 1e6;
    return (struct smipc_result){.point = point,
                                 .ranks = ranks,
                                 .window = 1,
                                 .samples = 1,
                                 .iterations = 1,
                                 .min = time,
                                 .q1 = time,
                                 .median = time,
                                 .q3 = time,
                                 .max = time,
                                 .verified = true};
}

static int run_job(struct smipc_options *options, bool valid)
{
    const char *gpu = valid ? select_gpu(options) : NULL;
    for (size_t i = 0; i < options->point_count; i++) {
        if (options->points[i].test->order != SMIPC_ORDER_SYNCHRONIZED) {
            smipc_steps_reserve();
        }
    }
    const double start = smipc_now();
    start_mpi(options->threads);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    /* One rank explains, and none leaves before it has: the launcher would kill it. */
    if (!valid || !smipc_options_fit_ranks(options, ranks)) {
        if (rank == 0) {
            print_usage_error(options);
        }
        MPI_Finalize();
        return SMIPC_EXIT_USAGE;
    }

    if (options->peer != NULL) {
        smipc_peer_start(options, ranks);
    }
    struct smipc_report report = {0};
    if (rank == 0) {
        report = smipc_report_open(options, ranks, gpu);
    }
    const bool startup = options->points[0].test == &smipc_test_startup;
    bool verified = true;
    for (size_t i = 0; !startup && i < options->point_count; i++) {
        const struct smipc_result result = smipc_measure(options, &options->points[i]);
        verified = verified && result.verified;
        if (rank == 0) {
            smipc_report_add(&report, &result);
        }
    }
    MPI_Finalize();
    if (rank != 0) {
        return EXIT_SUCCESS;
    }
    if (startup) {
        const struct smipc_result result =
            startup_result(options->points, ranks, smipc_now() - start);
        smipc_report_add(&report, &result);
    }
    smipc_report_close(&report);
    return verified ? EXIT_SUCCESS : SMIPC_EXIT_WRONG_DATA;
}

int main(int argc, char **argv)
{
    struct smipc_options options;
    const bool valid = smipc_options_parse(&options, argc, argv);
    int status = EXIT_SUCCESS;
    if (options.action == SMIPC_ACTION_RUN && (valid || local_rank() >= 0)) {
        status = run_job(&options, valid);
    } else if (options.action == SMIPC_ACTION_RUN) {
        print_usage_error(&options);
        status = SMIPC_EXIT_USAGE;
    } else if (local_rank() <= 0 && options.action == SMIPC_ACTION_HELP) {
        smipc_print_help(stdout);
    } else if (local_rank() <= 0) {
        puts("smipc-bench " PACKAGE_VERSION);
    }
    free(options.points);
    if (options.peer != NULL && options.action == SMIPC_ACTION_RUN) {
        /* A peer's threads still run, and must not meet the exit handlers that unload CUDA. */
        _exit(status);
    }
    return status;
}
