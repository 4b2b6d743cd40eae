/* Preloaded, this stands for a UCX with CUDA support: it patches the driver's frees before smipc
 * can, and raises UCX's event ahead of each. */
#include "config.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <ucm/api/ucm.h>

/* libucm exports these to its own CUDA hooks, and installs no header for them. */
ucs_status_t ucm_bistro_patch(void *function, void (*hook)(void), const char *symbol,
                              void *original, void *restore_point);
void ucm_event_enter(void);
void ucm_event_dispatch(ucm_event_type_t event_type, ucm_event_t *event);
void ucm_event_leave(void);

static CUresult (*driver_free)(CUdeviceptr);
static CUresult (*driver_unmap)(CUdeviceptr, size_t);

static void raise_event(CUdeviceptr address, size_t size)
{
    ucm_event_t event = {.mem_type = {.address = (void *)(uintptr_t)address,
                                      .size = size,
                                      .mem_type = UCS_MEMORY_TYPE_CUDA}};

    ucm_event_enter();
    ucm_event_dispatch(UCM_EVENT_MEM_TYPE_FREE, &event);
    ucm_event_leave();
}

static CUresult hook_free(CUdeviceptr address)
{
    raise_event(address, 1);
    return driver_free(address);
}

static CUresult hook_unmap(CUdeviceptr address, size_t size)
{
    raise_event(address, size);
    return driver_unmap(address, size);
}

static void patch(const char *symbol, void (*hook)(void), void *original)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);

    if (driver == NULL ||
        ucm_bistro_patch(dlsym(driver, symbol), hook, symbol, original, NULL) != UCS_OK) {
        abort();
    }
}

__attribute__((constructor)) static void patch_frees(void)
{
    patch("cuMemFree_v2", (void (*)(void))hook_free, &driver_free);
    patch("cuMemUnmap", (void (*)(void))hook_unmap, &driver_unmap);
}
