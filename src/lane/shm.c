/* The lanes through the segment's rings: shm to the node's other ranks, and self to this process,
 * which has a ring to itself. */
#include "config.h"

#include "gpu/gpu.h"
#include "lane/pending.h"
#include "shm/segment.h"
#include "util/settings.h"
#include "util/tuning.h"

enum {
    FRAGMENTS_PER_RING = 8
};

typedef struct channel {
    smipc_endpoint_t *endpoint; /* NULL unless connected */
    smipc_ring_end_t in;
    smipc_ring_end_t out;
} channel_t;

static void (*arrived)(const smipc_arrival_t *arrival);
static channel_t *channels; /* by local rank */
static int channel_count;

static void start(const smipc_lane_callbacks_t *callbacks)
{
    arrived = callbacks->arrived;
}

static void stop(void)
{
    free(channels);
    channels = NULL;
    channel_count = 0;
}

static bool connect_local(smipc_endpoint_t *endpoint)
{
    const int local_rank = endpoint->local_rank;

    if (local_rank == SMIPC_NOT_LOCAL) {
        return false;
    }
    if (channels == NULL) {
        channel_count = smipc_segment.local_size;
        channels = smipc_allocate_zeroed((size_t)channel_count * sizeof(*channels));
    }
    channels[local_rank] = (channel_t){endpoint, smipc_segment_ring(local_rank, smipc_segment.self),
                                       smipc_segment_ring(smipc_segment.self, local_rank)};
    endpoint->state = &channels[local_rank];
    endpoint->eager_limit = smipc_settings.eager_limit;
    endpoint->fragment_limit = smipc_min(smipc_segment.ring_capacity / FRAGMENTS_PER_RING,
                                         smipc_tuning.inline_fragment_max);
    return true;
}

static bool connect_self(smipc_endpoint_t *endpoint)
{
    return endpoint->name == smipc_runtime.self && connect_local(endpoint);
}

/* For a header that fills the head of its record, and has no data behind it. */
static SMIPC_NOINLINE bool try_send_long_header(smipc_ring_end_t *out, const smipc_header_t *header)
{
    const uint32_t size = header->size;
    char *record = smipc_ring_reserve(out, size);

    if (record == NULL) {
        return false;
    }
    memcpy(record + sizeof(smipc_ring_head_t), (const char *)header + sizeof(smipc_ring_head_t),
           size - sizeof(smipc_ring_head_t));
    smipc_ring_commit(out, size, header);
    return true;
}

static SMIPC_NOINLINE bool try_send_any(smipc_ring_end_t *out, const smipc_header_t *header,
                                        const smipc_buffer_t *buffer, size_t position,
                                        size_t length)
{
    const uint32_t size = (uint32_t)(header->size + length);
    char *record = smipc_ring_reserve(out, size);

    if (record == NULL) {
        return false;
    }

    smipc_ring_head_t head = {0};
    const size_t header_size = header->size;
    const size_t early =
        header_size < sizeof(head) ? smipc_min(length, sizeof(head) - header_size) : 0;

    if (header_size == SMIPC_SHORT_HEADER) {
        memcpy(&head, header, SMIPC_SHORT_HEADER);
    } else if (header_size <= sizeof(head)) {
        memcpy(&head, header, header_size);
    } else {
        memcpy(&head, header, sizeof(head));
        memcpy(record + sizeof(head), (const char *)header + sizeof(head),
               header_size - sizeof(head));
    }
    if (early != 0) {
        smipc_buffer_read(buffer, position, early, (char *)&head + header_size);
    }
    if (length > early) {
        smipc_buffer_read(buffer, position + early, length - early, record + header_size + early);
    }
    smipc_ring_commit(out, size, &head);
    return true;
}

static bool try_send(smipc_endpoint_t *endpoint, const smipc_header_t *header,
                     const smipc_buffer_t *buffer, size_t position, size_t length)
{
    smipc_ring_end_t *out = &((channel_t *)endpoint->state)->out;

    return length == 0 && header->size >= sizeof(smipc_ring_head_t)
               ? try_send_long_header(out, header)
               : try_send_any(out, header, buffer, position, length);
}

static const smipc_header_t *await_next(channel_t *channel, uint32_t *size)
{
    smipc_ring_end_t *in = &channel->in;
    const smipc_header_t *header = smipc_ring_peek(in, size);

    if (header != NULL) {
        /* The writer is ahead, so the lines that follow are probably ready too. */
        __builtin_prefetch(smipc_ring_word(in, in->position + 2 * SMIPC_CACHE_LINE));
        __builtin_prefetch(smipc_ring_word(in, in->position + 4 * SMIPC_CACHE_LINE));
    } else if (channel->endpoint->expects_burst) {
        const uint64_t deadline = smipc_now() + smipc_tuning.burst_gap;

        while ((header = smipc_ring_peek(in, size)) == NULL && smipc_now() < deadline) {
        }
    }
    channel->endpoint->expects_burst = false;
    return header;
}

static int poll_ring(channel_t *channel)
{
    size_t records = 0;
    uint32_t size = 0;

    for (const smipc_header_t *header = smipc_ring_peek(&channel->in, &size); header != NULL;
         header = records < smipc_tuning.poll_batch ? await_next(channel, &size) : NULL) {
        if (size > sizeof(smipc_ring_head_t)) {
            __builtin_prefetch((const char *)header + sizeof(smipc_ring_head_t));
        }
        SMIPC_ASSERT(header->size <= size);
        arrived(&(smipc_arrival_t){channel->endpoint, header, (const char *)header + header->size,
                                   size - header->size, NULL});
        smipc_ring_consume(&channel->in, size);
        if (++records == smipc_tuning.burst_length && smipc_gpu_is_in_use()) {
            smipc_gpu_stay();
        }
    }
    return (int)records;
}

static int progress(void)
{
    int events = 0;

    for (int i = 0; i < channel_count; i++) {
        events += channels[i].endpoint != NULL ? poll_ring(&channels[i]) : 0;
    }
    return events;
}

const smipc_lane_t smipc_lane_shm = {
    .name = "shm",
    .path = SMIPC_PATH_OF_PROTOCOL,
    .is_intra_node = true,
    .connect = connect_local,
    .try_send = try_send,
    .send = smipc_pending_send,
    .start = start,
    .progress = progress,
    .stop = stop,
};

/* The shm lane polls its ring with the others. */
const smipc_lane_t smipc_lane_self = {
    .name = "self",
    .path = SMIPC_PATH_SELF,
    .is_intra_node = true,
    .is_loopback = true,
    .connect = connect_self,
    .try_send = try_send,
    .send = smipc_pending_send,
};
