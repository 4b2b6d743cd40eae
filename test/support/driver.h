/* The CUDA driver, loaded at run time, so that one binary serves the real one and the fake. */
#ifndef SMIPC_TEST_DRIVER_H
#define SMIPC_TEST_DRIVER_H

#include "config.h"

#if SMIPC_HAVE_CUDA

#include <cuda.h>

#define TEST_QUOTE(text) #text

/* Any function of cuda.h, by its versioned name: CU_TRY(cuMemAlloc, &address, size). */
#define CU_TRY(function, ...)                                                                      \
    ((__typeof__(&(function)))test_cuda_symbol(TEST_QUOTE(function)))(__VA_ARGS__)

/* The same, and the test fails unless the call succeeds. */
#define CU(function, ...)                                                                          \
    test_cuda_check(__FILE__, __LINE__, #function, CU_TRY(function, __VA_ARGS__))

/* Loads libcuda.so.1 but does not initialise it. Skips the test where there is none. */
void *test_cuda_symbol(const char *name) __attribute__((returns_nonnull));

void test_cuda_check(const char *file, int line, const char *function, CUresult result);

/* Initialises the driver and counts the devices. Skips the test where there is none. */
int test_cuda_device_count(void);

/* Makes the device's primary context current on this thread, as cudaSetDevice does. */
CUcontext test_cuda_use_device(int ordinal);

/* The current context. A thread without one is given device 0, or with TEST_GPU_PER_RANK in the
 * environment the device of its rank. */
CUcontext test_cuda_context(void);

#endif
#endif
