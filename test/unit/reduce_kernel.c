/* The reduction kernel against smipc_combine, since either may compute a collective's result. */
#include "config.h"

#include "coll/arithmetic.h"
#include "support/check.h"
#include "support/driver.h"
#include "unit/operands.h"

#include <stdlib.h>

static _Alignas(16) const unsigned char fatbin[] = {
#include "device/kernels.fatbin.h"
};

static CUfunction kernel;
static CUdeviceptr memory;

/* Half goes in whole words and half by element. The result replaces the first operand. */
static void check_reduction(const smipc_arithmetic_t *arithmetic, const operand_t *a,
                            const operand_t *b)
{
    smipc_reduction_t job = {
        .arithmetic = *arithmetic,
        .ranks = 2,
        .end_of_words = OPERAND_BYTES / 2,
        .end = OPERAND_BYTES,
        .rank = {{memory, memory, 0, OPERAND_BYTES}, {.input = memory + OPERAND_BYTES}},
    };
    void *arguments[] = {&job};
    operand_t expected = *a;
    operand_t actual;

    CU(cuMemcpyHtoD, job.rank[0].input, a, OPERAND_BYTES);
    CU(cuMemcpyHtoD, job.rank[1].input, b, OPERAND_BYTES);
    CU(cuLaunchKernel, kernel, 2, 1, 1, SMIPC_BLOCK_THREADS, 1, 1, 0, NULL, arguments, NULL);
    CU(cuMemcpyDtoH, &actual, memory, OPERAND_BYTES);
    smipc_combine(arithmetic, &expected, b, OPERAND_BYTES);
    expect_same_numbers(arithmetic, &actual, &expected);
}

int main(int argc, char **argv)
{
    CUmodule module = NULL;

    test_set_arguments(argc, argv);
    CU(cuCtxSetCurrent, test_cuda_context());
    CU(cuModuleLoadData, &module, fatbin);
    CU(cuModuleGetFunction, &kernel, module, "smipc_reduce");
    CU(cuMemAlloc, &memory, 2 * OPERAND_BYTES);
    for_each_reduction(check_reduction);
    CU(cuMemFree, memory);
    CU(cuModuleUnload, module);
    return EXIT_SUCCESS;
}
