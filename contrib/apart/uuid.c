/* Preloaded, this gives each group of APART_RANKS_PER_GPU local ranks a GPU UUID of its own. smipc
 * tells GPUs apart by nothing else, so under MPS one GPU then runs the code for several. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef void *look_up_t(void *library, const char *name);
typedef int get_uuid_t(unsigned char *uuid, int device);

static get_uuid_t *driver_get_uuid;

static long number_in(const char *variable, long fallback)
{
    const char *text = getenv(variable);

    return text != NULL ? strtol(text, NULL, 10) : fallback;
}

static int get_uuid(unsigned char *uuid, int device)
{
    const long gpu =
        number_in("OMPI_COMM_WORLD_LOCAL_RANK", 0) / number_in("APART_RANKS_PER_GPU", 1);
    const int error = driver_get_uuid(uuid, device);

    if (error == 0) {
        uuid[1] ^= (unsigned char)gpu;
    }
    return error;
}

/* glibc finds RTLD_NEXT from the return address, so the last call must compile to a jump. */
void *dlsym(void *restrict handle, const char *restrict name)
{
    look_up_t *look_up = (look_up_t *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");

    if (strcmp(name, "cuDeviceGetUuid_v2") != 0) {
        return look_up(handle, name);
    }
    driver_get_uuid = (get_uuid_t *)look_up(handle, name);
    return driver_get_uuid != NULL ? (void *)get_uuid : NULL;
}
