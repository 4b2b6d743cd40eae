#include "config.h"

#include "mca/patches/pack_shortcut.h"

#include "mca/compat_mpi.h"

#if SMIPC_PACK_HAS_SHORTCUT

#include "gpu/memory.h"
#include "util/base.h"

#include "ompi_config.h"

#include "opal/mca/accelerator/accelerator.h"

#include <dlfcn.h>
#include <link.h>

static const char *const names[] = {"PMPI_Pack", "PMPI_Pack_c", "PMPI_Unpack", "PMPI_Unpack_c"};
#define NAME_COUNT (sizeof(names) / sizeof(names[0]))
#define FUNCTION_COUNT (NAME_COUNT * SMIPC_ABI_COUNT)

static struct {
    uintptr_t start;
    size_t size;
} functions[FUNCTION_COUNT];

static opal_accelerator_base_module_check_addr_fn_t check_beneath;

/* Any other caller would go on to have the accelerator component copy the memory. */
static int check_address(const void *address, int *device, uint64_t *flags)
{
    const uintptr_t caller = (uintptr_t)__builtin_return_address(0);

    for (size_t i = 0; i < FUNCTION_COUNT; i++) {
        if (caller - functions[i].start < functions[i].size && smipc_is_device_memory(address)) {
            return 1;
        }
    }
    return check_beneath(address, device, flags);
}

void smipc_pack_shortcut_close(const smipc_bindings_t *bindings)
{
    for (size_t i = 0; i < NAME_COUNT * bindings->count; i++) {
        const void *function = dlsym(bindings->libraries[i / NAME_COUNT], names[i % NAME_COUNT]);
        const ElfW(Sym) *symbol = NULL;
        Dl_info unused;

        smipc_require(dladdr1(function, &unused, (void **)&symbol, RTLD_DL_SYMENT) != 0 &&
                          symbol != NULL,
                      "dladdr1");
        functions[i].start = (uintptr_t)function;
        functions[i].size = symbol->st_size;
    }
    if (opal_accelerator.check_addr != check_address) {
        check_beneath = opal_accelerator.check_addr;
        opal_accelerator.check_addr = check_address;
    }
}

#else

void smipc_pack_shortcut_close(const smipc_bindings_t *bindings)
{
    (void)bindings;
}

#endif
