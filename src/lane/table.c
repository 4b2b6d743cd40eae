#include "config.h"

#include "lane/table.h"

#include "lane/pending.h"
#include "util/settings.h"

#include <stdio.h>

/* In order of preference. The last serves any process. */
/* clang-format off */
#define LANES(X) \
    X(self) \
    X(shm) \
    X(ucx)
/* clang-format on */

#define DECLARE(name) extern const smipc_lane_t smipc_lane_##name;
LANES(DECLARE)

#define ROW(name) &smipc_lane_##name,
static const smipc_lane_t *const lanes[] = {LANES(ROW)};

enum {
    LANE_COUNT = sizeof(lanes) / sizeof(lanes[0])
};

void smipc_lanes_start(const smipc_lane_callbacks_t *callbacks)
{
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (lanes[i]->start != NULL) {
            lanes[i]->start(callbacks);
        }
    }
}

void smipc_lanes_connect(smipc_endpoint_t *endpoint, smipc_name_t name, int local_rank)
{
    size_t i = 0;

    *endpoint = (smipc_endpoint_t){.name = name, .local_rank = local_rank, .eager_piece = SIZE_MAX};
    ucs_list_head_init(&endpoint->pending);
    ucs_list_head_init(&endpoint->pending_link);
    while (!lanes[i]->connect(endpoint) && i + 1 < LANE_COUNT) {
        i++;
    }
    endpoint->lane = lanes[i];
    endpoint->immediate_limit = endpoint->eager_limit;
    SMIPC_ASSERT(endpoint->fragment_limit >= 512);
    SMIPC_ASSERT(!endpoint->lane->is_intra_node || local_rank != SMIPC_NOT_LOCAL);
    if (smipc_settings.verbose >= SMIPC_VERBOSE_CHOICES) {
        fprintf(stderr, "smipc: rank %u: lane %s to rank %u\n", (unsigned)smipc_runtime.self,
                lanes[i]->name, (unsigned)name);
    }
}

int smipc_lanes_progress(void)
{
    int events = 0;

#pragma GCC unroll 16
    for (size_t i = 0; i < LANE_COUNT; i++) {
        events += lanes[i]->progress != NULL ? lanes[i]->progress() : 0;
    }
    return events + smipc_pending_progress();
}

void smipc_lanes_disconnect(void)
{
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (lanes[i]->disconnect != NULL) {
            lanes[i]->disconnect();
        }
    }
}

void smipc_lanes_stop(void)
{
    for (size_t i = 0; i < LANE_COUNT; i++) {
        if (lanes[i]->stop != NULL) {
            lanes[i]->stop();
        }
    }
    smipc_pending_stop();
    smipc_am_unregister_all();
}
