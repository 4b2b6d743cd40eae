#include "config.h"

#include "p2p/protocols/table.h"

/* In order of preference. The last applies to any transfer and never declines. */
/* clang-format off */
#define PROTOCOLS(X) \
    X(zcopy) \
    X(cuda_ipc) \
    X(single_copy) \
    X(device_eager) \
    X(inline) \
    X(bounce) \
    X(staged)
/* clang-format on */

#define DECLARE(name) extern const smipc_protocol_t smipc_protocol_##name;
PROTOCOLS(DECLARE)

#define ROW(name) &smipc_protocol_##name,
static const smipc_protocol_t *const protocols[] = {PROTOCOLS(ROW)};

enum {
    PROTOCOL_COUNT = sizeof(protocols) / sizeof(protocols[0])
};

smipc_describe_t *smipc_describers[PROTOCOL_COUNT + 1];
smipc_take_at_once_t *smipc_take_at_once;

/* The loops on a message's path are unrolled, which also gives each call a branch of its own for
 * the CPU to predict. */

const smipc_protocol_t *smipc_protocol_next(const smipc_transfer_t *transfer,
                                            smipc_protocol_kind_t kind,
                                            const smipc_protocol_t *previous)
{
    size_t first = 0;

    while (previous != NULL && protocols[first++] != previous) {
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        if (protocols[i]->kind == kind && i >= first && protocols[i]->applies(transfer)) {
            return protocols[i];
        }
    }
    return NULL;
}

void smipc_protocols_start(void)
{
    const bool traces_transfers =
        smipc_settings.nvtx || smipc_settings.verbose >= SMIPC_VERBOSE_CHOICES;
    size_t describers = 0;

    smipc_take_at_once = NULL;
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        if (protocols[i]->describe != NULL) {
            smipc_describers[describers++] = protocols[i]->describe;
        }
        if (smipc_take_at_once == NULL && !traces_transfers) {
            smipc_take_at_once = protocols[i]->take_at_once;
        }
        if (protocols[i]->start != NULL) {
            protocols[i]->start();
        }
    }
}

void smipc_protocols_stop(void)
{
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        if (protocols[i]->stop != NULL) {
            protocols[i]->stop();
        }
    }
}

int smipc_protocols_gpu_progress(uint64_t now)
{
    int events = 0;

#pragma GCC unroll 16
    for (size_t i = 0; i < PROTOCOL_COUNT; i++) {
        events += protocols[i]->gpu_progress != NULL ? protocols[i]->gpu_progress(now) : 0;
    }
    return events;
}
