#include "config.h"

#include "gpu/gpu.h"

#include <nvtx3/nvToolsExt.h>

uint64_t smipc_gpu_start_range(const char *text)
{
    return nvtxRangeStartA(text);
}

void smipc_gpu_end_range(uint64_t range)
{
    nvtxRangeEnd(range);
}
