/* Ranges for Nsight Systems. */
#ifndef SMIPC_DEVICE_NVTX_H
#define SMIPC_DEVICE_NVTX_H

#include <stdint.h>

uint64_t smipc_gpu_start_range(const char *text);
void smipc_gpu_end_range(uint64_t range);

#endif
