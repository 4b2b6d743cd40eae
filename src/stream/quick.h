/* Lists a small wait for the quick kernel. */
#ifndef SMIPC_STREAM_QUICK_H
#define SMIPC_STREAM_QUICK_H

#include "stream/ports.h"

/* The list starts as all zero, and has room. False if the step is not for that kernel. */
bool smipc_quick_add(smipc_quick_steps_t *list, const smipc_step_t *step,
                     const smipc_stream_peer_t *peer);

#endif
