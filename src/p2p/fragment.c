#include "config.h"

#include "p2p/fragment.h"

static uint8_t release_type;
static UCS_LIST_HEAD(detached);

smipc_fragment_t *smipc_fragment_create(smipc_peer_t *peer, smipc_request_t *request,
                                        const smipc_fragment_header_t *header, smipc_chunk_t *chunk,
                                        size_t *in_flight)
{
    smipc_fragment_t *fragment = smipc_allocate(sizeof(*fragment));

    *fragment = (smipc_fragment_t){
        .peer = peer,
        .request = request,
        .chunk = chunk,
        .in_flight = in_flight,
        .header = *header,
        .copy = {.length = header->length, .user_data = fragment},
    };
    fragment->header.cookie = (uintptr_t)fragment;
    *in_flight += header->length;
    smipc_request_hold(request);
    return fragment;
}

void smipc_fragment_detach(smipc_fragment_t *fragment)
{
    smipc_request_release(fragment->request, SMIPC_OK);
    fragment->request = NULL;
    ucs_list_add_tail(&detached, &fragment->link);
}

void smipc_fragment_retire(void *fragment, smipc_status_t status)
{
    smipc_fragment_t *retiring = fragment;

    SMIPC_ASSERT(*retiring->in_flight >= retiring->header.length);
    *retiring->in_flight -= retiring->header.length;
    smipc_pool_put(retiring->chunk);
    if (retiring->request != NULL) {
        smipc_request_release(retiring->request, status);
    } else {
        ucs_list_del(&retiring->link);
    }
    free(retiring);
}

void smipc_fragment_send_last(smipc_fragment_t *fragment, smipc_status_t status)
{
    /* Even after a failure the receiver has to account for these bytes. */
    fragment->header.header.flags = status == SMIPC_OK ? 0 : SMIPC_FAILED;
    smipc_peer_send(fragment->peer, &fragment->header.header, fragment->request);
    smipc_fragment_retire(fragment, status);
}

void smipc_fragment_release(smipc_peer_t *sender, uint64_t cookie, uint8_t flags)
{
    smipc_peer_send_control(sender, release_type, flags, cookie);
}

static void on_release(const smipc_arrival_t *arrival)
{
    smipc_fragment_t *fragment = (smipc_fragment_t *)(uintptr_t)smipc_control_value(arrival);

    if ((arrival->header->flags & SMIPC_FAILED) != 0) {
        SMIPC_ASSERT(fragment->refused != NULL && fragment->request != NULL);
        fragment->refused(fragment, (arrival->header->flags & SMIPC_TRANSIENT) != 0);
    }
    smipc_fragment_retire(fragment, SMIPC_OK);
}

void smipc_fragments_start(void)
{
    release_type = smipc_am_register(on_release);
}

void smipc_fragments_stop(void)
{
    smipc_fragment_t *fragment = NULL;
    smipc_fragment_t *next = NULL;

    ucs_list_for_each_safe(fragment, next, &detached, link)
    {
        smipc_fragment_retire(fragment, SMIPC_OK);
    }
}
