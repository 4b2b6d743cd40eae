/* The engine's lock, and the state that all its parts share. */
#ifndef SMIPC_CORE_LOCK_H
#define SMIPC_CORE_LOCK_H

#include "core/engine.h"

extern smipc_runtime_t smipc_runtime;

void smipc_lock(void);
/* False if another thread holds the lock. */
bool smipc_try_lock(void);
/* Also reports the requests that have completed. */
void smipc_unlock(void);

/* The same for a call that starts a request, which these prepare and let go of. */
void smipc_begin_request(smipc_request_t *request);
void smipc_end_request(smipc_request_t *request);

#endif
