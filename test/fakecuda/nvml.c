/* A libnvidia-ml.so.1 for the fake driver's machine. CUDA_VISIBLE_DEVICES hides nothing from it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SUCCESS = 0,
    INVALID_ARGUMENT = 2,
    CAPABILITY_NVLINK = 2,
    STATUS_OK = 0,
    STATUS_NOT_SUPPORTED = 5
};

int nvmlInit_v2(void);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device);
int nvmlDeviceGetUUID(void *device, char *text, unsigned size);
int nvmlDeviceGetP2PStatus(void *one, void *other, int capability, int *status);

int nvmlInit_v2(void)
{
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    const char *const devices = getenv("FAKECUDA_DEVICES");
    *count = devices != NULL ? (unsigned)strtoul(devices, NULL, 10) : 1;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    *device = (void *)((uintptr_t)index + 1);
    return SUCCESS;
}

int nvmlDeviceGetUUID(void *device, char *text, unsigned size)
{
    (void)snprintf(text, size, "GPU-fafafafa-fafa-fafa-fafa-fafafafafa%02x",
                   (unsigned)((uintptr_t)device - 1));
    return SUCCESS;
}

int nvmlDeviceGetP2PStatus(void *one, void *other, int capability, int *status)
{
    const char *const links = getenv("FAKECUDA_LINKS");
    *status = links != NULL && strcmp(links, "pcie") == 0 ? STATUS_NOT_SUPPORTED : STATUS_OK;
    return one != other && capability == CAPABILITY_NVLINK ? SUCCESS : INVALID_ARGUMENT;
}
