#include "config.h"

#include "coll/node/channel.h"

#include "shm/segment.h"
#include "util/assert.h"
#include "util/containers.h"

#include <sched.h>

enum {
    DEPTH = 16 /* collectives that a rank can have published at once */
};

typedef struct member {
    _Alignas(SMIPC_CACHE_LINE) _Atomic uint64_t started;
    _Atomic uint64_t retired;
    _Atomic uint64_t ring; /* the segment offset of its DEPTH arguments; 0 until it has any */
} member_t;

/* Until all its ranks have joined, it is on a list that starts in the segment's header. */
typedef struct control {
    uint64_t next_open;
    uint64_t name;
    uint64_t joined; /* a bit for each rank */
    _Atomic int users;
    member_t members[];
} control_t;

struct smipc_channel {
    ucs_list_link_t link; /* once it has been left */
    control_t *control;
    smipc_chunk_t *control_chunk; /* NULL unless this rank came first */
    smipc_chunk_t *ring_chunk;
    uint64_t address;           /* the segment offset of the control */
    struct smipc_channel *roll; /* NULL once every rank has joined, or is known not to */
    uint64_t roll_number;
    size_t readers; /* the channels whose roll this one is */
    size_t stride;
    uint64_t last_published;
    uint64_t all_retired; /* as far as is known */
    int rank;
    int size;
    bool is_user;
};

/* A slow rank may read a channel after another has freed the communicator. */
static UCS_LIST_HEAD(left);
static size_t left_count;

static bool have_all_retired(smipc_channel_t *channel, uint64_t number)
{
    if (channel->all_retired < number) {
        uint64_t least = UINT64_MAX;

        for (int rank = 0; rank < channel->size; rank++) {
            least = smipc_min(least, atomic_load_explicit(&channel->control->members[rank].retired,
                                                          memory_order_acquire));
        }
        channel->all_retired = least;
    }
    return channel->all_retired >= number;
}

static void lock_open_channels(void)
{
    while (atomic_exchange_explicit(&smipc_segment.header->channels_lock, true,
                                    memory_order_acquire)) {
        sched_yield();
    }
}

static void unlock_open_channels(void)
{
    atomic_store_explicit(&smipc_segment.header->channels_lock, false, memory_order_release);
}

/* Under that lock. The last rank takes the channel off the list. */
static void count_as_joined(const smipc_channel_t *channel, int rank)
{
    control_t *control = channel->control;
    uint64_t *link = &smipc_segment.header->open_channels;

    control->joined |= (uint64_t)1 << rank;
    if (__builtin_popcountll(control->joined) == channel->size) {
        while (*link != channel->address) {
            link = &((control_t *)smipc_segment_at(*link))->next_open;
        }
        *link = control->next_open;
    }
}

/* Once all ranks have got this far on the roll, joins and leaves for those that have not joined. */
static void consult_roll(smipc_channel_t *channel)
{
    control_t *control = channel->control;

    if (channel->roll == NULL ||
        !smipc_channel_have_all_started(channel->roll, channel->roll_number)) {
        return;
    }
    lock_open_channels();
    for (int rank = 0; rank < channel->size; rank++) {
        if ((control->joined >> rank & 1) == 0) {
            atomic_store(&control->members[rank].started, UINT64_MAX);
            atomic_store(&control->members[rank].retired, UINT64_MAX);
            atomic_fetch_sub(&control->users, 1);
            count_as_joined(channel, rank);
        }
    }
    unlock_open_channels();
    channel->roll->readers--;
    channel->roll = NULL;
}

static void destroy(smipc_channel_t *channel)
{
    ucs_list_del(&channel->link);
    left_count--;
    smipc_pool_put(channel->ring_chunk);
    smipc_pool_put(channel->control_chunk);
    free(channel);
}

static void destroy_if_unread(smipc_channel_t *channel)
{
    consult_roll(channel);
    if (channel->is_user && channel->roll == NULL && channel->readers == 0 &&
        have_all_retired(channel, channel->last_published)) {
        channel->is_user = false;
        atomic_fetch_sub(&channel->control->users, 1);
    }
    if (!channel->is_user &&
        (channel->control_chunk == NULL || atomic_load(&channel->control->users) == 0)) {
        destroy(channel);
    }
}

static void reap(void)
{
    static size_t reap_at;
    smipc_channel_t *channel = NULL;
    smipc_channel_t *next = NULL;

    if (left_count >= reap_at) {
        ucs_list_for_each_safe(channel, next, &left, link)
        {
            destroy_if_unread(channel);
        }
        reap_at = 2 * left_count + 1;
    }
}

/* The oldest of that name which this rank has yet to join, or else a new one. */
static void find_control(smipc_channel_t *channel, uint64_t name)
{
    const uint64_t own = (uint64_t)1 << channel->rank;
    uint64_t *link = &smipc_segment.header->open_channels;
    control_t *control = NULL;

    for (; *link != 0; link = &control->next_open) {
        control = smipc_segment_at(*link);
        if (control->name == name && (control->joined & own) == 0) {
            break;
        }
    }
    if (*link == 0) {
        const size_t size = sizeof(control_t) + (size_t)channel->size * sizeof(member_t);

        channel->control_chunk = smipc_segment_get_chunk(size);
        *link = channel->control_chunk->address;
        control = memset(smipc_segment_at(*link), 0, size);
        control->name = name;
        atomic_store(&control->users, channel->size);
    }
    channel->control = control;
    channel->address = *link;
    count_as_joined(channel, channel->rank);
}

smipc_channel_t *smipc_channel_join(uint64_t name, int rank, int size, smipc_channel_t *roll,
                                    uint64_t roll_number)
{
    smipc_channel_t *channel = smipc_allocate(sizeof(*channel));

    *channel = (smipc_channel_t){
        .stride = smipc_round_up(sizeof(smipc_args_t) + (size_t)size * sizeof(smipc_exchange_t),
                                 SMIPC_CACHE_LINE),
        .roll = roll,
        .roll_number = roll_number,
        .rank = rank,
        .size = size,
        .is_user = true,
    };
    reap();
    /* A freed communicator's channel may still be open, and its successor has the same name. */
    if (roll != NULL) {
        name ^= roll->address;
        roll->readers++;
    }
    lock_open_channels();
    find_control(channel, name);
    unlock_open_channels();
    return channel;
}

void smipc_channel_leave(smipc_channel_t *channel)
{
    if (smipc_segment.header == NULL) {
        /* The communicator has outlived the engine, and the chunks their pool. */
        free(channel->ring_chunk);
        free(channel->control_chunk);
        free(channel);
        return;
    }
    smipc_channel_advance(channel, UINT64_MAX, UINT64_MAX);
    ucs_list_add_tail(&left, &channel->link);
    left_count++;
    destroy_if_unread(channel);
}

void smipc_channels_stop(void)
{
    while (smipc_list_has_items(&left)) {
        destroy(ucs_list_head(&left, smipc_channel_t, link));
    }
}

static smipc_args_t *args_in(const smipc_channel_t *channel, uint64_t ring, uint64_t number)
{
    return smipc_segment_at(ring + number % DEPTH * channel->stride);
}

smipc_args_t *smipc_channel_reserve(smipc_channel_t *channel, uint64_t number)
{
    if (channel->ring_chunk == NULL) {
        channel->ring_chunk = smipc_segment_get_chunk(DEPTH * channel->stride);
        memset(smipc_segment_at(channel->ring_chunk->address), 0, DEPTH * channel->stride);
        atomic_store(&channel->control->members[channel->rank].ring, channel->ring_chunk->address);
    }

    smipc_args_t *args = args_in(channel, channel->ring_chunk->address, number);

    return have_all_retired(channel, atomic_load_explicit(&args->number, memory_order_relaxed))
               ? args
               : NULL;
}

void smipc_channel_publish(smipc_channel_t *channel, uint64_t number)
{
    SMIPC_ASSERT(number > channel->last_published);
    channel->last_published = number;
    atomic_store_explicit(&args_in(channel, channel->ring_chunk->address, number)->number, number,
                          memory_order_release);
}

void smipc_channel_advance(smipc_channel_t *channel, uint64_t started, uint64_t retired)
{
    member_t *own = &channel->control->members[channel->rank];

    SMIPC_ASSERT(retired <= started);
    atomic_store_explicit(&own->started, started, memory_order_release);
    atomic_store_explicit(&own->retired, retired, memory_order_release);
}

/* The loads overlap, so the ranks' cache lines come in together. */
bool smipc_channel_have_all_started(const smipc_channel_t *channel, uint64_t number)
{
    bool have_all = true;

    for (int rank = 0; rank < channel->size; rank++) {
        have_all &= atomic_load_explicit(&channel->control->members[rank].started,
                                         memory_order_acquire) >= number;
    }
    return have_all;
}

smipc_turnout_t smipc_channel_poll(smipc_channel_t *channel, uint64_t number,
                                   const smipc_args_t **args)
{
    smipc_turnout_t turnout = SMIPC_ALL_PUBLISHED;

    consult_roll(channel);
    for (int rank = 0; rank < channel->size; rank++) {
        const member_t *member = &channel->control->members[rank];

        if (args[rank] != NULL) {
            continue;
        }
        if (atomic_load_explicit(&member->started, memory_order_acquire) < number) {
            turnout = SMIPC_SOME_MISSING;
            continue;
        }

        const uint64_t ring = atomic_load(&member->ring);
        const smipc_args_t *theirs = ring != 0 ? args_in(channel, ring, number) : NULL;

        if (theirs == NULL ||
            atomic_load_explicit(&theirs->number, memory_order_acquire) != number) {
            return SMIPC_SOME_ABSTAINED;
        }
        args[rank] = theirs;
    }
    return turnout;
}
