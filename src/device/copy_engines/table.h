#ifndef SMIPC_DEVICE_COPY_ENGINES_TABLE_H
#define SMIPC_DEVICE_COPY_ENGINES_TABLE_H

#include "device/copy_engine.h"

/* Ends with NULL. */
extern const smipc_copy_engine_t *const smipc_copy_engines[];

#endif
