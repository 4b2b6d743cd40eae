#include "config.h"

#include "util/background.h"

#include "util/assert.h"

#include <stdatomic.h>

bool smipc_is_in_background;

static _Atomic uint64_t taken;
static _Atomic uint64_t released;
static void (*wake_thread)(void);

static uint64_t peek(const _Atomic uint64_t *count)
{
    return atomic_load_explicit(count, memory_order_relaxed);
}

void smipc_background_hold(void)
{
    atomic_store_explicit(&taken, peek(&taken) + 1, memory_order_relaxed);
    if (wake_thread != NULL) {
        wake_thread();
        wake_thread = NULL;
    }
}

void smipc_background_release(void)
{
    SMIPC_ASSERT(smipc_background_is_held());
    atomic_store_explicit(&released, peek(&released) + 1, memory_order_relaxed);
}

bool smipc_background_is_held(void)
{
    return peek(&taken) != peek(&released);
}

uint64_t smipc_background_holds_taken(void)
{
    return peek(&taken);
}

void smipc_background_wake_by(void (*wake)(void))
{
    wake_thread = wake;
}

void smipc_background_stop(void)
{
    atomic_store_explicit(&released, peek(&taken), memory_order_relaxed);
}
