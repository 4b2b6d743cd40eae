/* Buffers as kernels see them. A layout's table is uploaded once to each context that uses it. */
#ifndef SMIPC_DEVICE_VIEW_H
#define SMIPC_DEVICE_VIEW_H

#include "device/buffer.h"
#include "device/kernel_args.h"

/* False after an error has been reported. */
bool smipc_view_of(const smipc_buffer_t *buffer, size_t position, smipc_view_t *view);

/* The layout is about to be freed. */
void smipc_gpu_forget_layout(smipc_layout_t *layout);

#endif
