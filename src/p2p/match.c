#include "config.h"

#include "p2p/match.h"

static unsigned kind_of(int32_t source, int32_t tag)
{
    return (source == SMIPC_ANY ? SMIPC_WILD_SOURCE : 0) | (tag == SMIPC_ANY ? SMIPC_WILD_TAG : 0);
}

static bool can_fit(unsigned kind, int32_t tag)
{
    return tag >= 0 || (kind & SMIPC_WILD_TAG) == 0;
}

static uint64_t key_of(unsigned kind, int32_t source, int32_t tag)
{
    return (uint64_t)(uint32_t)((kind & SMIPC_WILD_SOURCE) != 0 ? SMIPC_ANY : source) << 32 |
           (uint32_t)((kind & SMIPC_WILD_TAG) != 0 ? SMIPC_ANY : tag);
}

/* A queue is a ring of links with no head of its own; the map points at the oldest. */
static void enqueue(smipc_map_t *queues, uint64_t key, ucs_list_link_t *link)
{
    void **oldest = smipc_map_insert(queues, key);

    if (*oldest == NULL) {
        ucs_list_head_init(link);
        *oldest = link;
    } else {
        ucs_list_insert_before(*oldest, link);
    }
}

static void dequeue(smipc_map_t *queues, uint64_t key, ucs_list_link_t *link)
{
    if (link->next == link) {
        smipc_map_take(queues, key);
        return;
    }

    void **oldest = smipc_map_insert(queues, key);

    if (*oldest == link) {
        *oldest = link->next;
    }
    ucs_list_del(link);
}

void smipc_matcher_init(smipc_matcher_t *matcher)
{
    *matcher = (smipc_matcher_t){0};
    ucs_list_head_init(&matcher->unindexed);
    ucs_list_head_init(&matcher->arrivals);
}

void smipc_matcher_destroy(smipc_matcher_t *matcher)
{
    smipc_map_clear(&matcher->posted, NULL);
    smipc_map_clear(&matcher->unexpected, NULL);
}

void smipc_match_withdraw(smipc_matcher_t *matcher, smipc_posted_t *receive)
{
    if (receive->order == 0) {
        ucs_list_del(&receive->link);
    } else {
        matcher->posted_count[kind_of(receive->source, receive->tag)]--;
        dequeue(&matcher->posted, key_of(0, receive->source, receive->tag), &receive->link);
    }
}

static smipc_posted_t *oldest_if_it_fits(const smipc_matcher_t *matcher, int32_t source,
                                         int32_t tag)
{
    if (kh_size(&matcher->posted) != 0 || !smipc_list_has_items(&matcher->unindexed)) {
        return NULL;
    }

    smipc_posted_t *oldest = ucs_list_head(&matcher->unindexed, smipc_posted_t, link);

    return (oldest->source == source || oldest->source == SMIPC_ANY) &&
                   (oldest->tag == tag || (oldest->tag == SMIPC_ANY && tag >= 0))
               ? oldest
               : NULL;
}

static void index_posted(smipc_matcher_t *matcher)
{
    while (smipc_list_has_items(&matcher->unindexed)) {
        smipc_posted_t *receive = ucs_list_extract_head(&matcher->unindexed, smipc_posted_t, link);

        receive->order = ++matcher->last_order;
        matcher->posted_count[kind_of(receive->source, receive->tag)]++;
        enqueue(&matcher->posted, key_of(0, receive->source, receive->tag), &receive->link);
    }
}

static SMIPC_NOINLINE smipc_posted_t *take_indexed(smipc_matcher_t *matcher, int32_t source,
                                                   int32_t tag)
{
    smipc_posted_t *earliest = NULL;

    index_posted(matcher);
    for (unsigned kind = 0; kind < SMIPC_PATTERN_KINDS; kind++) {
        if (matcher->posted_count[kind] != 0 && can_fit(kind, tag)) {
            smipc_posted_t *receive = smipc_map_find(&matcher->posted, key_of(kind, source, tag));

            if (receive != NULL && (earliest == NULL || receive->order < earliest->order)) {
                earliest = receive;
            }
        }
    }
    if (earliest != NULL) {
        smipc_match_withdraw(matcher, earliest);
    }
    return earliest;
}

smipc_posted_t *smipc_match_take_posted(smipc_matcher_t *matcher, int32_t source, int32_t tag)
{
    smipc_posted_t *oldest = oldest_if_it_fits(matcher, source, tag);

    if (oldest == NULL) {
        return take_indexed(matcher, source, tag);
    }
    ucs_list_del(&oldest->link);
    return oldest;
}

static void add_to_index(smipc_matcher_t *matcher, unsigned kind, smipc_unexpected_t *message)
{
    if (matcher->indexed[kind] && can_fit(kind, message->tag)) {
        enqueue(&matcher->unexpected, key_of(kind, message->source, message->tag),
                &message->by_pattern[kind]);
    }
}

void smipc_match_keep(smipc_matcher_t *matcher, smipc_unexpected_t *message)
{
    ucs_list_add_tail(&matcher->arrivals, &message->by_arrival);
    for (unsigned kind = 0; kind < SMIPC_PATTERN_KINDS; kind++) {
        add_to_index(matcher, kind, message);
    }
}

void smipc_match_remove(smipc_matcher_t *matcher, smipc_unexpected_t *message)
{
    ucs_list_del(&message->by_arrival);
    for (unsigned kind = 0; kind < SMIPC_PATTERN_KINDS; kind++) {
        if (matcher->indexed[kind] && can_fit(kind, message->tag)) {
            dequeue(&matcher->unexpected, key_of(kind, message->source, message->tag),
                    &message->by_pattern[kind]);
        }
    }
}

smipc_unexpected_t *smipc_match_peek(smipc_matcher_t *matcher, int32_t source, int32_t tag)
{
    const unsigned kind = kind_of(source, tag);

    if (!smipc_list_has_items(&matcher->arrivals)) {
        return NULL;
    }
    if (!matcher->indexed[kind]) {
        smipc_unexpected_t *message = NULL;

        matcher->indexed[kind] = true;
        ucs_list_for_each(message, &matcher->arrivals, by_arrival)
        {
            add_to_index(matcher, kind, message);
        }
    }

    ucs_list_link_t *link = smipc_map_find(&matcher->unexpected, key_of(0, source, tag));

    return link == NULL ? NULL : (smipc_unexpected_t *)(link - kind);
}
