#include "config.h"

#include "gpu/cuda/driver/nvml.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* From nvml.h, which a CUDA toolkit need not have. */
enum {
    NVML_SUCCESS = 0,
    NVML_P2P_CAPS_INDEX_NVLINK = 2,
    NVML_P2P_STATUS_OK = 0,
    NVML_DEVICE_UUID_V2_BUFFER_SIZE = 96
};

static smipc_nvml_gpus_t gpus;
static void *handles[SMIPC_NVML_GPUS];
static int (*get_p2p_status)(void *one, void *other, int capability, int *status);

/* Reads "GPU-" and then pairs of hexadecimal digits, with dashes between some. */
static bool parse_uuid(const char *text, CUuuid *uuid)
{
    text += strcspn(text, "-");
    for (size_t i = 0; i < sizeof(uuid->bytes); i++, text += 2) {
        text += *text == '-' ? 1 : 0;
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1])) {
            return false;
        }
        uuid->bytes[i] = (char)strtoul((const char[]){text[0], text[1], '\0'}, NULL, 16);
    }
    return true;
}

static void find_gpus(void *library)
{
    int (*const init)(void) = dlsym(library, "nvmlInit_v2");
    int (*const get_count)(unsigned *) = dlsym(library, "nvmlDeviceGetCount_v2");
    int (*const get_handle)(unsigned, void **) = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
    int (*const get_uuid)(void *, char *, unsigned) = dlsym(library, "nvmlDeviceGetUUID");
    unsigned count = 0;

    get_p2p_status = dlsym(library, "nvmlDeviceGetP2PStatus");
    if (init == NULL || get_count == NULL || get_handle == NULL || get_uuid == NULL ||
        get_p2p_status == NULL || init() != NVML_SUCCESS || get_count(&count) != NVML_SUCCESS) {
        return;
    }
    for (unsigned index = 0; index < count && gpus.count < SMIPC_NVML_GPUS; index++) {
        char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE];

        if (get_handle(index, &handles[gpus.count]) == NVML_SUCCESS &&
            get_uuid(handles[gpus.count], text, sizeof(text)) == NVML_SUCCESS &&
            parse_uuid(text, &gpus.uuid[gpus.count])) {
            gpus.count++;
        }
    }
}

const smipc_nvml_gpus_t *smipc_nvml_gpus(void)
{
    static bool has_tried;
    void *library = has_tried ? NULL : dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);

    has_tried = true;
    if (library != NULL) {
        find_gpus(library);
    }
    return &gpus;
}

static void *handle_of(const CUuuid *uuid)
{
    for (unsigned i = 0; i < gpus.count; i++) {
        if (memcmp(&gpus.uuid[i], uuid, sizeof(*uuid)) == 0) {
            return handles[i];
        }
    }
    return NULL;
}

bool smipc_nvml_lacks_nvlink(const CUuuid *one, const CUuuid *other)
{
    void *const first = handle_of(one);
    void *const second = handle_of(other);
    int status = NVML_P2P_STATUS_OK;

    return first != NULL && second != NULL &&
           get_p2p_status(first, second, NVML_P2P_CAPS_INDEX_NVLINK, &status) == NVML_SUCCESS &&
           status != NVML_P2P_STATUS_OK;
}
