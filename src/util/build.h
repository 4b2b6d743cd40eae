/* Ranks exchange structures as they are, so they must all run one build. */
#ifndef SMIPC_UTIL_BUILD_H
#define SMIPC_UTIL_BUILD_H

#include "util/runtime.h"

/* Identifies the sources that the engine was built from. Every release keeps this layout. */
typedef struct smipc_build {
    char text[40];
} smipc_build_t;

extern const smipc_build_t smipc_build;

/* Ends the job if the process `name` runs another build. */
void smipc_check_build(const smipc_build_t *build, smipc_name_t name);

#endif
