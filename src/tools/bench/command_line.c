#include "config.h"

#include "tools/bench/command_line.h"

#include "tools/bench/fail.h"
#include "tools/bench/names.h"
#include "tools/bench/numbers.h"
#include "tools/bench/peer_choice.h"
#include "tools/bench/test.h"
#include "util/text.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BYTES ((size_t)1 << 30)
#define SHORT_OPTIONS ":m:s:t:w:d:f:o:qhV"

enum {
    MAX_WINDOW = 1 << 20,
    MAX_BUFFERS = 1 << 16,
    MAX_GRID = 1 << 14,
    MAX_DEVICE = 1023,
    MAX_SECONDS = 3600
};

enum {
    OPTION_WARMUP = 256,
    OPTION_REUSE,
    OPTION_TAIL,
    OPTION_TYPE,
    OPTION_OP,
    OPTION_BLOCK,
    OPTION_STRIDE,
    OPTION_GRID,
    OPTION_COMPUTE,
    OPTION_ALLOCATION,
    OPTION_THREADS,
    OPTION_PEER
};

/* The lists that a test uses unless its own argument has others. */
struct lists {
    const char *memory;
    const char *sizes; /* NULL for the test's default */
    const char *types; /* likewise */
    const char *ops;
    size_t buffers;
};

const char *const smipc_thread_names[SMIPC_THREADS_COUNT] = {"single", "funneled", "serialized",
                                                             "multiple"};

static const char *const format_names[SMIPC_FORMAT_COUNT] = {"table", "csv", "json"};

static bool reject(struct smipc_options *options, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static bool reject(struct smipc_options *options, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(options->error, sizeof(options->error), format, arguments);
    va_end(arguments);
    return false;
}

static bool take_number(const char **text, smipc_unit_t unit, size_t *number)
{
    uint64_t value = 0;
    const bool valid = smipc_take_number(text, unit, &value) && value <= MAX_BYTES;
    *number = value;
    return valid;
}

static bool take_size(const char **text, size_t *size)
{
    return take_number(text, SMIPC_UNIT_BYTES, size);
}

static bool add_point(struct smipc_options *options, struct smipc_point point)
{
    const struct smipc_test *test = point.test;
    const size_t unit = test->default_type != NULL ? smipc_type_size(point.type)
                        : test->strided            ? options->block
                                                   : test->element_size;
    if (unit > 0 && (point.bytes == 0 || point.bytes % unit != 0)) {
        return reject(options, "%s needs sizes that are positive multiples of %zu, not %zu",
                      test->name, unit, point.bytes);
    }
    if (test == &smipc_test_buffers && point.buffers == 0) {
        return reject(options, "buffers needs counts of at least 1");
    }
    if (test->max_count > 0 && (point.buffers == 0 || point.buffers > test->max_count)) {
        return reject(options, "%s needs counts from 1 to %zu", test->name, test->max_count);
    }
    if (test->max_total > 0 && point.bytes * point.buffers > test->max_total) {
        return true;
    }
    if (options->peer != NULL && !smipc_peer_runs(options->peer, &point)) {
        return reject(options, "%s runs only on device memory, and only %s", options->peer->name,
                      options->peer->allreduce != NULL
                          ? "the enqueue and graph forms of latency, allreduce and alltoall"
                          : "latency-enqueue, latency-graph and latency-kernel");
    }
    if (test->threaded && options->threads == SMIPC_THREADS_SINGLE) {
        options->threads = SMIPC_THREADS_FUNNELED;
    }
    options->points = smipc_resize(options->points, options->point_count + 1, sizeof(point));
    /* CUDA refuses a handle that overlaps a stale mapping in the MPI library's cache, so the bare
     * copy runs before any message can leave one. */
    size_t place = options->point_count++;
    while (test == &smipc_test_ipc_copy && place > 0 && options->points[place - 1].test != test) {
        options->points[place] = options->points[place - 1];
        place--;
    }
    options->points[place] = point;
    return true;
}

static bool add_sizes(struct smipc_options *options, struct smipc_point point, const char *list)
{
    const char *next = list;
    bool valid = true;
    do {
        size_t first = 0;
        size_t factor = 2;
        valid = take_size(&next, &first);
        size_t last = first;
        if (valid && smipc_take_character(&next, '-')) {
            valid = take_size(&next, &last) &&
                    (!smipc_take_character(&next, 'x') ||
                     take_number(&next, SMIPC_UNIT_COUNT, &factor)) &&
                    first <= last && factor >= 2;
        }
        for (point.bytes = first; valid && point.bytes <= last;
             point.bytes = point.bytes > 0 ? point.bytes * factor : 1) {
            if (!add_point(options, point)) {
                return false;
            }
        }
    } while (valid && smipc_take_character(&next, ','));
    if (!valid || *next != '\0') {
        return reject(options, "bad sizes '%s': use a list like 8,4K-1M,2M-1Gx8, up to 1G", list);
    }
    return true;
}

static bool is_list_of(int (*take)(const char **text), const char *text)
{
    do {
        if (take(&text) < 0) {
            return false;
        }
    } while (smipc_take_character(&text, ','));
    return true;
}

/* The lists of types and operators have been checked. */
static bool add_reductions(struct smipc_options *options, struct smipc_point point,
                           struct lists lists)
{
    const char *types = lists.types != NULL ? lists.types : point.test->default_type;
    do {
        const char *ops = lists.ops;
        point.type = smipc_take_type(&types);
        do {
            point.op = smipc_take_op(&ops);
            if (!smipc_op_takes(point.op, point.type)) {
                return reject(options, "%s needs an integer --type, not %s",
                              smipc_op_names[point.op], smipc_type_names[point.type]);
            }
            if (options->peer != NULL && smipc_op_is_bitwise(point.op)) {
                return reject(options, "%s has no %s", options->peer->name,
                              smipc_op_names[point.op]);
            }
            if (!add_sizes(options, point, lists.sizes)) {
                return false;
            }
        } while (smipc_take_character(&ops, ','));
    } while (smipc_take_character(&types, ','));
    return true;
}

/* The memory list may end at '=', as it does inside a test's argument. */
static bool add_test(struct smipc_options *options, const struct smipc_test *test,
                     struct lists lists)
{
    const char *next = lists.memory;
    do {
        const int lower = smipc_take_name(&next, ":,=", smipc_memory_names, SMIPC_MEMORY_COUNT);
        const int upper = lower >= 0 && smipc_take_character(&next, ':')
                              ? smipc_take_name(&next, ",=", smipc_memory_names, SMIPC_MEMORY_COUNT)
                              : lower;
        if (upper < 0) {
            return reject(options,
                          "bad memory '%s': use KIND or KIND:KIND, of host, pinned, "
                          "device, pool, vmm, managed, pool-fd, vmm-fd, vmm-split, managed-cpu",
                          lists.memory);
        }
        struct smipc_point point = {
            .test = test, .memory = {lower, upper}, .buffers = lists.buffers};
        if (test->only_memory != NULL &&
            (lower != upper || strcmp(smipc_memory_names[lower], test->only_memory) != 0)) {
            return reject(options, "%s runs on %s memory only", test->name, test->only_memory);
        }
        if (test->gpu_memory && !(smipc_memory_is_on_gpu(lower) && smipc_memory_is_on_gpu(upper))) {
            return reject(options, "%s needs GPU memory, as in %s@device", test->name, test->name);
        }
        if (test->cubic) {
            point.bytes = point.buffers * point.buffers * sizeof(double);
        } else if (test->default_sizes == NULL) {
            point.bytes = test == &smipc_test_startup ? 0 : options->grid * test->element_size;
        }
        if (test->default_type != NULL    ? !add_reductions(options, point, lists)
            : test->default_sizes == NULL ? !add_point(options, point)
                                          : !add_sizes(options, point, lists.sizes)) {
            return false;
        }
    } while (smipc_take_character(&next, ','));
    return true;
}

static bool add_counts(struct smipc_options *options, const struct smipc_test *test,
                       struct lists lists, const char *counts)
{
    if (test->default_counts == NULL) {
        return counts == NULL ? add_test(options, test, lists)
                              : reject(options, "%s takes no counts", test->name);
    }
    const char *next = counts != NULL ? counts : test->default_counts;
    do {
        if (!take_number(&next, SMIPC_UNIT_COUNT, &lists.buffers) || lists.buffers > MAX_BUFFERS ||
            (*next != ',' && *next != '\0')) {
            return reject(options, "bad counts '%s': use a list like 4,1800, up to %d", counts,
                          MAX_BUFFERS);
        }
        if (!add_test(options, test, lists)) {
            return false;
        }
    } while (smipc_take_character(&next, ','));
    return true;
}

/* The counts, or NULL, have been cut off the argument. */
static bool parse_cut_test(struct smipc_options *options, const char *argument, struct lists lists,
                           const char *counts)
{
    for (const struct smipc_test *const *entry = smipc_tests; *entry != NULL; entry++) {
        const struct smipc_test *test = *entry;
        const char *next = argument;
        if (smipc_take_name(&next, "@=", &test->name, 1) < 0) {
            continue;
        }
        if (smipc_take_character(&next, '@')) {
            lists.memory = next;
        } else if (test->only_memory != NULL) {
            lists.memory = test->only_memory;
        }
        const char *sizes = strchr(next, '=');
        if (sizes != NULL && test->default_sizes == NULL) {
            return reject(options, "%s takes no sizes", test->name);
        }
        if (sizes != NULL) {
            lists.sizes = sizes + 1;
        } else if (lists.sizes == NULL) {
            lists.sizes = test->default_sizes;
        }
        const size_t earlier = options->point_count;
        return add_counts(options, test, lists, counts) &&
               (options->point_count > earlier ||
                reject(options, "%s needs a size and a count whose product is at most %zuM",
                       test->name, test->max_total >> 20));
    }
    return reject(options, "unknown test '%s'", argument);
}

static bool parse_test(struct smipc_options *options, const char *argument, struct lists lists)
{
    const size_t length = strcspn(argument, "/");
    char *cut = smipc_resize(NULL, length + 1, 1);
    memcpy(cut, argument, length);
    cut[length] = '\0';
    const char *counts = argument[length] == '/' ? argument + length + 1 : NULL;
    const bool valid = parse_cut_test(options, cut, lists, counts);
    free(cut);
    return valid;
}

static bool parse_count(struct smipc_options *options, const char *name, size_t low, size_t high,
                        size_t *count)
{
    const char *next = optarg;
    if (!take_size(&next, count) || *next != '\0' || *count < low || *count > high) {
        return reject(options, "--%s takes a number from %zu to %zu, not '%s'", name, low, high,
                      optarg);
    }
    return true;
}

static bool parse_seconds(struct smipc_options *options, const char *name, double *seconds)
{
    char *end = NULL;
    uint64_t nanoseconds = 0;
    *seconds = strtod(optarg, &end);
    if (smipc_parse_number(optarg, SMIPC_UNIT_TIME, &nanoseconds)) {
        *seconds = (double)nanoseconds / 1e9;
        end += strlen(end);
    }
    if (end == optarg || *end != '\0' || !(*seconds >= 0 && *seconds <= MAX_SECONDS)) {
        return reject(options, "--%s takes seconds from 0 to %d, not '%s'", name, MAX_SECONDS,
                      optarg);
    }
    return true;
}

static bool parse_format(struct smipc_options *options)
{
    const char *next = optarg;
    const int format = smipc_take_name(&next, "", format_names, SMIPC_FORMAT_COUNT);
    if (format < 0) {
        return reject(options, "--format takes table, csv or json, not '%s'", optarg);
    }
    options->format = format;
    return true;
}

static bool parse_threads(struct smipc_options *options)
{
    const char *next = optarg;
    const int threads = smipc_take_name(&next, "", smipc_thread_names, SMIPC_THREADS_COUNT);
    if (threads < 0) {
        return reject(options, "--threads takes single, funneled, serialized or multiple, not '%s'",
                      optarg);
    }
    options->threads = threads;
    return true;
}

static bool parse_option(struct smipc_options *options, int option, const char *argument,
                         struct lists *lists)
{
    size_t device = 0;
    switch (option) {
    case 'm':
        lists->memory = optarg;
        return strchr(optarg, '=') == NULL || reject(options, "bad memory '%s'", optarg);
    case 's':
        lists->sizes = optarg;
        return true;
    case OPTION_TYPE:
        lists->types = optarg;
        return is_list_of(smipc_take_type, optarg) ||
               reject(options,
                      "--type takes a list of float, double, float16, bfloat16, int8, uint8, int32 "
                      "and int64, not '%s'",
                      optarg);
    case OPTION_OP:
        lists->ops = optarg;
        return is_list_of(smipc_take_op, optarg) ||
               reject(options,
                      "--op takes a list of sum, prod, min, max, band, bor and bxor, not '%s'",
                      optarg);
    case OPTION_TAIL:
        options->tail = true;
        return true;
    case 't':
        return parse_seconds(options, "time", &options->seconds);
    case OPTION_WARMUP:
        return parse_seconds(options, "warmup", &options->warmup_seconds);
    case 'w':
        return parse_count(options, "window", 1, MAX_WINDOW, &options->window);
    case OPTION_REUSE:
        options->reuse = true;
        return true;
    case OPTION_BLOCK:
        return parse_count(options, "block", 1, MAX_BYTES, &options->block);
    case OPTION_STRIDE:
        return parse_count(options, "stride", 1, MAX_BYTES, &options->stride);
    case OPTION_GRID:
        return parse_count(options, "grid", 1, MAX_GRID, &options->grid);
    case OPTION_COMPUTE:
        return parse_seconds(options, "compute", &options->compute_seconds);
    case OPTION_ALLOCATION:
        return parse_count(options, "allocation", 1, MAX_BYTES, &options->allocation);
    case OPTION_THREADS:
        return parse_threads(options);
    case OPTION_PEER:
        options->peer = smipc_peer_named(optarg);
        return options->peer != NULL ||
               reject(options,
                      "this build has no peer '%s': smipc-bench-nccl has nccl and nccl-window, "
                      "and smipc-bench-nvshmem has nvshmem",
                      optarg);
    case 'd':
        if (!parse_count(options, "device", 0, MAX_DEVICE, &device)) {
            return false;
        }
        options->device = (int)device;
        return true;
    case 'f':
        return parse_format(options);
    case 'o':
        options->output = optarg;
        return true;
    case 'q':
        options->quiet = true;
        return true;
    case 'h':
        options->action = SMIPC_ACTION_HELP;
        return true;
    case 'V':
        options->action = SMIPC_ACTION_VERSION;
        return true;
    case ':':
        return reject(options, "%s needs a value", argument);
    default:
        /* Inside a group of short options, getopt has not yet moved past the argument. */
        if (optopt > 0 && optopt < OPTION_WARMUP && strchr(SHORT_OPTIONS, optopt) == NULL) {
            return reject(options, "unknown option '-%c'", optopt);
        }
        return reject(options, "unknown option '%s'", argument);
    }
}

bool smipc_options_parse(struct smipc_options *options, int argc, char **argv)
{
    static const struct option known[] = {
        {"memory", required_argument, NULL, 'm'},
        {"sizes", required_argument, NULL, 's'},
        {"type", required_argument, NULL, OPTION_TYPE},
        {"op", required_argument, NULL, OPTION_OP},
        {"tail", no_argument, NULL, OPTION_TAIL},
        {"time", required_argument, NULL, 't'},
        {"warmup", required_argument, NULL, OPTION_WARMUP},
        {"window", required_argument, NULL, 'w'},
        {"reuse", no_argument, NULL, OPTION_REUSE},
        {"block", required_argument, NULL, OPTION_BLOCK},
        {"stride", required_argument, NULL, OPTION_STRIDE},
        {"grid", required_argument, NULL, OPTION_GRID},
        {"compute", required_argument, NULL, OPTION_COMPUTE},
        {"allocation", required_argument, NULL, OPTION_ALLOCATION},
        {"threads", required_argument, NULL, OPTION_THREADS},
        {"peer", required_argument, NULL, OPTION_PEER},
        {"device", required_argument, NULL, 'd'},
        {"format", required_argument, NULL, 'f'},
        {"output", required_argument, NULL, 'o'},
        {"quiet", no_argument, NULL, 'q'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {NULL, 0, NULL, 0},
    };
    *options = (struct smipc_options){.seconds = 0.2,
                                      .warmup_seconds = 0.05,
                                      .compute_seconds = 0.008,
                                      .window = 64,
                                      .block = 8,
                                      .grid = 1024,
                                      .allocation = 2 << 20,
                                      .device = -1};
    struct lists lists = {.memory = "host", .ops = "sum"};
    int option = 0;
    while ((option = getopt_long(argc, argv, SHORT_OPTIONS, known, NULL)) != -1) {
        if (!parse_option(options, option, argv[optind - 1], &lists)) {
            return false;
        }
    }
    if (options->stride == 0) {
        options->stride = 2 * options->block;
    }
    if (options->stride < options->block) {
        return reject(options, "--stride must be at least --block (%zu)", options->block);
    }
    if (optind == argc) {
        return parse_test(options, "latency", lists) && parse_test(options, "bandwidth", lists);
    }
    for (int i = optind; i < argc; i++) {
        if (!parse_test(options, argv[i], lists)) {
            return false;
        }
    }
    return true;
}

bool smipc_options_fit_ranks(struct smipc_options *options, int ranks)
{
    for (size_t i = 0; i < options->point_count; i++) {
        const struct smipc_test *test = options->points[i].test;
        if (test->paired && ranks % 2 != 0) {
            return reject(options,
                          "%s needs an even number of ranks, not %d: start it with "
                          "smipc-run -n 2 or mpirun -n 2",
                          test->name, ranks);
        }
        if (test == &smipc_test_startup && options->point_count > 1) {
            return reject(options, "startup must be the only test of its launch");
        }
    }
    return true;
}
