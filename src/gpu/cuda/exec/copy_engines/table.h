#ifndef SMIPC_GPU_CUDA_EXEC_COPY_ENGINES_TABLE_H
#define SMIPC_GPU_CUDA_EXEC_COPY_ENGINES_TABLE_H

#include "gpu/cuda/exec/copy_engine.h"

/* Ends with NULL. */
extern const smipc_copy_engine_t *const smipc_copy_engines[];

#endif
