/* The driver and the GPUs, and what the GPU paths need of them. The trials use device 0. */
#include "config.h"

#include "tools/info/probe.h"

static void skip_the_rest(struct smipc_findings *findings)
{
    for (enum smipc_check_id id = SMIPC_CHECK_PEER_ACCESS; id <= SMIPC_CHECK_MPS; id++) {
        smipc_conclude(findings, id, SMIPC_SKIPPED, "needs a usable GPU");
    }
}

#if SMIPC_HAVE_CUDA

#include "gpu/cuda/driver/hooks.h"
#include "gpu/cuda/driver/libcuda.h"
#include "gpu/cuda/driver/mps.h"

#include <stdio.h>
#include <string.h>

/* True if the call succeeds; otherwise it fails the check `id` in `findings`. */
#define TRY(name, ...) succeeded(findings, id, smipc_cuda.name(__VA_ARGS__), #name)

enum {
    TRIAL_SIZE = 2 << 20,
    TRIAL_BYTE = 0x5a
};

static bool succeeded(struct smipc_findings *findings, enum smipc_check_id id, CUresult result,
                      const char *call)
{
    if (result != CUDA_SUCCESS) {
        smipc_conclude(findings, id, SMIPC_FAILED, "%s: %s", call, smipc_cuda_error_name(result));
    }
    return result == CUDA_SUCCESS;
}

static bool enter_context(struct smipc_findings *findings, enum smipc_check_id id)
{
    CUdevice device = 0;
    CUcontext context = NULL;
    return TRY(cuDeviceGet, &device, 0) && TRY(cuDevicePrimaryCtxRetain, &context, device) &&
           TRY(cuCtxSetCurrent, context);
}

static bool describe_gpu(struct smipc_findings *findings, int index)
{
    const enum smipc_check_id id = SMIPC_CHECK_DRIVER;
    struct smipc_gpu_description *gpu = &findings->gpus[index];
    CUdevice device = 0;
    CUuuid uuid;
    if (!TRY(cuDeviceGet, &device, index) ||
        !TRY(cuDeviceGetName, gpu->name, sizeof(gpu->name), device) ||
        !TRY(cuDeviceGetUuid, &uuid, device) ||
        !TRY(cuDeviceTotalMem, &gpu->memory_bytes, device) ||
        !TRY(cuDeviceGetAttribute, &gpu->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
             device) ||
        !TRY(cuDeviceGetAttribute, &gpu->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
             device)) {
        return false;
    }
    size_t length = 0;
    for (size_t i = 0; i < sizeof(uuid.bytes); i++) {
        const bool starts_group = i >= 4 && i <= 10 && i % 2 == 0;
        length += (size_t)snprintf(gpu->uuid + length, sizeof(gpu->uuid) - length, "%s%02x",
                                   starts_group ? "-" : "", (unsigned char)uuid.bytes[i]);
    }
    return true;
}

static bool try_driver(struct smipc_findings *findings)
{
    const enum smipc_check_id id = SMIPC_CHECK_DRIVER;
    const char *complaint = smipc_libcuda_load(SMIPC_CUDA_TOOLS);
    if (complaint != NULL) {
        smipc_conclude(findings, id, SMIPC_ABSENT, "%s", complaint);
        return false;
    }
    if (!TRY(cuDriverGetVersion, &findings->driver_version)) {
        return false;
    }
    const CUresult result = smipc_cuda.cuInit(0);
    int count = 0;
    if (result != CUDA_ERROR_NO_DEVICE &&
        !(succeeded(findings, id, result, "cuInit") && TRY(cuDeviceGetCount, &count))) {
        return false;
    }
    if (count == 0) {
        smipc_conclude(findings, id, SMIPC_ABSENT, "the driver sees no GPU");
        return false;
    }
    const int described = count < SMIPC_MAX_GPUS ? count : SMIPC_MAX_GPUS;
    for (int i = 0; i < described; i++) {
        if (!describe_gpu(findings, i)) {
            return false;
        }
    }
    if (!enter_context(findings, id)) {
        return false;
    }
    findings->gpu_count = described;
    smipc_conclude(findings, id, SMIPC_PASSED, "%d GPU%s, and a context on the first", count,
                   count == 1 ? "" : "s");
    return true;
}

static void try_peer_access(struct smipc_findings *findings)
{
    const enum smipc_check_id id = SMIPC_CHECK_PEER_ACCESS;
    const int pairs = findings->gpu_count * (findings->gpu_count - 1);
    int reachable = 0;
    for (int from = 0; from < findings->gpu_count; from++) {
        for (int to = 0; to < findings->gpu_count; to++) {
            CUdevice devices[2];
            int possible = 0;
            if (from != to &&
                !(TRY(cuDeviceGet, &devices[0], from) && TRY(cuDeviceGet, &devices[1], to) &&
                  TRY(cuDeviceCanAccessPeer, &possible, devices[0], devices[1]))) {
                return;
            }
            findings->gpus[from].reaches[to] = possible != 0;
            reachable += possible != 0;
        }
    }
    if (pairs == 0) {
        smipc_conclude(findings, id, SMIPC_SKIPPED, "there is only one GPU");
    } else {
        smipc_conclude(findings, id, reachable == pairs ? SMIPC_PASSED : SMIPC_ABSENT,
                       "in %d of %d directions between GPUs", reachable, pairs);
    }
}

/* Copies device memory to the host; true if it holds the trial's bytes. */
static bool read_back(struct smipc_findings *findings, enum smipc_check_id id,
                      unsigned char *target, CUdeviceptr source)
{
    if (!TRY(cuMemcpyDtoHAsync, target, source, TRIAL_SIZE, NULL) ||
        !TRY(cuStreamSynchronize, NULL)) {
        return false;
    }
    for (size_t i = 0; i < TRIAL_SIZE; i++) {
        if (target[i] != TRIAL_BYTE) {
            smipc_conclude(findings, id, SMIPC_FAILED, "the copy has a wrong byte at %zu", i);
            return false;
        }
    }
    return true;
}

static bool allocate_filled(struct smipc_findings *findings, enum smipc_check_id id,
                            CUdeviceptr *address)
{
    return TRY(cuMemAlloc, address, TRIAL_SIZE) &&
           TRY(cuMemsetD8Async, *address, TRIAL_BYTE, TRIAL_SIZE, NULL) &&
           TRY(cuStreamSynchronize, NULL);
}

static void try_pinning(struct smipc_findings *findings)
{
    const enum smipc_check_id id = SMIPC_CHECK_PINNING;
    const unsigned flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
    CUdeviceptr source = 0;
    void *segment = smipc_probe_map_segment(findings, id, TRIAL_SIZE);
    if (segment != NULL && TRY(cuMemHostRegister, segment, TRIAL_SIZE, flags) &&
        allocate_filled(findings, id, &source) && read_back(findings, id, segment, source) &&
        TRY(cuMemHostUnregister, segment)) {
        smipc_conclude(findings, id, SMIPC_PASSED, "registered a memfd mapping and copied to it");
    }
}

static void try_mps(struct smipc_findings *findings)
{
    const enum smipc_check_id id = SMIPC_CHECK_MPS;
    CUdevice device = 0;
    bool enabled = false;
    if (!TRY(cuDeviceGet, &device, 0)) {
        return;
    }
    if (succeeded(findings, id, smipc_mps_query(device, &enabled), "cuDeviceGetAttribute")) {
        smipc_conclude(findings, id, enabled ? SMIPC_PASSED : SMIPC_ABSENT, "%s",
                       enabled ? "MPS is running, and serves this process"
                               : "MPS is not running for this process");
    }
}

static void try_hooks(struct smipc_findings *findings)
{
    static const char *const calls[SMIPC_HOOK_KINDS] = {
        [SMIPC_HOOK_CAPTURES] = "graph captures",
        [SMIPC_HOOK_WAITS] = "waits for the GPU",
        [SMIPC_HOOK_FREES] = "frees",
        [SMIPC_HOOK_OPENS] = "the opening of IPC handles",
    };
    for (smipc_hook_kind_t kind = 0; kind < SMIPC_HOOK_KINDS; kind++) {
        smipc_hooks_install(kind);
        if (!smipc_hooks_hear(kind)) {
            smipc_conclude(findings, SMIPC_CHECK_HOOKS, SMIPC_ABSENT, "smipc cannot hear %s",
                           calls[kind]);
            return;
        }
    }
    smipc_conclude(findings, SMIPC_CHECK_HOOKS, SMIPC_PASSED,
                   "patched the driver's entry points, and each hook fired");
}

static void try_gpu(struct smipc_findings *findings, int channel)
{
    if (!try_driver(findings)) {
        skip_the_rest(findings);
        return;
    }
    try_peer_access(findings);
    try_pinning(findings);
    try_mps(findings);
    try_hooks(findings);

    const enum smipc_check_id id = SMIPC_CHECK_IPC;
    CUdeviceptr address = 0;
    CUipcMemHandle handle;
    if (allocate_filled(findings, id, &address) && TRY(cuIpcGetMemHandle, &handle, address)) {
        smipc_probe_offer(channel, &handle, sizeof(handle));
    }
}

static void try_import(struct smipc_findings *findings, int channel)
{
    static unsigned char copy[TRIAL_SIZE];
    const enum smipc_check_id id = SMIPC_CHECK_IPC;
    CUipcMemHandle handle;
    CUdeviceptr mapping = 0;
    if (smipc_probe_accept(channel, &handle, sizeof(handle)) &&
        smipc_libcuda_load(SMIPC_CUDA_TOOLS) == NULL && TRY(cuInit, 0) &&
        enter_context(findings, id) &&
        TRY(cuIpcOpenMemHandle, &mapping, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) &&
        read_back(findings, id, copy, mapping) && TRY(cuIpcCloseMemHandle, mapping)) {
        smipc_conclude(findings, id, SMIPC_PASSED, "mapped and read another process's GPU memory");
    }
}

#else

static void try_gpu(struct smipc_findings *findings, int channel)
{
    (void)channel;
    smipc_conclude(findings, SMIPC_CHECK_DRIVER, SMIPC_ABSENT, "smipc was built without CUDA");
    skip_the_rest(findings);
}

#endif

const struct smipc_probe smipc_probe_gpu = {
    .owner = try_gpu,
#if SMIPC_HAVE_CUDA
    .visitor = try_import,
#endif
    .first_check = SMIPC_CHECK_DRIVER,
    .last_check = SMIPC_CHECK_MPS,
};
