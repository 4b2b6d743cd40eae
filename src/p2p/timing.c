#include "config.h"

#include "p2p/timing.h"

#include "util/totals.h"

typedef struct timing {
    void (*done)(smipc_request_t *request); /* the request's own */
    double start;
    smipc_path_t path;
    bool is_send;
} timing_t;

static smipc_map_t by_request;

static timing_t *timing_of(const smipc_request_t *request)
{
    timing_t *timing = smipc_map_find(&by_request, (uintptr_t)request);

    SMIPC_ASSERT(timing != NULL);
    return timing;
}

static void complete(smipc_request_t *request)
{
    request->done = timing_of(request)->done;
    smipc_timing_end(request);
    if (request->done != NULL) {
        request->done(request);
    } else {
        ucs_list_add_tail(&smipc_completed_requests, &request->match.link);
    }
}

void smipc_timing_begin(smipc_request_t *request, bool is_send)
{
    timing_t *timing = smipc_allocate(sizeof(*timing));

    SMIPC_ASSERT(smipc_map_find(&by_request, (uintptr_t)request) == NULL);
    *timing = (timing_t){.done = request->done,
                         .start = smipc_totals_start_clock(is_send, smipc_now()),
                         .is_send = is_send};
    *smipc_map_insert(&by_request, (uintptr_t)request) = timing;
    request->done = complete;
}

void smipc_timing_set_path(const smipc_request_t *request, smipc_path_t path)
{
    timing_of(request)->path = path;
}

void smipc_timing_end(const smipc_request_t *request)
{
    timing_t *timing = smipc_map_take(&by_request, (uintptr_t)request);

    if (timing != NULL) {
        smipc_totals_stop_clock(timing->is_send, smipc_now(), timing->start, timing->path);
        free(timing);
    }
}

void smipc_timings_discard(void)
{
    smipc_map_clear(&by_request, free);
}
