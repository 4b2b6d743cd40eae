/* A program with the CUDA runtime linked in statically, where no library can hook cudaFree. */
#include "config.h"

#include "gpu/common.h"

#include <cuda_runtime_api.h>
#include <stdlib.h>

#define RUNTIME(call) CHECK_EQ(call, cudaSuccess)

static void pass(void *device, int sender)
{
    static uint8_t host[LARGE];
    const uint64_t seed = gpu_new_seed();

    if (test_rank == sender) {
        test_pattern_fill(host, LARGE, seed, 0);
        RUNTIME(cudaMemcpy(device, host, LARGE, cudaMemcpyHostToDevice));
        MPI_Send(device, LARGE, MPI_BYTE, 1 - sender, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(device, LARGE, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        RUNTIME(cudaMemcpy(host, device, LARGE, cudaMemcpyDeviceToHost));
        test_pattern_expect(host, LARGE, seed, 0);
    }
}

int main(int argc, char **argv)
{
    enum {
        ROUNDS = 200,
        SIZE = 2 * MIB
    };
    void *device = NULL;
    bool repeated = false;

    RUNTIME(cudaMalloc(&device, SIZE));
    test_init(argc, argv);
    const unsigned long long before = test_counter("ipc_messages");
    for (int round = 0; round < ROUNDS; round++) {
        const uintptr_t previous = (uintptr_t)device;

        test_describe("round %d", round);
        pass((uint8_t *)device + round % 2 * 128, round / 2 % 2);
        RUNTIME(cudaFree(device));
        if (round == ROUNDS / 2) {
            RUNTIME(cudaDeviceReset());
        }
        RUNTIME(cudaMalloc(&device, SIZE));
        repeated = repeated || (uintptr_t)device == previous;
    }
    CHECK(repeated);
    CHECK_EQ(test_counter("ipc_messages") - before, ROUNDS);
    RUNTIME(cudaDeviceReset());
    test_finalize();
    return EXIT_SUCCESS;
}
