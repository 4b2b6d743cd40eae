/* The reduction kernel against the CPU, since either may compute a collective's result. */
#include "config.h"

#include "reduce/arithmetic.h"
#include "support/check.h"
#include "support/driver.h"
#include "unit/operands.h"

#include <stdlib.h>
#include <string.h>

static _Alignas(16) const unsigned char fatbin[] = {
#include "gpu/cuda/kernels/kernels.fatbin.h"
};

enum {
    RANKS = 3
};

static CUfunction kernel;
static CUdeviceptr gates;
static CUdeviceptr memory;

/* Half goes in whole words and half by element. Each result replaces its rank's operand. */
static void run_kernel(const smipc_arithmetic_t *arithmetic, smipc_reduce_mode_t mode,
                       uint32_t ticket, operand_t *operands)
{
    smipc_reduction_t job = {.head = {.pass = {gates, ticket},
                                      .arithmetic = *arithmetic,
                                      .mode = (uint16_t)mode,
                                      .ranks = RANKS,
                                      .end_of_words = OPERAND_BYTES / 2,
                                      .end = OPERAND_BYTES}};
    void *arguments[] = {&job};

    for (size_t rank = mode == SMIPC_EXSCAN ? 1 : 0; rank < RANKS; rank++) {
        job.rank[rank].end = OPERAND_BYTES;
    }
    for (size_t rank = 0; rank < RANKS; rank++) {
        job.rank[rank].input = job.rank[rank].output = memory + rank * sizeof(operand_t);
    }
    CU(cuMemcpyHtoD, memory, operands, RANKS * sizeof(operand_t));
    CU(cuLaunchKernel, kernel, 2, 1, 1, SMIPC_BLOCK_THREADS, 1, 1, 0, NULL, arguments, NULL);
    CU(cuMemcpyDtoH, operands, memory, RANKS * sizeof(operand_t));
}

static void check_reduction(const smipc_arithmetic_t *arithmetic, const operand_t *a,
                            const operand_t *b)
{
    for (smipc_reduce_mode_t mode = SMIPC_TOTAL; mode <= SMIPC_EXSCAN; mode++) {
        operand_t expected[RANKS] = {*a, *b, *a};
        operand_t actual[RANKS] = {*a, *b, *a};

        run_kernel(arithmetic, mode, 1, actual);
        smipc_reduce_on_cpu(arithmetic, mode, (void *[]){&expected[0], &expected[1], &expected[2]},
                            RANKS, OPERAND_BYTES);
        for (int rank = mode == SMIPC_EXSCAN ? 1 : 0; rank < RANKS; rank++) {
            const int source = mode == SMIPC_TOTAL  ? RANKS - 1
                               : mode == SMIPC_SCAN ? rank
                                                    : rank - 1;

            expect_same_numbers(arithmetic, &actual[rank], &expected[source]);
        }
    }
}

/* Ticket 0 counts as withdrawn at a new gate. */
static void check_withdrawal(void)
{
    const smipc_arithmetic_t sum = {SMIPC_SUM, SMIPC_UNSIGNED, 1};
    operand_t operands[RANKS];
    smipc_gate_t gate;

    memset(operands, 1, sizeof(operands));
    run_kernel(&sum, SMIPC_TOTAL, 0, operands);
    CHECK(memchr(operands, RANKS, sizeof(operands)) == NULL);
    CU(cuMemcpyDtoH, &gate, gates, sizeof(gate));
    CHECK(gate.running == 0 && gate.finished == 0 && gate.verdict == 0);
}

int main(int argc, char **argv)
{
    CUmodule module = NULL;

    test_set_arguments(argc, argv);
    CU(cuCtxSetCurrent, test_cuda_context());
    CU(cuModuleLoadData, &module, fatbin);
    CU(cuModuleGetFunction, &kernel, module, "smipc_reduce");
    CU(cuMemAlloc, &memory, RANKS * sizeof(operand_t));
    CU(cuModuleGetGlobal, &gates, NULL, module, "smipc_gates");
    for_each_reduction(check_reduction);
    check_withdrawal();
    CU(cuMemFree, memory);
    CU(cuModuleUnload, module);
    return EXIT_SUCCESS;
}
