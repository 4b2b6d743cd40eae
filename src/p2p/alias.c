#include "config.h"

#include "p2p/alias.h"

typedef smipc_long_id_t pair_t;

static inline khint_t hash_pair(pair_t pair)
{
    return smipc_hash(pair.high ^ (uint64_t)smipc_hash(pair.low) << 16);
}

static inline bool are_equal(pair_t a, pair_t b)
{
    return a.high == b.high && a.low == b.low;
}

KHASH_INIT(aliases, pair_t, uint32_t, 1, hash_pair, are_equal)    /* NOLINT */
KHASH_INIT(ids, pair_t, smipc_long_id_t, 1, hash_pair, are_equal) /* NOLINT */

static uint8_t alias_type;
static khash_t(aliases) own_aliases; /* by id */
/* By a process's name and its alias. A peer's entry stays until it uses that alias for another id,
 * so aliases are given out from the lowest. */
static khash_t(ids) ids;
static uint32_t lowest_free = SMIPC_ALIAS_BIT;

/* Spares most messages two look-ups. */
static struct {
    const smipc_peer_t *peer; /* NULL if there is none */
    uint32_t theirs;
    uint32_t own;
} last_translated;

static khiter_t find_id(smipc_name_t process, uint32_t alias)
{
    return kh_get(ids, &ids, ((pair_t){process, alias}));
}

static smipc_long_id_t id_of(smipc_name_t process, uint32_t alias)
{
    const khiter_t at = find_id(process, alias);

    SMIPC_ASSERT(at != kh_end(&ids));
    return kh_value(&ids, at);
}

static void record_id(smipc_name_t process, uint32_t alias, smipc_long_id_t id)
{
    int outcome = 0;
    const khiter_t at = kh_put(ids, &ids, ((pair_t){process, alias}), &outcome);

    kh_value(&ids, at) = id;
    last_translated.peer = NULL;
}

/* Not this process's name: a message to itself may arrive after its alias has been released. */
static const smipc_name_t this_process = UINT64_MAX;

uint32_t smipc_alias_of(smipc_long_id_t id)
{
    int is_new = 0;
    const khiter_t at = kh_put(aliases, &own_aliases, id, &is_new);

    if (is_new != 0) {
        while (find_id(this_process, lowest_free) != kh_end(&ids)) {
            lowest_free++;
        }
        kh_value(&own_aliases, at) = lowest_free;
        record_id(this_process, lowest_free, id);
    }
    return kh_value(&own_aliases, at);
}

smipc_long_id_t smipc_alias_id(uint32_t alias)
{
    return id_of(this_process, alias);
}

void smipc_alias_release(uint32_t alias)
{
    kh_del(aliases, &own_aliases, kh_get(aliases, &own_aliases, smipc_alias_id(alias)));
    kh_del(ids, &ids, find_id(this_process, alias));
    lowest_free = alias < lowest_free ? alias : lowest_free;
    last_translated.peer = NULL;
}

void smipc_alias_announce(smipc_peer_t *peer, uint32_t alias)
{
    const smipc_alias_header_t announcement = {
        {alias_type, 0, sizeof(announcement)}, alias, smipc_alias_id(alias)};

    smipc_peer_send(peer, &announcement.header, NULL);
}

static void on_announced(const smipc_arrival_t *arrival)
{
    const smipc_alias_header_t *announcement = (const smipc_alias_header_t *)arrival->header;

    record_id(arrival->endpoint->name, announcement->alias, announcement->id);
}

uint32_t smipc_alias_translate(const smipc_peer_t *peer, uint32_t theirs)
{
    if (last_translated.peer != peer || last_translated.theirs != theirs) {
        last_translated.own = smipc_alias_of(id_of(peer->endpoint.name, theirs));
        last_translated.peer = peer;
        last_translated.theirs = theirs;
    }
    return last_translated.own;
}

void smipc_aliases_start(void)
{
    alias_type = smipc_am_register(on_announced);
}

void smipc_aliases_stop(void)
{
    kh_destroy_inplace(aliases, &own_aliases);
    kh_destroy_inplace(ids, &ids);
    own_aliases = (khash_t(aliases)){0};
    ids = (khash_t(ids)){0};
    lowest_free = SMIPC_ALIAS_BIT;
    last_translated.peer = NULL;
}
