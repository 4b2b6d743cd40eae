#ifndef SMIPC_UTIL_BUILD_H
#define SMIPC_UTIL_BUILD_H

#include "engine/engine.h"

extern const smipc_build_t smipc_build;

/* Ends the job if the process `name` runs another build. */
void smipc_check_build(const smipc_build_t *build, smipc_name_t name);

#endif
