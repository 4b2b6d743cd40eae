/* MPI calls from a CUDA host function, where the driver permits no call of its own. Option: level,
 * which is "serialized" or "multiple". */
#include "config.h"

#include "gpu/common.h"

#include <string.h>

enum {
    HOST_TAG = 1
};

typedef struct exchange {
    test_buffer_t source;
    test_buffer_t target;
    int result;
} exchange_t;

static void call_from_stream(CUhostFn function, void *argument)
{
    CUstream stream = NULL;

    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CU(cuLaunchHostFunc, stream, function, argument);
    CU(cuStreamSynchronize, stream);
    CU(cuStreamDestroy, stream);
}

static void swap_and_sum(void *argument)
{
    const exchange_t *exchange = argument;
    const int count = (int)exchange->source.size;
    const int peer = 1 - test_rank;
    const int one = 1;
    int ranks = 0;

    CHECK_MPI(MPI_Sendrecv(exchange->source.data, count, MPI_BYTE, peer, HOST_TAG,
                           exchange->target.data, count, MPI_BYTE, peer, HOST_TAG, MPI_COMM_WORLD,
                           MPI_STATUS_IGNORE));
    CHECK_MPI(MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD));
    CHECK_EQ(ranks, 2);
    CHECK_MPI(MPI_Barrier(MPI_COMM_WORLD));
}

static void swap_from_stream(test_memory_t kind, size_t size)
{
    test_describe("%zu bytes of %s", size, test_memory_name(kind));
    exchange_t exchange = {test_buffer_alloc(kind, size, 0), test_buffer_alloc(kind, size, 0), 0};
    const uint64_t seed = 2 * gpu_new_seed();

    test_buffer_fill(&exchange.source, seed + (uint64_t)test_rank, size);
    call_from_stream(swap_and_sum, &exchange);
    test_buffer_expect(&exchange.target, seed + (uint64_t)(1 - test_rank), size);
    test_buffer_free(&exchange.source);
    test_buffer_free(&exchange.target);
}

static void host_memory_works(void)
{
    swap_from_stream(TEST_PINNED, SMALL);
    swap_from_stream(TEST_PINNED, MIB);
    swap_from_stream(TEST_PAGEABLE, MIB);
}

/* The host function's progress meets a message that needs the GPU, and a revoked mapping. */
static void a_gpu_message_arrives_meanwhile(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, LARGE, 0);

    gpu_round_trip(TEST_DEVICE, LARGE);

    const uint64_t seed = gpu_prepare(&buffer, 0);
    MPI_Request request = gpu_start(&buffer, GPU_STRIDED, 0);

    swap_from_stream(TEST_PINNED, LARGE);
    CHECK_MPI(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (test_rank == 1) {
        gpu_layout_expect(&buffer, GPU_STRIDED, seed);
    }
    test_buffer_free(&buffer);
}

static void send_to_self(void *argument)
{
    exchange_t *exchange = argument;

    exchange->result = MPI_Send(exchange->source.data, SMALL, MPI_BYTE, 0, 0, MPI_COMM_SELF);
}

static void gpu_memory_gets_an_error(void)
{
    exchange_t exchange = {.source = test_buffer_alloc(TEST_DEVICE, SMALL, 0)};

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    call_from_stream(send_to_self, &exchange);
    CHECK(exchange.result != MPI_SUCCESS);
    test_buffer_free(&exchange.source);
}

int main(int argc, char **argv)
{
    test_set_arguments(argc, argv);

    const int level = strcmp(test_option("level", "multiple"), "multiple") == 0
                          ? MPI_THREAD_MULTIPLE
                          : MPI_THREAD_SERIALIZED;
    int provided = 0;

    CHECK_MPI(MPI_Init_thread(NULL, NULL, level, &provided));
    CHECK(provided >= level);
    MPI_Comm_rank(MPI_COMM_WORLD, &test_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &test_ranks);
    test_cuda_context();
    host_memory_works();
    a_gpu_message_arrives_meanwhile();
    host_memory_works();
    gpu_memory_gets_an_error();
    test_finalize();
    return 0;
}
