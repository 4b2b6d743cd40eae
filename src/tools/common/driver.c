#include "config.h"

#include "tools/common/driver.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

/* cuda.h maps names to versioned symbols by macro, so a name is expanded before it is quoted. */
#define QUOTE(name) #name
#define ENTRY(name) {QUOTE(name), offsetof(struct smipc_driver, name)},

static const struct {
    const char *symbol;
    size_t offset;
} entries[] = {SMIPC_DRIVER_CALLS(ENTRY)};

struct smipc_driver smipc_driver;

const char *smipc_driver_load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (library == NULL) {
        return dlerror();
    }
    for (size_t i = 0; i < sizeof(entries) / sizeof(entries[0]); i++) {
        void *address = dlsym(library, entries[i].symbol);
        if (address == NULL) {
            return dlerror();
        }
        memcpy((char *)&smipc_driver + entries[i].offset, &address, sizeof(address));
    }
    return NULL;
}

const char *smipc_driver_error_name(CUresult result)
{
    const char *name = NULL;
    if (smipc_driver.cuGetErrorName(result, &name) != CUDA_SUCCESS) {
        return "an unknown CUDA error";
    }
    return name;
}
