/* How the ranks of a direct collective agree.
 *
 * Collectives are numbered, and a rank's seat says how far it has got with which. A rank that is
 * already past the current one must have skipped it, since nobody leaves a direct collective before
 * all have read the posts. For the same reason `unable` and `done` are still there to be read. */
#include "config.h"

#include "coll/direct.h"

#include "p2p/comm.h"
#include "coll/work.h"

enum {
    POSTED,
    HAS_READ_POSTS,
    DECLINED,
    STAGES
};

typedef struct seat {
    _Alignas(SMIPC_CACHE_LINE) _Atomic uint64_t stage; /* number * STAGES + stage */
    _Atomic uint64_t unable; /* these three: the last collective of which that was true */
    _Atomic uint64_t failed;
    _Atomic uint64_t done;
    uint64_t post;
} seat_t;

typedef struct board {
    _Atomic int users;
    seat_t seats[];
} board_t;

struct smipc_team {
    board_t *board;
    seat_t *seat;
    uint64_t number;
    int rank;
    int size;
    smipc_chunk_t *post;     /* these two from the first device buffer on */
    smipc_team_work_t *work; /* too large for a thread's stack */
};

static smipc_map_t own_boards; /* chunks by offset */

bool smipc_team_is_possible(smipc_comm_t *comm)
{
    bool is_possible = comm->size > 1 && comm->size <= SMIPC_TEAM_LIMIT && SMIPC_HAVE_CUDA &&
                       (smipc_settings.lanes & SMIPC_LANE_IPC) != 0;

    smipc_lock();
    for (int rank = 0; rank < comm->size && is_possible; rank++) {
        is_possible = smipc_comm_peer(comm, rank)->local_rank >= 0;
    }
    smipc_unlock();
    return is_possible;
}

static void put_chunk(void *chunk)
{
    smipc_pool_put(chunk);
}

/* A slow rank may read a board after its creator has freed the communicator. */
static void reap_boards(void)
{
    size_t cursor = 0;

    for (const smipc_chunk_t *chunk; (chunk = smipc_map_next(&own_boards, &cursor)) != NULL;) {
        if (atomic_load(&((board_t *)smipc_segment_at(chunk->address))->users) == 0) {
            put_chunk(smipc_map_take(&own_boards, chunk->address));
        }
    }
}

uint64_t smipc_team_create_board(const smipc_comm_t *comm)
{
    static size_t reap_at;
    const size_t size = sizeof(board_t) + (size_t)comm->size * sizeof(seat_t);

    smipc_lock();
    if (kh_size(&own_boards) >= reap_at) {
        reap_boards();
        reap_at = 2 * (size_t)kh_size(&own_boards) + 16;
    }

    smipc_chunk_t *chunk = smipc_segment_get_chunk(size);
    const uint64_t offset = chunk->address;
    board_t *board = memset(smipc_segment_at(offset), 0, size);

    atomic_store(&board->users, comm->size);
    *smipc_map_insert(&own_boards, offset) = chunk;
    smipc_unlock();
    return offset;
}

smipc_team_t *smipc_team_join(smipc_comm_t *comm, int rank, uint64_t board)
{
    smipc_team_t *team = smipc_allocate(sizeof(*team));

    smipc_lock();
    *team = (smipc_team_t){.board = smipc_segment_at(board), .rank = rank, .size = comm->size};
    team->seat = &team->board->seats[rank];
    smipc_unlock();
    return team;
}

void smipc_team_leave(smipc_team_t *team)
{
    smipc_lock();
    if (smipc_segment.header != NULL) {
        atomic_fetch_sub(&team->board->users, 1);
        smipc_pool_put(team->post);
    }
    smipc_unlock();
    free(team->work);
    free(team);
}

void smipc_teams_stop(void)
{
    smipc_map_clear(&own_boards, put_chunk);
}

static void reach(smipc_team_t *team, unsigned stage)
{
    atomic_store_explicit(&team->seat->stage, team->number * STAGES + stage, memory_order_release);
}

void smipc_team_decline(smipc_team_t *team)
{
    team->number++;
    reach(team, DECLINED);
}

static uint64_t await(const _Atomic uint64_t *word, uint64_t least, void (*wait)(void))
{
    uint64_t value = 0;

    while ((value = atomic_load_explicit(word, memory_order_acquire)) < least) {
        wait();
    }
    return value;
}

/* The context of the rank's buffers. NULL unless both are exportable device memory of the same. */
static smipc_gpu_context_t *describe(smipc_collective_t *collective, smipc_post_t *post)
{
    smipc_buffer_t *buffers[] = {&collective->send, &collective->receive};
    smipc_gpu_context_t *context = NULL;

    for (int side = 0; side < 2; side++) {
        smipc_buffer_t *buffer = buffers[side];

        post->length[side] = buffer->length;
        if (buffer->length == 0) {
            continue;
        }
        if (!buffer->on_device) {
            return NULL;
        }
        smipc_gpu_bind(buffer);
        if (buffer->status != SMIPC_OK || (context != NULL && context != buffer->memory.context) ||
            smipc_gpu_export(buffer, SMIPC_EVERY_LOCAL_RANK, &post->region[side]) == 0) {
            return NULL;
        }
        context = buffer->memory.context;
        memcpy(post->gpu, post->region[side].gpu, sizeof(post->gpu));
    }
    return context;
}

static bool write_post(smipc_team_t *team, smipc_collective_t *collective)
{
    const size_t exchanges_size = (size_t)team->size * sizeof(smipc_exchange_t);

    smipc_lock();

    const uint64_t now = smipc_gpu_enter();

    if (team->post == NULL) {
        team->post = smipc_segment_get_chunk(sizeof(smipc_post_t) + exchanges_size);
        team->seat->post = team->post->address;
        team->work = smipc_allocate(sizeof(*team->work));
    }

    smipc_post_t *post = smipc_segment_at(team->post->address);
    smipc_team_work_t *work = team->work;

    work->collective = collective;
    work->rank = team->rank;
    work->size = team->size;
    work->context = describe(collective, post);
    post->local_rank = smipc_segment.self;
    post->owned_at =
        work->context != NULL && smipc_gpu_is_owned_by(work->context, post->gpu, post->local_rank)
            ? now
            : 0;
    post->result_position = collective->result_position;
    if (!collective->is_reduction) {
        memcpy(post->with, collective->with, exchanges_size);
    }
    smipc_gpu_leave();
    smipc_unlock();
    return work->context != NULL;
}

/* A bit for each rank that works: of those on a GPU the last to hold it, or else the lowest. */
static uint64_t choose_workers(const smipc_team_work_t *work)
{
    uint64_t workers = 0;
    uint64_t served = 0;

    for (int first = 0; first < work->size; first++) {
        int worker = first;

        if ((served >> first & 1) != 0) {
            continue;
        }
        for (int rank = first; rank < work->size; rank++) {
            const smipc_post_t *post = work->posts[rank];

            if (memcmp(post->gpu, work->posts[first]->gpu, sizeof(post->gpu)) == 0) {
                served |= (uint64_t)1 << rank;
                worker = post->owned_at > work->posts[worker]->owned_at ? rank : worker;
            }
        }
        workers |= (uint64_t)1 << worker;
    }
    return workers;
}

static uint64_t read_posts(smipc_team_t *team)
{
    smipc_team_work_t *work = team->work;

    smipc_lock();
    for (int rank = 0; rank < team->size; rank++) {
        work->posts[rank] = smipc_segment_at(team->board->seats[rank].post);
    }

    const uint64_t workers = choose_workers(work);

    if ((workers >> team->rank & 1) != 0) {
        work->shares = __builtin_popcountll(workers);
        work->share = __builtin_popcountll(workers & (((uint64_t)1 << team->rank) - 1));
        if (!smipc_team_work_prepare(work)) {
            atomic_store(&team->seat->unable, team->number);
        }
    }
    smipc_gpu_leave();
    smipc_unlock();
    return workers;
}

static smipc_status_t do_work(smipc_team_t *team, bool is_agreed, void (*wait)(void))
{
    smipc_team_work_t *work = team->work;

    smipc_lock();
    if (is_agreed) {
        smipc_team_work_do(work, wait);
    }
    smipc_team_work_clean_up(work);
    smipc_unlock();
    if (work->status != SMIPC_OK) {
        atomic_store(&team->seat->failed, team->number);
    }
    atomic_store_explicit(&team->seat->done, team->number, memory_order_release);
    return work->status;
}

bool smipc_team_run(smipc_team_t *team, smipc_collective_t *collective, void (*wait)(void),
                    smipc_status_t *status)
{
    const seat_t *seats = team->board->seats;
    const uint64_t number = ++team->number;
    bool is_agreed = write_post(team, collective);

    reach(team, is_agreed ? POSTED : DECLINED);
    for (int rank = 0; rank < team->size && is_agreed; rank++) {
        is_agreed = await(&seats[rank].stage, number * STAGES, wait) < number * STAGES + DECLINED;
    }
    if (!is_agreed) {
        return false;
    }

    const uint64_t workers = read_posts(team);

    reach(team, HAS_READ_POSTS);
    for (int rank = 0; rank < team->size; rank++) {
        await(&seats[rank].stage, number * STAGES + HAS_READ_POSTS, wait);
        is_agreed = is_agreed && atomic_load(&seats[rank].unable) != number;
    }
    *status = (workers >> team->rank & 1) != 0 ? do_work(team, is_agreed, wait) : SMIPC_OK;
    for (int rank = 0; rank < team->size && is_agreed; rank++) {
        if ((workers >> rank & 1) != 0) {
            await(&seats[rank].done, number, wait);
            if (*status == SMIPC_OK && atomic_load(&seats[rank].failed) == number) {
                *status = SMIPC_PEER_FAILED;
            }
        }
    }
    smipc_lock();
    smipc_counters.direct_collectives += is_agreed ? 1 : 0;
    smipc_unlock();
    return is_agreed;
}
