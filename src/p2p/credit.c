#include "config.h"

#include "p2p/credit.h"

static uint8_t credit_type;

static void on_credit(const smipc_arrival_t *arrival)
{
    smipc_peer_t *peer = smipc_peer_of(arrival);

    peer->credit += smipc_control_value(arrival);
    SMIPC_ASSERT(!smipc_settings.has_hard_limit || peer->credit <= smipc_settings.unexpected_limit);
}

void smipc_credit_start(void)
{
    credit_type = smipc_am_register(on_credit);
}

void smipc_credit_send(smipc_peer_t *peer)
{
    const size_t consumed = peer->consumed;

    peer->consumed = 0;
    smipc_peer_send_control(peer, credit_type, 0, consumed);
}
