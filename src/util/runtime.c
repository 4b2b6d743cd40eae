#include "config.h"

#include "util/runtime.h"

smipc_runtime_t smipc_runtime;
