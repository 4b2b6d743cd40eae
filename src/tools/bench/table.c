#include "config.h"

#include "tools/bench/test.h"

/* It has no operations: main times the calls that it makes anyway. */
const struct smipc_test smipc_test_startup = {
    .name = "startup",
    .summary = "rank 0's time in MPI_Init and MPI_Finalize; runs alone",
    .only_memory = "host",
};

const struct smipc_test *const smipc_tests[] = {
    &smipc_test_latency,
    &smipc_test_bandwidth,
    &smipc_test_bibandwidth,
    &smipc_test_rate,
    &smipc_test_vector,
    &smipc_test_indexed,
    &smipc_test_ipc_copy,
    &smipc_test_subarray,
    &smipc_test_touched,
    &smipc_test_exchange_busy,
    &smipc_test_exchange_full,
    &smipc_test_exchange_default,
    &smipc_test_step_busy,
    &smipc_test_step_full,
    &smipc_test_buffers,
    &smipc_test_barrier_buffers,
    &smipc_test_first_send,
    &smipc_test_poll,
    &smipc_test_barrier,
    &smipc_test_allreduce,
    &smipc_test_iallreduce,
    &smipc_test_allreduce_init,
    &smipc_test_alltoall,
    &smipc_test_put,
    &smipc_test_puts,
    &smipc_test_accumulate,
    &smipc_test_stencil_rows,
    &smipc_test_stencil_columns,
    &smipc_test_rows_enqueue,
    &smipc_test_rows_graph,
    &smipc_test_columns_enqueue,
    &smipc_test_columns_graph,
    &smipc_test_cg,
    &smipc_test_cg_enqueue,
    &smipc_test_cg_graph,
    &smipc_test_startup,
    NULL,
};
