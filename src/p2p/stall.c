#include "config.h"

#include "p2p/stall.h"

#include "p2p/receive.h"
#include "util/background.h"
#include "util/tuning.h"

enum {
    CALLS_PER_CLOCK = 256,
    LONGEST_STEP = 20 * SMIPC_MS /* a longer time between two looks was spent outside MPI */
};

static uint8_t stalled_type;
static uint8_t relief_type;
static smipc_map_t stalled_peers; /* by name */
static bool is_fetching;
static uint64_t last_look;

void smipc_stall_announce(smipc_peer_t *peer)
{
    const bool is_news = peer->stalls_announced == 0;

    peer->stalls_announced = is_news ? 1 : 2;
    if (is_news) {
        smipc_peer_send_control(peer, stalled_type, 0, 0);
    }
}

static void on_stalled(const smipc_arrival_t *arrival)
{
    smipc_peer_t *peer = smipc_peer_of(arrival);

    if (kh_size(&stalled_peers) == 0) {
        last_look = smipc_now(); /* the time before does not count */
    }
    peer->stalled_for = 0;
    *smipc_map_insert(&stalled_peers, peer->endpoint.name) = peer;
}

/* A later send may have reached the peer only after it had looked. */
static void on_relief(const smipc_arrival_t *arrival)
{
    smipc_peer_t *peer = smipc_peer_of(arrival);
    const bool has_more = peer->stalls_announced > 1;

    peer->credit += smipc_control_value(arrival);
    peer->stalls_announced = 0;
    if (has_more) {
        smipc_stall_announce(peer);
    }
}

/* Doubles the peer's credit, so that a large backlog takes few stalls. */
static void relieve(smipc_peer_t *peer)
{
    static bool has_warned;
    const bool is_hard = smipc_settings.has_hard_limit;
    const bool is_stalled = smipc_find_starved_sends(peer, !is_hard);
    const size_t credit =
        is_stalled && !is_hard ? smipc_settings.unexpected_limit + peer->extra_credit : 0;

    if (is_stalled && !has_warned) {
        has_warned = true;
        smipc_warn(is_hard ? "stalled-at-limit" : "limit-raised", (unsigned)peer->endpoint.name,
                   (unsigned)smipc_runtime.self, smipc_settings.unexpected_limit);
    }
    is_fetching |= credit != 0;
    peer->extra_credit += credit;
    smipc_map_take(&stalled_peers, peer->endpoint.name);
    smipc_peer_send_control(peer, relief_type, 0, credit);
}

static SMIPC_NOINLINE void watch(void)
{
    static unsigned calls;
    smipc_peer_t *peer = NULL;
    size_t cursor = 0;

    is_fetching = is_fetching && smipc_finish_fetches();
    /* A program that computes is not stuck, unless it may be waiting for the progress thread. */
    if (smipc_is_in_background ? !smipc_background_is_held() : ++calls % CALLS_PER_CLOCK != 0) {
        return;
    }

    const uint64_t now = smipc_now();
    const uint64_t step = smipc_min(now - last_look, LONGEST_STEP);

    last_look = now;
    while ((peer = smipc_map_next(&stalled_peers, &cursor)) != NULL) {
        peer->stalled_for += step;
        if (peer->stalled_for > smipc_tuning.stall_timeout) {
            relieve(peer);
        }
    }
}

void smipc_stall_progress(void)
{
    if (kh_size(&stalled_peers) != 0 || is_fetching) {
        watch();
    }
}

void smipc_stall_start(void)
{
    stalled_type = smipc_am_register(on_stalled);
    relief_type = smipc_am_register(on_relief);
}

void smipc_stall_stop(void)
{
    smipc_map_clear(&stalled_peers, NULL);
    smipc_drop_fetches();
}
