/* Names and descriptions of the errors that the fake returns, or that tests ask it for. */
#include "config.h"

#include "fakecuda/driver.h"

struct error {
    CUresult code;
    const char *name;
    const char *description;
};

#define NAMED(code) code, #code

static const struct error errors[] = {
    {NAMED(CUDA_SUCCESS), "no error"},
    {NAMED(CUDA_ERROR_INVALID_VALUE), "invalid argument"},
    {NAMED(CUDA_ERROR_OUT_OF_MEMORY), "out of memory"},
    {NAMED(CUDA_ERROR_NOT_INITIALIZED), "initialization error"},
    {NAMED(CUDA_ERROR_DEINITIALIZED), "driver shutting down"},
    {NAMED(CUDA_ERROR_NO_DEVICE), "no device"},
    {NAMED(CUDA_ERROR_INVALID_DEVICE), "invalid device ordinal"},
    {NAMED(CUDA_ERROR_INVALID_IMAGE), "invalid kernel image"},
    {NAMED(CUDA_ERROR_INVALID_CONTEXT), "invalid device context"},
    {NAMED(CUDA_ERROR_MAP_FAILED), "mapping failed"},
    {NAMED(CUDA_ERROR_ALREADY_MAPPED), "resource already mapped"},
    {NAMED(CUDA_ERROR_NO_BINARY_FOR_GPU), "no kernel image for the device"},
    {NAMED(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED), "no peer access between these devices"},
    {NAMED(CUDA_ERROR_OPERATING_SYSTEM), "a system call failed"},
    {NAMED(CUDA_ERROR_INVALID_HANDLE), "invalid resource handle"},
    {NAMED(CUDA_ERROR_NOT_FOUND), "named symbol not found"},
    {NAMED(CUDA_ERROR_NOT_READY), "device not ready"},
    {NAMED(CUDA_ERROR_ILLEGAL_ADDRESS), "illegal memory access"},
    {NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED), "context is destroyed"},
    {NAMED(CUDA_ERROR_TOO_MANY_PEERS), "too many peers"},
    {NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED), "host memory is already registered"},
    {NAMED(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED), "host memory is not registered"},
    {NAMED(CUDA_ERROR_LAUNCH_FAILED), "launch failure"},
    {NAMED(CUDA_ERROR_NOT_PERMITTED), "operation not permitted"},
    {NAMED(CUDA_ERROR_NOT_SUPPORTED), "operation not supported"},
    {NAMED(CUDA_ERROR_UNKNOWN), "unknown error"},
};

static const struct error *find_error(CUresult code)
{
    static const struct error unlisted = {CUDA_ERROR_UNKNOWN, NULL, NULL};
    for (size_t i = 0; i < sizeof(errors) / sizeof(errors[0]); i++) {
        if (errors[i].code == code) {
            return &errors[i];
        }
    }
    return &unlisted;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    FAKE_ENTER(FAKE_NEED_NOTHING);
    *name = find_error(error)->name;
    return *name != NULL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **description)
{
    FAKE_ENTER(FAKE_NEED_NOTHING);
    *description = find_error(error)->description;
    return *description != NULL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
