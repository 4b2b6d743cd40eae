/* An NVTX tool, for NVTX_INJECTION64_PATH, that prints the start and end of every range. */
#include "config.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

static nvtxRangeId_t start_range(const char *text)
{
    static _Atomic uint32_t count;
    const nvtxRangeId_t range = (uint64_t)getpid() << 32 | ++count;

    fprintf(stderr, "range %" PRIu64 " starts: %s\n", range, text);
    return range;
}

static void end_range(nvtxRangeId_t range)
{
    fprintf(stderr, "range %" PRIu64 " ends\n", range);
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable functions = NULL;
    unsigned size = 0;

    if (callbacks == NULL ||
        !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &size)) {
        return 0;
    }
    *functions[NVTX_CBID_CORE_RangeStartA] = (NvtxFunctionPointer)start_range;
    *functions[NVTX_CBID_CORE_RangeEnd] = (NvtxFunctionPointer)end_range;
    return 1;
}
