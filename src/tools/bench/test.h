/* What a test provides, and the state of one measurement of it. */
#ifndef SMIPC_BENCH_TEST_H
#define SMIPC_BENCH_TEST_H

#include "tools/bench/options.h"

#include <mpi.h>

enum smipc_metric {
    SMIPC_METRIC_TIME,
    SMIPC_METRIC_BANDWIDTH,
    SMIPC_METRIC_RATE
};

/* How a solver's MPI calls are kept in order with its kernels. */
enum smipc_order {
    SMIPC_ORDER_SYNCHRONIZED,
    SMIPC_ORDER_ENQUEUED,
    SMIPC_ORDER_GRAPH
};

/* The bytes that a collective must move through a rank's link, for its bus bandwidth. */
enum smipc_bus {
    SMIPC_BUS_NONE,
    SMIPC_BUS_ROOTED,   /* the size */
    SMIPC_BUS_BLOCKS,   /* the size for each other rank */
    SMIPC_BUS_ALLREDUCE /* twice the other ranks' shares of the size */
};

/* What completes a one-sided access. */
enum smipc_epoch {
    SMIPC_EPOCH_FENCE,
    SMIPC_EPOCH_FLUSH,
    SMIPC_EPOCH_LOCK
};

/* A buffer is a row of slots, each with one message and then guard bytes. */
struct smipc_slots {
    size_t count;
    size_t pitch;
    size_t piece_size;
    size_t piece_count;
    MPI_Aint *piece_offsets; /* NULL for one piece at the start */
};

struct smipc_trial {
    const struct smipc_options *options;
    const struct smipc_point *point;
    const struct smipc_test *test; /* the point's, or its baseline */
    int rank;
    int ranks;
    int partner;
    bool leads; /* in the lower half of the ranks */
    enum smipc_memory memory;

    /* Set up by the test's open. The runner frees what is allocated. */
    size_t window;
    size_t messages; /* that one iteration counts for */
    struct smipc_buffer send;
    struct smipc_buffer receive;
    struct smipc_slots slots;
    int count;
    MPI_Datatype datatype;
    MPI_Op op;
    MPI_Datatype derived_type; /* MPI_DATATYPE_NULL unless the test built one */
    MPI_Request *requests;
    MPI_Request persistent;
    struct smipc_queue *queue;           /* NULL unless the calls are enqueued */
    struct smipc_partitions *partitions; /* NULL unless it has such requests */
    struct smipc_halo *halos;            /* what a step exchanges */
    size_t halo_count;
    void *mapping;
    struct smipc_buffer *buffers; /* as many as the point has */
    size_t first_slot;            /* added to a slot's number, to give it other content */
    uint32_t rounds;              /* of the kernel that runs beside the messages */

    double timed; /* seconds, to which the iterations of a self-timed test add */
};

struct smipc_test {
    const char *name;
    const char *summary;
    const char *default_sizes;  /* NULL if it takes no sizes */
    const char *default_counts; /* NULL if it takes none */
    const char *default_type;   /* NULL unless it takes --type and --op */
    const char *only_memory;    /* NULL if any will do */
    size_t element_size;        /* 0 if any size will do, even 0 */
    size_t max_count;           /* if set, counts run from 1 to this */
    size_t max_total;           /* if set, a point whose size times count is larger is left out */
    bool cubic;                 /* the count is a cube's edge, and the size that of its face */
    bool strided;
    bool paired;
    bool needs_gpu;  /* even for host memory */
    bool gpu_memory; /* takes only the kinds that kernels work on */
    bool threaded;   /* starts a thread, which makes no MPI call */
    bool self_timed; /* only a part of each iteration counts */
    enum smipc_metric metric;
    enum smipc_order order;
    enum smipc_bus bus;
    enum smipc_epoch epoch;
    const struct smipc_test *baseline; /* measured beside it, at the same point */

    void (*open)(struct smipc_trial *trial); /* optional */
    void (*iterate)(struct smipc_trial *trial);
    /* Optional: erases what the warm-up delivered, so that verify judges the timed part. */
    void (*erase)(const struct smipc_trial *trial);
    /* NULL if no data moves. */
    bool (*verify)(const struct smipc_trial *trial);
    void (*close)(struct smipc_trial *trial); /* optional; the buffers are still there */
};

extern const struct smipc_test smipc_test_latency;
extern const struct smipc_test smipc_test_bandwidth;
extern const struct smipc_test smipc_test_bibandwidth;
extern const struct smipc_test smipc_test_rate;
extern const struct smipc_test smipc_test_vector;
extern const struct smipc_test smipc_test_indexed;
extern const struct smipc_test smipc_test_ipc_copy;
extern const struct smipc_test smipc_test_allreduce;
extern const struct smipc_test smipc_test_iallreduce;
extern const struct smipc_test smipc_test_allreduce_init;
extern const struct smipc_test smipc_test_reduce;
extern const struct smipc_test smipc_test_reduce_scatter;
extern const struct smipc_test smipc_test_bcast;
extern const struct smipc_test smipc_test_allgather;
extern const struct smipc_test smipc_test_alltoall;
extern const struct smipc_test smipc_test_put;
extern const struct smipc_test smipc_test_puts;
extern const struct smipc_test smipc_test_get;
extern const struct smipc_test smipc_test_accumulate;
extern const struct smipc_test smipc_test_put_flush;
extern const struct smipc_test smipc_test_get_flush;
extern const struct smipc_test smipc_test_accumulate_flush;
extern const struct smipc_test smipc_test_put_lock;
extern const struct smipc_test smipc_test_get_lock;
extern const struct smipc_test smipc_test_stencil_rows;
extern const struct smipc_test smipc_test_stencil_columns;
extern const struct smipc_test smipc_test_rows_enqueue;
extern const struct smipc_test smipc_test_rows_graph;
extern const struct smipc_test smipc_test_columns_enqueue;
extern const struct smipc_test smipc_test_columns_graph;
extern const struct smipc_test smipc_test_partitioned;
extern const struct smipc_test smipc_test_latency_kernel;
extern const struct smipc_test smipc_test_rows_fused;
extern const struct smipc_test smipc_test_cg;
extern const struct smipc_test smipc_test_cg_enqueue;
extern const struct smipc_test smipc_test_cg_graph;
extern const struct smipc_test smipc_test_latency_enqueue;
extern const struct smipc_test smipc_test_latency_graph;
extern const struct smipc_test smipc_test_allreduce_enqueue;
extern const struct smipc_test smipc_test_allreduce_graph;
extern const struct smipc_test smipc_test_alltoall_enqueue;
extern const struct smipc_test smipc_test_alltoall_graph;
extern const struct smipc_test smipc_test_halo;
extern const struct smipc_test smipc_test_halo_enqueue;
extern const struct smipc_test smipc_test_halo_graph;
extern const struct smipc_test smipc_test_ring;
extern const struct smipc_test smipc_test_ring_enqueue;
extern const struct smipc_test smipc_test_ring_graph;
extern const struct smipc_test smipc_test_sum;
extern const struct smipc_test smipc_test_sum_enqueue;
extern const struct smipc_test smipc_test_sum_graph;
extern const struct smipc_test smipc_test_subarray;
extern const struct smipc_test smipc_test_touched;
extern const struct smipc_test smipc_test_exchange_busy;
extern const struct smipc_test smipc_test_exchange_full;
extern const struct smipc_test smipc_test_exchange_default;
extern const struct smipc_test smipc_test_step_busy;
extern const struct smipc_test smipc_test_step_full;
extern const struct smipc_test smipc_test_buffers;
extern const struct smipc_test smipc_test_barrier_buffers;
extern const struct smipc_test smipc_test_first_send;
extern const struct smipc_test smipc_test_poll;
extern const struct smipc_test smipc_test_barrier;
extern const struct smipc_test smipc_test_startup;

/* Ends with NULL. */
extern const struct smipc_test *const smipc_tests[];

#endif
