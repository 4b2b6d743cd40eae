/* How the ranks of a direct collective agree.
 *
 * Collectives are numbered, and a rank's flags say how far it has got with which. A rank that is
 * already past the current one must have skipped it, since nobody leaves a direct collective before
 * all have read the arguments. For the same reason `unable` and `done` are still there to be read.
 */
#include "config.h"

#include "coll/direct.h"

#include "coll/work.h"
#include "device/bind.h"
#include "device/export.h"
#include "device/owner.h"
#include "shm/segment.h"

enum {
    PUBLISHED,
    HAS_READ_ARGS,
    DECLINED,
    STAGES
};

typedef struct flags {
    _Alignas(SMIPC_CACHE_LINE) _Atomic uint64_t stage; /* number * STAGES + stage */
    _Atomic uint64_t unable; /* these three: the last collective of which that was true */
    _Atomic uint64_t failed;
    _Atomic uint64_t done;
    uint64_t args; /* the segment offset of its smipc_rank_args_t */
} flags_t;

typedef struct control {
    _Atomic int users;
    flags_t ranks[];
} control_t;

struct smipc_team {
    control_t *control;
    flags_t *flags;
    uint64_t number;
    int rank;
    int size;
    smipc_chunk_t *args;     /* these two from the first device buffer on */
    smipc_team_work_t *work; /* too large for a thread's stack */
};

static smipc_map_t own_controls; /* chunks by offset */

bool smipc_direct_is_possible(smipc_comm_t *comm)
{
    bool is_possible = comm->size > 1 && comm->size <= SMIPC_TEAM_LIMIT && SMIPC_HAVE_CUDA &&
                       (smipc_settings.lanes & SMIPC_ALLOW_IPC) != 0;

    for (int rank = 0; rank < comm->size && is_possible; rank++) {
        is_possible = smipc_peer_is_intra_node(smipc_comm_peer(comm, rank));
    }
    return is_possible;
}

static void put_chunk(void *chunk)
{
    smipc_pool_put(chunk);
}

/* A slow rank may read a control block after its creator has freed the communicator. */
static void reap_controls(void)
{
    size_t cursor = 0;

    for (const smipc_chunk_t *chunk; (chunk = smipc_map_next(&own_controls, &cursor)) != NULL;) {
        if (atomic_load(&((control_t *)smipc_segment_at(chunk->address))->users) == 0) {
            put_chunk(smipc_map_take(&own_controls, chunk->address));
        }
    }
}

uint64_t smipc_direct_create_control(const smipc_comm_t *comm)
{
    static size_t reap_at;
    const size_t size = sizeof(control_t) + (size_t)comm->size * sizeof(flags_t);

    if (kh_size(&own_controls) >= reap_at) {
        reap_controls();
        reap_at = 2 * (size_t)kh_size(&own_controls) + 16;
    }

    smipc_chunk_t *chunk = smipc_segment_get_chunk(size);
    const uint64_t offset = chunk->address;
    control_t *control = memset(smipc_segment_at(offset), 0, size);

    atomic_store(&control->users, comm->size);
    *smipc_map_insert(&own_controls, offset) = chunk;
    return offset;
}

smipc_team_t *smipc_direct_join(const smipc_comm_t *comm, int rank, uint64_t control)
{
    smipc_team_t *team = smipc_allocate(sizeof(*team));

    *team = (smipc_team_t){.control = smipc_segment_at(control), .rank = rank, .size = comm->size};
    team->flags = &team->control->ranks[rank];
    return team;
}

void smipc_direct_leave(smipc_team_t *team)
{
    if (smipc_segment.header != NULL) {
        SMIPC_ASSERT(atomic_load(&team->control->users) > 0);
        atomic_fetch_sub(&team->control->users, 1);
        smipc_pool_put(team->args);
    }
    free(team->work);
    free(team);
}

void smipc_direct_stop(void)
{
    smipc_map_clear(&own_controls, put_chunk);
}

static void reach(smipc_team_t *team, unsigned stage)
{
    SMIPC_ASSERT(atomic_load(&team->flags->stage) < team->number * STAGES + stage);
    atomic_store_explicit(&team->flags->stage, team->number * STAGES + stage, memory_order_release);
}

void smipc_direct_decline(smipc_team_t *team)
{
    team->number++;
    reach(team, DECLINED);
}

static uint64_t await(const _Atomic uint64_t *word, uint64_t least, smipc_wait_fn_t wait)
{
    uint64_t value = 0;

    while ((value = atomic_load_explicit(word, memory_order_acquire)) < least) {
        wait();
    }
    return value;
}

/* Declining a collective tells the others that this rank has got to it, which is all that a barrier
 * needs. The loads overlap, so the ranks' cache lines come in together. */
void smipc_direct_barrier(smipc_team_t *team, smipc_wait_fn_t wait)
{
    const flags_t *ranks = team->control->ranks;

    smipc_direct_decline(team);
    for (int rank = 0; rank < team->size; rank++) {
        __builtin_prefetch(&ranks[rank].stage);
    }
    for (int rank = 0; rank < team->size; rank++) {
        await(&ranks[rank].stage, team->number * STAGES, wait);
    }
}

/* The context of the rank's buffers. NULL unless both are exportable device memory of the same. */
static smipc_gpu_context_t *describe(smipc_collective_t *collective, smipc_rank_args_t *args)
{
    smipc_buffer_t *buffers[] = {&collective->send, &collective->receive};
    smipc_gpu_context_t *context = NULL;

    for (int side = 0; side < 2; side++) {
        smipc_buffer_t *buffer = buffers[side];

        args->length[side] = buffer->length;
        if (buffer->length == 0) {
            continue;
        }
        if (!buffer->on_device) {
            return NULL;
        }
        smipc_gpu_bind(buffer);
        if (buffer->status != SMIPC_OK || (context != NULL && context != buffer->memory.context) ||
            smipc_gpu_export(buffer, SMIPC_EVERY_LOCAL_RANK, &args->region[side]) == 0) {
            return NULL;
        }
        context = buffer->memory.context;
        args->gpu = args->region[side].gpu;
    }
    return context;
}

static bool publish_args(smipc_team_t *team, smipc_collective_t *collective)
{
    const size_t exchanges_size = (size_t)team->size * sizeof(smipc_exchange_t);

    const uint64_t now = smipc_gpu_enter();

    if (team->args == NULL) {
        team->args = smipc_segment_get_chunk(sizeof(smipc_rank_args_t) + exchanges_size);
        team->flags->args = team->args->address;
        team->work = smipc_allocate(sizeof(*team->work));
    }

    smipc_rank_args_t *args = smipc_segment_at(team->args->address);
    smipc_team_work_t *work = team->work;

    work->collective = collective;
    work->rank = team->rank;
    work->size = team->size;
    work->context = describe(collective, args);
    args->local_rank = smipc_segment.self;
    args->owned_at =
        work->context != NULL && smipc_gpu_is_owned_by(work->context, args->gpu, args->local_rank)
            ? now
            : 0;
    args->result_position = collective->result_position;
    if (!collective->is_reduction) {
        memcpy(args->with, collective->with, exchanges_size);
    }
    smipc_gpu_leave();
    return work->context != NULL;
}

/* A bit for each rank that works: of those on a GPU the last to own it, or else the lowest. */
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
            const smipc_rank_args_t *args = work->args[rank];

            if (args->gpu == work->args[first]->gpu) {
                served |= (uint64_t)1 << rank;
                worker = args->owned_at > work->args[worker]->owned_at ? rank : worker;
            }
        }
        workers |= (uint64_t)1 << worker;
    }
    return workers;
}

static uint64_t read_args(smipc_team_t *team)
{
    smipc_team_work_t *work = team->work;

    for (int rank = 0; rank < team->size; rank++) {
        work->args[rank] = smipc_segment_at(team->control->ranks[rank].args);
    }

    const uint64_t workers = choose_workers(work);

    if ((workers >> team->rank & 1) != 0) {
        work->shares = __builtin_popcountll(workers);
        work->share = __builtin_popcountll(workers & (((uint64_t)1 << team->rank) - 1));
        if (!smipc_team_work_prepare(work)) {
            atomic_store(&team->flags->unable, team->number);
        }
    }
    smipc_gpu_leave();
    return workers;
}

static smipc_status_t do_work(smipc_team_t *team, bool is_agreed)
{
    smipc_team_work_t *work = team->work;

    if (is_agreed) {
        smipc_team_work_do(work);
    }
    smipc_team_work_clean_up(work);
    if (work->status != SMIPC_OK) {
        atomic_store(&team->flags->failed, team->number);
    }
    atomic_store_explicit(&team->flags->done, team->number, memory_order_release);
    return work->status;
}

bool smipc_direct_run(smipc_team_t *team, smipc_collective_t *collective, smipc_wait_fn_t wait,
                      smipc_status_t *status)
{
    const flags_t *ranks = team->control->ranks;
    const uint64_t number = ++team->number;
    bool is_agreed = publish_args(team, collective);

    reach(team, is_agreed ? PUBLISHED : DECLINED);
    for (int rank = 0; rank < team->size && is_agreed; rank++) {
        is_agreed = await(&ranks[rank].stage, number * STAGES, wait) < number * STAGES + DECLINED;
    }
    if (!is_agreed) {
        return false;
    }

    team->work->wait = wait;

    const uint64_t workers = read_args(team);

    reach(team, HAS_READ_ARGS);
    for (int rank = 0; rank < team->size; rank++) {
        await(&ranks[rank].stage, number * STAGES + HAS_READ_ARGS, wait);
        is_agreed = is_agreed && atomic_load(&ranks[rank].unable) != number;
    }
    *status = (workers >> team->rank & 1) != 0 ? do_work(team, is_agreed) : SMIPC_OK;
    for (int rank = 0; rank < team->size && is_agreed; rank++) {
        if ((workers >> rank & 1) != 0) {
            await(&ranks[rank].done, number, wait);
            if (*status == SMIPC_OK && atomic_load(&ranks[rank].failed) == number) {
                *status = SMIPC_PEER_FAILED;
            }
        }
    }
    smipc_counters.direct_collectives += is_agreed ? 1 : 0;
    return is_agreed;
}
