/* Checks of smipc's own invariants, in a build with --enable-assertions. Any other build compiles
 * the condition but never evaluates it. */
#ifndef SMIPC_UTIL_ASSERT_H
#define SMIPC_UTIL_ASSERT_H

#include "util/base.h"

#define SMIPC_ASSERT(condition)                                                                    \
    do {                                                                                           \
        if (SMIPC_ENABLE_ASSERTIONS && !(condition)) {                                             \
            smipc_fatal("failed-assertion", __FILE__, __LINE__, #condition);                       \
        }                                                                                          \
    } while (0)

#endif
