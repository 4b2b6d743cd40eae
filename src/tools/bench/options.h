/* What the command line asks for. */
#ifndef SMIPC_BENCH_OPTIONS_H
#define SMIPC_BENCH_OPTIONS_H

#include "tools/bench/buffer.h"

#include <stdint.h>

enum smipc_action {
    SMIPC_ACTION_RUN,
    SMIPC_ACTION_HELP,
    SMIPC_ACTION_VERSION
};

enum smipc_format {
    SMIPC_FORMAT_TABLE,
    SMIPC_FORMAT_CSV,
    SMIPC_FORMAT_JSON,
    SMIPC_FORMAT_COUNT
};

enum smipc_threads {
    SMIPC_THREADS_SINGLE,
    SMIPC_THREADS_FUNNELED,
    SMIPC_THREADS_SERIALIZED,
    SMIPC_THREADS_MULTIPLE,
    SMIPC_THREADS_COUNT
};

/* The integers come last, and so do the operators that only they have. */
enum smipc_type {
    SMIPC_TYPE_FLOAT,
    SMIPC_TYPE_DOUBLE,
    SMIPC_TYPE_FLOAT16,
    SMIPC_TYPE_BFLOAT16,
    SMIPC_TYPE_INT8,
    SMIPC_TYPE_UINT8,
    SMIPC_TYPE_INT32,
    SMIPC_TYPE_INT64,
    SMIPC_TYPE_COUNT
};

enum smipc_op {
    SMIPC_OP_SUM,
    SMIPC_OP_PROD,
    SMIPC_OP_MIN,
    SMIPC_OP_MAX,
    SMIPC_OP_BAND,
    SMIPC_OP_BOR,
    SMIPC_OP_BXOR,
    SMIPC_OP_COUNT
};

struct smipc_point {
    const struct smipc_test *test;
    enum smipc_memory memory[2]; /* of the lower and of the upper half of the ranks */
    size_t bytes;
    size_t buffers; /* the count, for a test that takes counts */
    /* For a test that reduces. */
    enum smipc_type type;
    enum smipc_op op;
};

struct smipc_options {
    enum smipc_action action;
    enum smipc_format format;
    const char *output; /* NULL for standard output */
    double seconds;
    double warmup_seconds;
    double compute_seconds;
    size_t window;
    size_t block;
    size_t stride;
    size_t grid;
    size_t allocation;
    enum smipc_threads threads;
    const struct smipc_peer *peer; /* NULL if MPI moves the data */
    int device;                    /* -1 to choose by local rank */
    bool reuse;
    bool tail;
    bool quiet;
    struct smipc_point *points;
    size_t point_count;
    char error[512];
};

#endif
