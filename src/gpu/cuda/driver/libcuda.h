/* The CUDA driver, loaded at run time so that one binary also serves nodes without it. The
 * engine, the tools and the tests each compile this module, which therefore needs no other. */
#ifndef SMIPC_GPU_CUDA_DRIVER_LIBCUDA_H
#define SMIPC_GPU_CUDA_DRIVER_LIBCUDA_H

#include <cuda.h>

/* Before CUDA 13 the plain name gives all MIG instances of a GPU the same UUID. */
#undef cuDeviceGetUuid
#define cuDeviceGetUuid cuDeviceGetUuid_v2

/* Who cannot do without a function. */
typedef enum smipc_cuda_user {
    SMIPC_CUDA_ENGINE = 1,
    SMIPC_CUDA_TOOLS = 2,
    SMIPC_CUDA_BOTH = SMIPC_CUDA_ENGINE | SMIPC_CUDA_TOOLS
} smipc_cuda_user_t;

#define SMIPC_CUDA_FUNCTIONS(X)                                                                    \
    X(cuCtxGetCurrent, ENGINE)                                                                     \
    X(cuCtxGetDevice, ENGINE)                                                                      \
    X(cuCtxGetFlags, ENGINE)                                                                       \
    X(cuCtxGetId, ENGINE)                                                                          \
    X(cuCtxGetStreamPriorityRange, ENGINE)                                                         \
    X(cuCtxPopCurrent, ENGINE)                                                                     \
    X(cuCtxPushCurrent, ENGINE)                                                                    \
    X(cuCtxSetCurrent, TOOLS)                                                                      \
    X(cuCtxSynchronize, ENGINE)                                                                    \
    X(cuDeviceCanAccessPeer, BOTH)                                                                 \
    X(cuDeviceGet, BOTH)                                                                           \
    X(cuDeviceGetAttribute, BOTH)                                                                  \
    X(cuDeviceGetCount, BOTH)                                                                      \
    X(cuDeviceGetName, TOOLS)                                                                      \
    X(cuDeviceGetP2PAttribute, ENGINE)                                                             \
    X(cuDeviceGetUuid, BOTH)                                                                       \
    X(cuDevicePrimaryCtxGetState, ENGINE)                                                          \
    X(cuDevicePrimaryCtxRelease, ENGINE)                                                           \
    X(cuDevicePrimaryCtxRetain, BOTH)                                                              \
    X(cuDeviceTotalMem, TOOLS)                                                                     \
    X(cuDriverGetVersion, BOTH)                                                                    \
    X(cuEventCreate, ENGINE)                                                                       \
    X(cuEventDestroy, ENGINE)                                                                      \
    X(cuEventQuery, ENGINE)                                                                        \
    X(cuEventRecord, ENGINE)                                                                       \
    X(cuFlushGPUDirectRDMAWrites, ENGINE)                                                          \
    X(cuGetErrorName, BOTH)                                                                        \
    X(cuGraphAddKernelNode, ENGINE)                                                                \
    X(cuGraphCreate, ENGINE)                                                                       \
    X(cuGraphDestroy, BOTH)                                                                        \
    X(cuGraphExecDestroy, BOTH)                                                                    \
    X(cuGraphInstantiateWithFlags, BOTH)                                                           \
    X(cuGraphLaunch, BOTH)                                                                         \
    X(cuGraphRetainUserObject, ENGINE)                                                             \
    X(cuInit, TOOLS)                                                                               \
    X(cuIpcCloseMemHandle, BOTH)                                                                   \
    X(cuIpcGetMemHandle, BOTH)                                                                     \
    X(cuIpcOpenMemHandle, BOTH)                                                                    \
    X(cuLaunchKernel, BOTH)                                                                        \
    X(cuMemAddressFree, BOTH)                                                                      \
    X(cuMemAddressReserve, BOTH)                                                                   \
    X(cuMemAlloc, BOTH)                                                                            \
    X(cuMemAllocAsync, TOOLS)                                                                      \
    X(cuMemAllocFromPoolAsync, TOOLS)                                                              \
    X(cuMemAllocManaged, TOOLS)                                                                    \
    X(cuMemCreate, TOOLS)                                                                          \
    X(cuMemExportToShareableHandle, ENGINE)                                                        \
    X(cuMemFree, BOTH)                                                                             \
    X(cuMemFreeAsync, TOOLS)                                                                       \
    X(cuMemFreeHost, BOTH)                                                                         \
    X(cuMemGetAccess, ENGINE)                                                                      \
    X(cuMemGetAllocationGranularity, TOOLS)                                                        \
    X(cuMemGetInfo, ENGINE)                                                                        \
    X(cuMemHostAlloc, BOTH)                                                                        \
    X(cuMemHostGetDevicePointer, ENGINE)                                                           \
    X(cuMemHostRegister, BOTH)                                                                     \
    X(cuMemHostUnregister, BOTH)                                                                   \
    X(cuMemImportFromShareableHandle, ENGINE)                                                      \
    X(cuMemMap, BOTH)                                                                              \
    X(cuMemPoolCreate, TOOLS)                                                                      \
    X(cuMemPoolDestroy, BOTH)                                                                      \
    X(cuMemPoolExportPointer, ENGINE)                                                              \
    X(cuMemPoolExportToShareableHandle, ENGINE)                                                    \
    X(cuMemPoolImportFromShareableHandle, ENGINE)                                                  \
    X(cuMemPoolImportPointer, ENGINE)                                                              \
    X(cuMemPoolSetAccess, ENGINE)                                                                  \
    X(cuMemRelease, BOTH)                                                                          \
    X(cuMemRetainAllocationHandle, ENGINE)                                                         \
    X(cuMemSetAccess, BOTH)                                                                        \
    X(cuMemUnmap, BOTH)                                                                            \
    X(cuMemcpy2DAsync, ENGINE)                                                                     \
    X(cuMemcpyAsync, ENGINE)                                                                       \
    X(cuMemcpyDtoDAsync, TOOLS)                                                                    \
    X(cuMemcpyDtoHAsync, TOOLS)                                                                    \
    X(cuMemcpyHtoDAsync, BOTH)                                                                     \
    X(cuMemsetD8Async, TOOLS)                                                                      \
    X(cuModuleGetFunction, BOTH)                                                                   \
    X(cuModuleGetGlobal, ENGINE)                                                                   \
    X(cuModuleLoadData, BOTH)                                                                      \
    X(cuModuleUnload, ENGINE)                                                                      \
    X(cuPointerGetAttributes, ENGINE)                                                              \
    X(cuPointerSetAttribute, ENGINE)                                                               \
    X(cuStreamBeginCapture, TOOLS)                                                                 \
    X(cuStreamCreate, BOTH)                                                                        \
    X(cuStreamCreateWithPriority, ENGINE)                                                          \
    X(cuStreamDestroy, ENGINE)                                                                     \
    X(cuStreamEndCapture, TOOLS)                                                                   \
    X(cuStreamGetCtx, ENGINE)                                                                      \
    X(cuStreamIsCapturing, ENGINE)                                                                 \
    X(cuStreamQuery, ENGINE)                                                                       \
    X(cuStreamSynchronize, BOTH)                                                                   \
    X(cuStreamWaitEvent, ENGINE)                                                                   \
    X(cuStreamWaitValue32, ENGINE)                                                                 \
    X(cuStreamWriteValue32, ENGINE)                                                                \
    X(cuStreamWriteValue64, ENGINE)                                                                \
    X(cuThreadExchangeStreamCaptureMode, BOTH)                                                     \
    X(cuUserObjectCreate, ENGINE)                                                                  \
    X(cuUserObjectRelease, ENGINE)

typedef struct smipc_cuda {
#define SMIPC_CUDA_POINTER(name, user) __typeof__(name) *(name);
    SMIPC_CUDA_FUNCTIONS(SMIPC_CUDA_POINTER)
    /* NULL with drivers older than CUDA 12.1 and 12.5. */
    CUresult (*set_context_flags)(unsigned flags);
    CUresult (*record_context_event)(CUcontext context, CUevent event);
    /* The forms without data on the edges, which CUDA 13's header no longer declares. */
    CUresult (*get_capture_info)(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                 CUgraph *graph, const CUgraphNode **dependencies, size_t *count);
    CUresult (*update_capture_dependencies)(CUstream stream, CUgraphNode *dependencies,
                                            size_t count, unsigned flags);
} smipc_cuda_t;

/* A program's copy must not take the place of the engine's. */
#pragma GCC visibility push(hidden)

extern smipc_cuda_t smipc_cuda;

/* Loads the library without initializing CUDA. NULL if there is none, for the reason in dlerror. */
void *smipc_libcuda_open(void);
/* Fills smipc_cuda. Returns NULL, or the first function that `user` needs and the library lacks,
 * which dlerror then names too. */
const char *smipc_libcuda_bind(void *library, smipc_cuda_user_t user);
/* Both steps. Returns NULL, or the dynamic loader's complaint. */
const char *smipc_libcuda_load(smipc_cuda_user_t user);

const char *smipc_cuda_error_name(CUresult result);

#pragma GCC visibility pop

#endif
