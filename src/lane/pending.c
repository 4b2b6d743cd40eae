#include "config.h"

#include "lane/pending.h"

typedef struct pending {
    ucs_list_link_t link;
    smipc_payload_t payload;
    smipc_header_t header[]; /* the start of the whole structure */
} pending_t;

static UCS_LIST_HEAD(blocked_endpoints);

void smipc_pending_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                        const smipc_payload_t *payload)
{
    if (smipc_endpoint_try_send(endpoint, header, payload->buffer, payload->position,
                                payload->length)) {
        smipc_payload_done(payload, SMIPC_OK);
        return;
    }

    pending_t *pending = smipc_allocate(sizeof(*pending) + header->size);

    pending->payload = *payload;
    memcpy(pending->header, header, header->size);
    ucs_list_add_tail(&endpoint->pending, &pending->link);
    smipc_list_add_once(&blocked_endpoints, &endpoint->pending_link);
}

static int flush(smipc_endpoint_t *endpoint)
{
    pending_t *pending = NULL;
    pending_t *next = NULL;
    int sent = 0;

    ucs_list_for_each_safe(pending, next, &endpoint->pending, link)
    {
        const smipc_payload_t *payload = &pending->payload;

        if (!endpoint->lane->try_send(endpoint, pending->header, payload->buffer, payload->position,
                                      payload->length)) {
            break;
        }
        ucs_list_del(&pending->link);
        smipc_payload_done(payload, SMIPC_OK);
        free(pending);
        sent++;
    }
    return sent;
}

static SMIPC_NOINLINE int flush_all(void)
{
    smipc_endpoint_t *endpoint = NULL;
    smipc_endpoint_t *next = NULL;
    int sent = 0;

    ucs_list_for_each_safe(endpoint, next, &blocked_endpoints, pending_link)
    {
        sent += flush(endpoint);
        if (!smipc_list_has_items(&endpoint->pending)) {
            smipc_list_remove(&endpoint->pending_link);
        }
    }
    return sent;
}

int smipc_pending_progress(void)
{
    return smipc_list_has_items(&blocked_endpoints) ? flush_all() : 0;
}

void smipc_pending_stop(void)
{
    smipc_endpoint_t *endpoint = NULL;
    pending_t *pending = NULL;
    pending_t *next = NULL;

    ucs_list_for_each(endpoint, &blocked_endpoints, pending_link)
    {
        ucs_list_for_each_safe(pending, next, &endpoint->pending, link)
        {
            free(pending);
        }
    }
    ucs_list_head_init(&blocked_endpoints);
}
