#include "config.h"

#include "stream/ports.h"

#include "gpu/gpu.h"
#include "gpu/ipc.h"
#include "util/tuning.h"

enum {
    INBOX_MIN = 4 * SMIPC_EAGER_SLOT_SIZE,
    FIRST_NOTICE_TAG = -3, /* below that of the collectives */
    NOTICE_TAGS = 1 << 30
};

UCS_LIST_HEAD(smipc_stream_comms);

_Static_assert(sizeof(smipc_stream_team_t) <= SMIPC_TEAM_LINES, "the team fits its place");

/* A notice can come after its communicator is gone, and must not match in one that has got the same
 * context since. So each communicator has a tag of its own. */
static int32_t new_notice_tag(void)
{
    static uint32_t count;

    return FIRST_NOTICE_TAG - (int32_t)(count++ % NOTICE_TAGS);
}

/* The ranks of a node come to the same places and sizes, since they have the same tuning. */
static void lay_out(smipc_stream_comm_t *comm)
{
    const int size = comm->comm->size;

    comm->peers = smipc_allocate_zeroed((size_t)size * sizeof(*comm->peers));
    for (int rank = 0; rank < size; rank++) {
        const bool has_port =
            rank == comm->rank || smipc_peer_allows_ipc(smipc_comm_peer(comm->comm, rank));

        comm->peers[rank].place = has_port ? comm->port_count++ : SMIPC_NO_PLACE;
    }

    const size_t share = smipc_tuning.stream_buffer / smipc_max((size_t)comm->port_count, 2);

    comm->inbox_size = smipc_max(share - share % INBOX_MIN, INBOX_MIN);
    comm->scratch.length =
        smipc_max(smipc_tuning.stream_buffer / 2, ((size_t)size + 1) * SMIPC_REDUCE_GRAIN);
    comm->outbox_size = smipc_tuning.stream_buffer / 4;
}

smipc_stream_comm_t *smipc_ports_offer(smipc_stream_t *stream, smipc_comm_t *comm, int rank,
                                       smipc_stream_offer_t *offer)
{
    smipc_stream_comm_t *created = smipc_allocate(sizeof(*created));
    smipc_buffer_t buffer;

    *created =
        (smipc_stream_comm_t){.stream = stream,
                              .comm = comm,
                              .rank = rank,
                              .sleeps = smipc_owner_takes_turns(stream->gpu.context),
                              .flags = smipc_segment_get_chunk(sizeof(smipc_stream_flags_t))};
    stream->references++;
    *(smipc_stream_flags_t *)smipc_segment_at(created->flags->address) = (smipc_stream_flags_t){0};
    lay_out(created);

    const size_t ports = (size_t)created->port_count * smipc_ports_pitch(created);
    const size_t outbox =
        smipc_round_up(ports + SMIPC_TEAM_SCRATCH + created->scratch.length, SMIPC_KIB);
    /* In whole pages, or peers would map memory of the program's with it. */
    const size_t size = smipc_round_up(outbox + created->outbox_size, SMIPC_GPU_PAGE);

    created->memory = smipc_user_stream_allocate(&stream->gpu, size, false);
    if (created->memory == 0) {
        smipc_warn("stream-no-memory", size / SMIPC_MIB);
        smipc_ports_close(created);
        return NULL;
    }

    const uint64_t life = smipc_watchdog_start();

    if (stream->head.life == 0) {
        stream->head.life = smipc_gpu_reach(stream->gpu.context, life);
    }
    if (stream->head.life == 0) {
        smipc_ports_close(created);
        return NULL;
    }
    created->outbox = created->memory + outbox;
    offer->context = (uintptr_t)stream->gpu.context;
    offer->flags = created->flags->address;
    offer->scratch_size = created->scratch.length;
    offer->watch = stream->watch_offset;
    offer->life = life;
    offer->notice_tag = new_notice_tag();
    offer->sleeps = created->sleeps;
    smipc_buffer_init(&buffer, created->memory, size);
    offer->is_exported = created->port_count > 1 && buffer.on_device &&
                         smipc_user_stream_adopt(&stream->gpu, &buffer) &&
                         smipc_gpu_export(&buffer, SMIPC_EVERY_LOCAL_RANK, &offer->region) != 0;
    created->scratch = (smipc_buffer_t){.origin = created->memory + ports + SMIPC_TEAM_SCRATCH,
                                        .length = created->scratch.length,
                                        .on_device = true};
    if (offer->is_exported) {
        created->scratch.memory = buffer.memory;
    }
    return created;
}

/* Where the rank's ports lie in this context. 0 if they are out of reach. */
static uint64_t map(smipc_stream_comm_t *comm, int rank, const smipc_stream_offer_t *offer)
{
    smipc_mapping_t *mapping = &comm->peers[rank].mapping;

    if (rank == comm->rank) {
        return comm->memory;
    }
    return comm->peers[rank].place != SMIPC_NO_PLACE && offer->is_exported &&
                   smipc_gpu_map(comm->stream->gpu.context,
                                 smipc_comm_peer(comm->comm, rank)->endpoint.local_rank,
                                 &offer->region, mapping) == SMIPC_MAPPED
               ? mapping->view.origin
               : 0;
}

static uint64_t port_in(const smipc_stream_comm_t *comm, int place)
{
    return comm->memory + (size_t)place * smipc_ports_pitch(comm);
}

static bool open_port(smipc_stream_comm_t *comm, int rank, const smipc_stream_offer_t *offer,
                      uint64_t theirs, smipc_port_t *port)
{
    const smipc_user_stream_t *gpu = &comm->stream->gpu;
    smipc_stream_peer_t *peer = &comm->peers[rank];

    peer->borrower = (smipc_borrower_t){smipc_comm_peer(comm->comm, rank), offer->context};
    peer->watch = offer->watch;
    peer->flags = offer->flags;
    peer->wakes = offer->sleeps && rank != comm->rank;
    port->peer = peer->theirs =
        theirs + (size_t)comm->peers[comm->rank].place * smipc_ports_pitch(comm);
    port->peer_semaphore =
        peer->wakes ? smipc_gpu_reach(gpu->context,
                                      offer->watch + offsetof(smipc_stream_watch_t, semaphore))
                    : 0;
    port->truncated = smipc_gpu_reach(
        gpu->context, comm->flags->address + offsetof(smipc_stream_flags_t, is_truncated));
    port->shift = rank != comm->rank ? theirs - offer->region.origin : 0;
    port->inbox_size = (uint32_t)comm->inbox_size;
    port->rank = rank;
    port->is_near = !peer->mapping.on_other_gpu;
    peer->port = port_in(comm, peer->place);
    return (port->peer_semaphore != 0 || !peer->wakes) && port->truncated != 0 &&
           smipc_gpu_upload(gpu->context, peer->port, port, SMIPC_PORT_OFFERS);
}

/* For a rank that reaches all. */
static bool open_team(smipc_stream_comm_t *comm)
{
    const int size = comm->comm->size;
    smipc_gpu_context_t *context = comm->stream->gpu.context;
    smipc_stream_team_t *team = smipc_allocate_zeroed(SMIPC_TEAM_SCRATCH);
    bool is_open = true;

    team->size = (uint32_t)size;
    team->rank = (uint32_t)comm->rank;
    team->round_size = smipc_ports_round_size(comm);
    team->is_on_one_gpu = comm->sharers == (unsigned)size;
    for (int rank = 0; rank < size && is_open; rank++) {
        const smipc_stream_peer_t *peer = &comm->peers[rank];

        team->team[rank] = smipc_ports_team_of(comm, rank);
        team->scratch[rank] = team->team[rank] + SMIPC_TEAM_SCRATCH;
        if (peer->wakes) {
            team->wakes = true;
            team->semaphore[rank] =
                smipc_gpu_reach(context, peer->watch + offsetof(smipc_stream_watch_t, semaphore));
            is_open = team->semaphore[rank] != 0;
        }
    }
    comm->wakes = team->wakes;
    team->workers = smipc_ports_workers(comm);
    ((smipc_stream_flags_t *)smipc_segment_at(comm->flags->address))->reaches_all = true;
    is_open =
        is_open && smipc_gpu_upload(context, team->team[comm->rank], team, SMIPC_TEAM_SCRATCH);
    free(team);
    return is_open;
}

bool smipc_ports_map(smipc_stream_comm_t *comm, const smipc_stream_offer_t *offers, bool *reaches)
{
    smipc_port_t *port = smipc_allocate_zeroed(SMIPC_PORT_OFFERS);
    smipc_watched_t *watched = &comm->watched;
    int reached = 0;
    bool is_open = true;

    watched->neighbours = smipc_allocate((size_t)comm->port_count * sizeof(*watched->neighbours));
    smipc_gpu_enter();
    for (int rank = 0; rank < comm->comm->size && is_open; rank++) {
        const smipc_stream_offer_t *offer = &offers[rank];
        const uint64_t theirs = map(comm, rank, offer);

        comm->peers[rank].notice_tag = offer->notice_tag;
        reaches[rank] = theirs != 0;
        if (reaches[rank]) {
            is_open = open_port(comm, rank, offer, theirs, port);
            comm->sharers += port->is_near ? 1 : 0;
            reached++;
        } else if (comm->peers[rank].place != SMIPC_NO_PLACE) {
            /* A receive from any source looks at it too. */
            is_open =
                smipc_gpu_upload(comm->stream->gpu.context, port_in(comm, comm->peers[rank].place),
                                 port, SMIPC_PORT_OFFERS);
        }
        if (offer->scratch_size == 0) {
            comm->has_ordinary_ranks = true;
            continue;
        }
        comm->scratch.length = smipc_min(comm->scratch.length, offer->scratch_size);
        if (comm->peers[rank].place != SMIPC_NO_PLACE && rank != comm->rank) {
            watched->neighbours[watched->neighbour_count++] = (smipc_neighbour_t){
                rank, smipc_segment_at(offer->life), smipc_segment_at(offer->watch)};
        }
    }
    if (is_open && reached == comm->comm->size && reached <= SMIPC_STREAM_TEAM_LIMIT) {
        is_open = open_team(comm);
    }
    smipc_gpu_leave();
    free(port);
    return is_open;
}

void smipc_ports_settle(smipc_stream_comm_t *comm, const bool *is_reached)
{
    bool is_team = comm->comm->size > 1;

    for (int rank = 0; rank < comm->comm->size; rank++) {
        smipc_stream_peer_t *peer = &comm->peers[rank];

        peer->port = is_reached[rank] ? peer->port : 0;
        comm->has_portless_ranks |= peer->port == 0;
        is_team = is_team && peer->port != 0 &&
                  ((const smipc_stream_flags_t *)smipc_segment_at(peer->flags))->reaches_all;
    }
    comm->team = is_team ? smipc_ports_team_of(comm, comm->rank) : 0;
    comm->watched.stream = comm->stream;
    smipc_watchdog_add(&comm->watched);
    ucs_list_add_tail(&comm->stream->comms, &comm->link);
    ucs_list_add_tail(&smipc_stream_comms, &comm->all_link);
}

/* A peer may yet release a slot here, but its mapping keeps the memory from being used again. */
void smipc_ports_close(smipc_stream_comm_t *comm)
{
    if (comm->watched.stream != NULL) {
        smipc_watchdog_remove(&comm->watched);
        ucs_list_del(&comm->link);
        ucs_list_del(&comm->all_link);
    }
    for (int rank = 0; rank < comm->comm->size; rank++) {
        smipc_gpu_unmap(&comm->peers[rank].mapping);
    }
    smipc_user_stream_free(&comm->stream->gpu, comm->memory, false);
    smipc_pool_put(comm->flags);
    smipc_stream_release(comm->stream);
    free(comm->watched.neighbours);
    free(comm->peers);
    free(comm);
}
