/* Start-up, and the GPUs that this process sees. */
#include "config.h"

#include "fakecuda/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Named by CUDA 12.3 and later. */
#define MPS_ENABLED_ATTRIBUTE 133

CUresult fake_driver_state = CUDA_ERROR_NOT_INITIALIZED;

enum fake_peer_loss fake_peer_loss;

static int visible_devices[FAKE_MAX_DEVICES];
static int visible_count;
static bool peer_access;
static bool hidden_ipc;

int fake_device_of(CUdevice ordinal)
{
    return ordinal >= 0 && ordinal < visible_count ? visible_devices[ordinal] : -1;
}

CUdevice fake_ordinal_of(int device)
{
    for (CUdevice ordinal = 0; ordinal < visible_count; ordinal++) {
        if (visible_devices[ordinal] == device) {
            return ordinal;
        }
    }
    return CU_DEVICE_INVALID;
}

CUresult fake_peer_access(int device, int owner)
{
    if (device == owner || device == FAKE_HOST_DEVICE || owner == FAKE_HOST_DEVICE) {
        return CUDA_SUCCESS;
    }
    if (fake_ordinal_of(owner) < 0 && !hidden_ipc) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return peer_access && !fake_link_is_missing(device, owner) ? CUDA_SUCCESS
                                                               : CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}

/* As in the real driver, the first entry that names no new device ends the list. */
static void find_visible_devices(int installed)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (list == NULL) {
        list = "0,1,2,3,4,5,6,7";
    }
    for (;;) {
        char *end = NULL;
        const long device = strtol(list, &end, 10);
        if (end == list || device < 0 || device >= installed || fake_ordinal_of((int)device) >= 0) {
            return;
        }
        visible_devices[visible_count++] = (int)device;
        list = *end == ',' ? end + 1 : end;
    }
}

/* Exit handlers that were registered before cuInit find the driver gone. */
static void shut_down(void)
{
    pthread_mutex_lock(&fake_lock);
    fake_driver_state = CUDA_ERROR_DEINITIALIZED;
    pthread_mutex_unlock(&fake_lock);
}

CUresult cuInit_body(unsigned flags)
{
    FAKE_ENTER_PATCHABLE(FAKE_NEED_NOTHING);
    if (flags != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (fake_driver_state != CUDA_ERROR_NOT_INITIALIZED) {
        return fake_driver_state;
    }
    const uint64_t installed = fake_setting("FAKECUDA_DEVICES", 1);
    if (installed > FAKE_MAX_DEVICES) {
        fake_abort("FAKECUDA_DEVICES is at most %d", FAKE_MAX_DEVICES);
    }
    find_visible_devices((int)installed);
    if (visible_count == 0) {
        return CUDA_ERROR_NO_DEVICE;
    }
    if (atexit(shut_down) != 0) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    peer_access = fake_setting("FAKECUDA_PEER_ACCESS", 1) != 0;
    hidden_ipc = fake_setting("FAKECUDA_HIDDEN_IPC", 1) != 0;
    fake_peer_loss = (enum fake_peer_loss)fake_setting("FAKECUDA_PEER_LOSS", FAKE_LOSS_NONE);
    fake_backing_start();
    fake_queue_start();
    fake_driver_state = CUDA_SUCCESS;
    return CUDA_SUCCESS;
}

int fake_driver_version(void)
{
    return (int)fake_setting("FAKECUDA_VERSION", CUDA_VERSION > 12050 ? CUDA_VERSION : 12050);
}

bool fake_has_wide_stream_operations(void)
{
    return fake_setting("FAKECUDA_WIDE_WRITES", 1) != 0;
}

CUresult cuDriverGetVersion(int *version)
{
    FAKE_ENTER(FAKE_NEED_NOTHING);
    *version = fake_driver_version();
    return CUDA_SUCCESS;
}

static CUresult check_ordinal(CUdevice ordinal)
{
    return fake_device_of(ordinal) >= 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    *count = visible_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    *device = ordinal;
    return check_ordinal(ordinal);
}

CUresult cuDeviceGetName(char *name, int length, CUdevice ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    (void)snprintf(name, (size_t)length, "Fake GPU");
    return check_ordinal(ordinal);
}

/* CUDA 12's cuda.h has no macro that picks the versioned name, so both are defined. */
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    memset(uuid->bytes, 0xfa, sizeof(uuid->bytes));
    uuid->bytes[sizeof(uuid->bytes) - 1] = (char)fake_device_of(ordinal);
    return check_ordinal(ordinal);
}

/* As if the devices were MIG instances of one GPU. */
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice ordinal);
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    memset(uuid->bytes, 0xfa, sizeof(uuid->bytes));
    return check_ordinal(ordinal);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    *bytes = fake_memory_total();
    return check_ordinal(ordinal);
}

static bool can_flush_rdma_writes(void)
{
    return fake_setting("FAKECUDA_RDMA", 0) == 1;
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope)
{
    FAKE_ENTER(FAKE_NEED_CONTEXT);
    (void)target;
    (void)scope;
    return can_flush_rdma_writes() ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice ordinal)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *value = 9;
        break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        *value = 4;
        break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        *value = 1024;
        break;
    case CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS:
        *value = fake_has_wide_stream_operations();
        break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
        *value = fake_setting("FAKECUDA_RDMA", 0) != 0;
        break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS:
        *value = can_flush_rdma_writes() ? CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST : 0;
        break;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
        *value = INT32_MAX;
        break;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        *value = 1;
        break;
    default:
        if ((int)attribute == MPS_ENABLED_ATTRIBUTE && fake_driver_version() < 12030) {
            return CUDA_ERROR_INVALID_VALUE;
        }
        *value = (int)attribute == MPS_ENABLED_ATTRIBUTE && fake_setting("FAKECUDA_MPS", 0) != 0;
        break;
    }
    return check_ordinal(ordinal);
}

CUresult cuDeviceCanAccessPeer(int *can_access, CUdevice ordinal, CUdevice peer)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    *can_access = ordinal != peer && peer_access &&
                  !fake_link_is_missing(fake_device_of(ordinal), fake_device_of(peer));
    return fake_device_of(peer) >= 0 ? check_ordinal(ordinal) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetP2PAttribute(int *value, CUdevice_P2PAttribute attribute, CUdevice ordinal,
                                 CUdevice peer)
{
    FAKE_ENTER(FAKE_NEED_INIT);
    if (attribute != CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED) {
        fake_abort("cuDeviceGetP2PAttribute knows only of atomic operations");
    }
    if (ordinal == peer || fake_device_of(ordinal) < 0 || fake_device_of(peer) < 0) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    *value = fake_links() != FAKE_LINKS_PCIE &&
             fake_peer_access(fake_device_of(ordinal), fake_device_of(peer)) == CUDA_SUCCESS;
    return CUDA_SUCCESS;
}
