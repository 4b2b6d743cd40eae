#include "config.h"

#include "support/driver.h"

#include "gpu/cuda/driver/libcuda.h"
#include "support/check.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static void *library;

static void load_library(void)
{
    library = smipc_libcuda_open();
    if (library == NULL) {
        test_skip("no CUDA driver: %s", dlerror());
    }
}

void *test_cuda_symbol(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    CHECK_EQ(pthread_once(&once, load_library), 0);
    void *symbol = dlsym(library, name);
    CHECK_MSG(symbol != NULL, "the CUDA driver has no %s", name);
    return symbol;
}

void test_cuda_check(const char *file, int line, const char *function, CUresult result)
{
    if (result != CUDA_SUCCESS) {
        const char *name = NULL;
        const CUresult named = CU_TRY(cuGetErrorName, result, &name);

        test_fail(file, line, "%s returned %s (%d)", function,
                  named == CUDA_SUCCESS ? name : "an unknown error", (int)result);
    }
}

int test_cuda_device_count(void)
{
    const CUresult result = CU_TRY(cuInit, 0);
    int count = 0;

    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) {
        test_skip("no CUDA device");
    }
    test_cuda_check(__FILE__, __LINE__, "cuInit", result);
    CU(cuDeviceGetCount, &count);
    CHECK(count > 0);
    return count;
}

CUcontext test_cuda_use_device(int ordinal)
{
    CUdevice device = 0;
    CUcontext context = NULL;

    CHECK(ordinal < test_cuda_device_count());
    CU(cuDeviceGet, &device, ordinal);
    CU(cuDevicePrimaryCtxRetain, &context, device);
    CU(cuCtxSetCurrent, context);
    return context;
}

CUcontext test_cuda_context(void)
{
    CUcontext context = NULL;

    if (CU_TRY(cuCtxGetCurrent, &context) == CUDA_SUCCESS && context != NULL) {
        return context;
    }
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    if (rank != NULL && getenv("TEST_GPU_PER_RANK") != NULL) {
        return test_cuda_use_device((int)(strtol(rank, NULL, 10) % test_cuda_device_count()));
    }
    return test_cuda_use_device(0);
}
