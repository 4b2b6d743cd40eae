/* The CUDA driver, loaded at run time so that one binary also serves nodes without it. */
#ifndef SMIPC_DEVICE_DRIVER_H
#define SMIPC_DEVICE_DRIVER_H

#include "util/base.h"

#include <cuda.h>

#define SMIPC_CUDA_FUNCTIONS(X)                                                                    \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetFlags)                                                                               \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxGetStreamPriorityRange)                                                                 \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxSynchronize)                                                                            \
    X(cuDeviceCanAccessPeer)                                                                       \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetUuid)                                                                             \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventQuery)                                                                                \
    X(cuEventRecord)                                                                               \
    X(cuGetErrorName)                                                                              \
    X(cuIpcCloseMemHandle)                                                                         \
    X(cuIpcGetMemHandle)                                                                           \
    X(cuIpcOpenMemHandle)                                                                          \
    X(cuLaunchKernel)                                                                              \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemGetAccess)                                                                              \
    X(cuMemGetInfo)                                                                                \
    X(cuMemHostGetDevicePointer)                                                                   \
    X(cuMemHostRegister)                                                                           \
    X(cuMemHostUnregister)                                                                         \
    X(cuMemcpy2DAsync)                                                                             \
    X(cuMemcpyAsync)                                                                               \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuPointerGetAttributes)                                                                      \
    X(cuPointerSetAttribute)                                                                       \
    X(cuStreamCreateWithPriority)                                                                  \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamQuery)                                                                               \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWriteValue64)

typedef struct smipc_cuda {
#define SMIPC_CUDA_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    SMIPC_CUDA_FUNCTIONS(SMIPC_CUDA_POINTER)
    /* NULL with drivers older than CUDA 12.1 and 12.5. */
    CUresult (*set_context_flags)(unsigned flags);
    CUresult (*record_context_event)(CUcontext context, CUevent event);
} smipc_cuda_t;

extern smipc_cuda_t smipc_cuda;
extern bool smipc_cuda_is_loaded;

void smipc_cuda_load(void);

const char *smipc_cuda_error_name(CUresult result);

/* Reports a failure that the program will get an MPI error for. */
bool smipc_cuda_check(CUresult result, const char *call);
#define SMIPC_CUDA(name, ...) smipc_cuda_check(smipc_cuda.name(__VA_ARGS__), #name)

/* For calls that have a fallback, or that only tidy up: a failure is traced, not reported. */
bool smipc_cuda_try(CUresult result, const char *call);
#define SMIPC_CUDA_TRY(name, ...) smipc_cuda_try(smipc_cuda.name(__VA_ARGS__), #name)

#endif
