/* MPI's matching rules for one communicator, in constant time whatever is pending. Each pattern of
 * source and tag has a queue of its own. A message fits at most four patterns. */
#ifndef SMIPC_P2P_MATCH_H
#define SMIPC_P2P_MATCH_H

#include "util/containers.h"

/* As a tag, matches only the tags that programs can use: those from 0 up. */
enum {
    SMIPC_ANY = -1
};

enum {
    SMIPC_WILD_SOURCE = 1,
    SMIPC_WILD_TAG = 2,
    SMIPC_PATTERN_KINDS = 4
};

typedef struct smipc_posted {
    ucs_list_link_t link;
    uint64_t order; /* 0 until it is indexed */
    int32_t source;
    int32_t tag;
} smipc_posted_t;

typedef struct smipc_unexpected {
    ucs_list_link_t by_pattern[SMIPC_PATTERN_KINDS];
    ucs_list_link_t by_arrival;
    int32_t source;
    int32_t tag;
} smipc_unexpected_t;

typedef struct smipc_matcher {
    /* Most messages fit the oldest receive, so receives are indexed only once one does not. */
    ucs_list_link_t unindexed;
    smipc_map_t posted;
    smipc_map_t unexpected;
    ucs_list_link_t arrivals;
    uint64_t last_order;
    size_t posted_count[SMIPC_PATTERN_KINDS];
    bool indexed[SMIPC_PATTERN_KINDS]; /* a kind costs nothing until a receive uses it */
} smipc_matcher_t;

void smipc_matcher_init(smipc_matcher_t *matcher);
void smipc_matcher_destroy(smipc_matcher_t *matcher);

static inline void smipc_match_post(smipc_matcher_t *matcher, smipc_posted_t *receive)
{
    receive->order = 0;
    ucs_list_add_tail(&matcher->unindexed, &receive->link);
}

void smipc_match_withdraw(smipc_matcher_t *matcher, smipc_posted_t *receive);
/* Removes and returns the earliest receive that a message fits, or NULL. */
smipc_posted_t *smipc_match_take_posted(smipc_matcher_t *matcher, int32_t source, int32_t tag);

static inline bool smipc_match_has_posted(const smipc_matcher_t *matcher)
{
    return smipc_list_has_items(&matcher->unindexed) || kh_size(&matcher->posted) != 0;
}

void smipc_match_keep(smipc_matcher_t *matcher, smipc_unexpected_t *message);
void smipc_match_remove(smipc_matcher_t *matcher, smipc_unexpected_t *message);
/* The earliest kept message that fits a pattern, or NULL. */
smipc_unexpected_t *smipc_match_peek(smipc_matcher_t *matcher, int32_t source, int32_t tag);

#endif
