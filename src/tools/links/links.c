/* smipc-links: checks and times the messages from every rank's GPU to every other's, one pair at a
 * time, and prints the matrices with the paths that smipc's counters show. */
#include "config.h"

#include "gpu/cuda/driver/libcuda.h"
#include "util/text.h"

#include <getopt.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CUDA(name, ...) check_cuda(smipc_cuda.name(__VA_ARGS__), #name)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum {
    EXIT_USAGE = 2,
    EXIT_WRONG_DATA = 3,
    DEFAULT_SIZE = 32 << 20,
    LARGEST_SIZE = 1 << 30,
    SMALL_SIZE = 8,
    WARM_UPS = 4, /* by then a buffer is mapped */
    LARGE_TIMES = 5,
    SMALL_TIMES = 51,
    GPU_TEXT = MPI_MAX_PROCESSOR_NAME + 128
};

static const char usage[] =
    "Usage: smipc-run -n GPUS smipc-links [--size BYTES]\n"
    "Checks and times messages between all ranks' GPUs in both directions, and shows their paths.\n"
    "  -s, --size BYTES  of the large messages, from 8 to 1G (32M)\n"
    "  -h, --help\n";

/* The counters, in the order in which they name a path. */
static const struct {
    const char *counter;
    const char *name;
} paths[] = {
    {"pml_smipc_ucx_messages", "network"},   {"pml_smipc_staged_messages", "host"},
    {"pml_smipc_bounce_messages", "bounce"}, {"pml_smipc_ipc_pushes", "write"},
    {"pml_smipc_ipc_pulls", "read"},
};

/* One direction of one pair. All are doubles, so that a sum joins what the two ranks have found. */
typedef struct result {
    double gigabytes_per_second;
    double microseconds;
    double wrong_messages;
    double uses[COUNT(paths)];
} result_t;

static int rank;
static int ranks;
static size_t size = DEFAULT_SIZE;
static CUdeviceptr device_buffer;
static unsigned char *host_buffer;
static MPI_T_pvar_session session;
static MPI_T_pvar_handle counters[COUNT(paths)];

__attribute__((noreturn, format(printf, 1, 2))) static void fail(const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    fprintf(stderr, "smipc-links: rank %d: %s\n", rank, message);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static void check_cuda(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        fail("%s: %s. smipc-info may say why.", call, smipc_cuda_error_name(result));
    }
}

static void *allocate(size_t count, size_t each)
{
    void *memory = calloc(count, each);
    if (memory == NULL) {
        fail("out of host memory; use a smaller --size, or fewer ranks");
    }
    return memory;
}

/* The ranks of a node take the GPUs that they see in turn. Describes this one's. */
static void use_gpu(char text[GPU_TEXT])
{
    const char *complaint = smipc_libcuda_load(SMIPC_CUDA_TOOLS);
    char host[MPI_MAX_PROCESSOR_NAME];
    char name[64];
    MPI_Comm node = MPI_COMM_NULL;
    CUcontext context = NULL;
    CUdevice device = 0;
    CUuuid uuid;
    int local_rank = 0;
    int count = 0;
    if (complaint != NULL) {
        fail("no CUDA driver: %s", complaint);
    }
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    CUDA(cuInit, 0);
    CUDA(cuDeviceGetCount, &count);
    CUDA(cuDeviceGet, &device, count != 0 ? local_rank % count : 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, device);
    CUDA(cuCtxSetCurrent, context);
    CUDA(cuDeviceGetName, name, sizeof(name), device);
    CUDA(cuDeviceGetUuid, &uuid, device);
    MPI_Get_processor_name(host, &count);
    int length = snprintf(text, GPU_TEXT, "%s, %s, GPU", host, name);
    for (size_t i = 0; i < sizeof(uuid.bytes); i++) {
        length +=
            snprintf(text + length, (size_t)(GPU_TEXT - length), "%s%02x",
                     i != 2 && i <= 10 && i % 2 == 0 ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
}

static void open_counters(void)
{
    int level = 0;
    bool are_open = MPI_T_init_thread(MPI_THREAD_SINGLE, &level) == MPI_SUCCESS &&
                    MPI_T_pvar_session_create(&session) == MPI_SUCCESS;
    for (size_t i = 0; i < COUNT(paths) && are_open; i++) {
        int index = 0;
        int count = 0;
        are_open =
            MPI_T_pvar_get_index(paths[i].counter, MPI_T_PVAR_CLASS_COUNTER, &index) ==
                MPI_SUCCESS &&
            MPI_T_pvar_handle_alloc(session, index, NULL, &counters[i], &count) == MPI_SUCCESS;
    }
    if (!are_open) {
        fail("smipc is not this job's transport; start it with smipc-run or smipc-exec");
    }
}

static void add_counters(result_t *result, double sign)
{
    for (size_t i = 0; i < COUNT(paths); i++) {
        unsigned long long value = 0;
        if (MPI_T_pvar_read(session, counters[i], &value) != MPI_SUCCESS) {
            fail("cannot read %s", paths[i].counter);
        }
        result->uses[i] += sign * (double)value;
    }
}

/* No two pairs have the same bytes, so a lost message leaves wrong ones. */
static unsigned char pattern(int from, int to, size_t length, size_t at)
{
    const uint64_t seed = ((uint64_t)from * (uint64_t)ranks + (uint64_t)to) * 2 + (length == size);
    return (unsigned char)(((at + 1) * 0x9e3779b97f4a7c15U + seed * 0xc2b2ae3d27d4eb4fU) >> 56);
}

static void fill(int from, int to, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        host_buffer[at] = pattern(from, to, length, at) ^ (rank == from ? 0 : UINT8_MAX);
    }
    CUDA(cuMemcpyHtoDAsync, device_buffer, host_buffer, length, NULL);
    CUDA(cuStreamSynchronize, NULL);
}

static bool is_intact(int from, int to, size_t length)
{
    CUDA(cuMemcpyDtoHAsync, host_buffer, device_buffer, length, NULL);
    CUDA(cuStreamSynchronize, NULL);
    for (size_t at = 0; at < length; at++) {
        if (host_buffer[at] != pattern(from, to, length, at)) {
            return false;
        }
    }
    return true;
}

/* The least seconds that a message and an empty answer take, as the sender sees it. */
static double time_messages(int from, int to, size_t length, int times)
{
    void *const data = (void *)(uintptr_t)device_buffer;
    double least = 0;
    for (int i = 0; i < times; i++) {
        const double start = MPI_Wtime();
        if (rank == from) {
            MPI_Send(data, (int)length, MPI_BYTE, to, 0, MPI_COMM_WORLD);
            MPI_Recv(NULL, 0, MPI_BYTE, to, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(data, (int)length, MPI_BYTE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Send(NULL, 0, MPI_BYTE, from, 0, MPI_COMM_WORLD);
        }
        const double seconds = MPI_Wtime() - start;
        least = i == 0 || seconds < least ? seconds : least;
    }
    return least;
}

/* The buffers are filled after the warm-up, so that the check is of the path that was timed. */
static double measure(int from, int to, size_t length, int times, result_t *result)
{
    time_messages(from, to, length, WARM_UPS);
    fill(from, to, length);
    add_counters(result, -1);
    const double seconds = time_messages(from, to, length, times);
    add_counters(result, 1);
    result->wrong_messages += rank == to && !is_intact(from, to, length);
    return seconds;
}

static void measure_pair(int from, int to, result_t *result)
{
    result_t small = {0};
    const double large_seconds = measure(from, to, size, LARGE_TIMES, result);
    const double small_seconds = measure(from, to, SMALL_SIZE, SMALL_TIMES, &small);
    result->wrong_messages += small.wrong_messages;
    if (rank == from) {
        result->gigabytes_per_second = (double)size / large_seconds / 1e9;
        result->microseconds = small_seconds * 1e6;
    }
}

static void print_path(const result_t *result)
{
    size_t commonest = 0;
    for (size_t i = 1; i < COUNT(paths); i++) {
        commonest = result->uses[i] > result->uses[commonest] ? i : commonest;
    }
    printf(" %8s", result->wrong_messages != 0    ? "WRONG"
                   : result->uses[commonest] != 0 ? paths[commonest].name
                                                  : "host");
}

static void print_bandwidth(const result_t *result)
{
    printf(" %8.1f", result->gigabytes_per_second);
}

static void print_latency(const result_t *result)
{
    printf(" %8.1f", result->microseconds);
}

static void print_matrix(const char *title, const result_t *results,
                         void (*print)(const result_t *))
{
    printf("\n%s\nfrom\\to", title);
    for (int to = 0; to < ranks; to++) {
        printf(" %8d", to);
    }
    for (int from = 0; from < ranks; from++) {
        printf("\n%7d", from);
        for (int to = 0; to < ranks; to++) {
            from == to ? (void)printf(" %8s", "-") : print(&results[from * ranks + to]);
        }
    }
    printf("\n");
}

static int report(const char *gpus, const result_t *results)
{
    int wrong = 0;
    for (int each = 0; each < ranks; each++) {
        printf("rank %d: %s\n", each, gpus + (size_t)each * GPU_TEXT);
    }
    printf("\nLarge messages have %zu bytes, and small ones %d.\n", size, SMALL_SIZE);
    print_matrix("Path of large messages", results, print_path);
    print_matrix("Large messages, GB/s", results, print_bandwidth);
    print_matrix("Small messages, microseconds", results, print_latency);
    for (int pair = 0; pair < ranks * ranks; pair++) {
        wrong += results[pair].wrong_messages != 0;
    }
    printf("\n%d of %d directions delivered wrong bytes.\n", wrong, ranks * (ranks - 1));
    if (fflush(stdout) != 0) {
        fail("cannot write the results");
    }
    return wrong != 0 ? EXIT_WRONG_DATA : EXIT_SUCCESS;
}

static int run(void)
{
    const size_t pairs = (size_t)ranks * (size_t)ranks;
    result_t *results = allocate(pairs, sizeof(*results));
    char *gpus = allocate((size_t)ranks, GPU_TEXT);
    open_counters();
    use_gpu(gpus + (size_t)rank * GPU_TEXT);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, gpus, GPU_TEXT, MPI_CHAR, MPI_COMM_WORLD);
    host_buffer = allocate(size, 1);
    CUDA(cuMemAlloc, &device_buffer, size);
    for (size_t pair = 0; pair < pairs; pair++) {
        const int from = (int)(pair / (size_t)ranks);
        const int to = (int)(pair % (size_t)ranks);
        if (from != to && (rank == from || rank == to)) {
            measure_pair(from, to, &results[pair]);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Reduce(rank == 0 ? MPI_IN_PLACE : results, results,
               (int)(pairs * sizeof(*results) / sizeof(double)), MPI_DOUBLE, MPI_SUM, 0,
               MPI_COMM_WORLD);
    const int status = rank == 0 ? report(gpus, results) : EXIT_SUCCESS;
    CUDA(cuMemFree, device_buffer);
    free(host_buffer);
    free(gpus);
    free(results);
    if (MPI_T_pvar_session_free(&session) != MPI_SUCCESS || MPI_T_finalize() != MPI_SUCCESS) {
        fail("cannot close smipc's counters");
    }
    return status;
}

/* Returns what is wrong with the command line, or NULL. */
static const char *parse(int argc, char **argv)
{
    static const struct option options[] = {
        {"size", required_argument, NULL, 's'}, {"help", no_argument, NULL, 'h'}, {0}};
    opterr = 0;
    for (int option = 0; (option = getopt_long(argc, argv, "s:h", options, NULL)) != -1;) {
        uint64_t bytes = 0;
        if (option == 'h') {
            exit(fputs(usage, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
        }
        if (option != 's') {
            return "an option is unknown, or lacks its value";
        }
        if (!smipc_parse_number(optarg, SMIPC_UNIT_BYTES, &bytes) || bytes < SMALL_SIZE ||
            bytes > LARGEST_SIZE) {
            return "--size takes a number of bytes from 8 to 1G";
        }
        size = bytes;
    }
    return optind < argc ? "it takes only options" : NULL;
}

int main(int argc, char **argv)
{
    const char *complaint = parse(argc, argv);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    complaint = complaint == NULL && ranks < 2 ? "it needs two ranks or more" : complaint;
    if (complaint != NULL && rank == 0) {
        fprintf(stderr, "smipc-links: %s\n%s", complaint, usage);
    }
    const int status = complaint != NULL ? EXIT_USAGE : run();
    MPI_Finalize();
    return status;
}
