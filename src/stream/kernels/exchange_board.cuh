/* The actions of a pass. The leader's warps do the small ones, and it deals the others out in
 * tiles. It waits only for blocks that have claimed a tile, so it does not matter how many find
 * room, and a helper may leave whenever it holds none. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_BOARD_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_BOARD_CUH

#include "stream/kernels/exchange_copy.cuh"

enum : uint64_t {
    LAUNCH_SHIFT = 32, /* in the board's `arrived` */
    TILE_SHIFT = 16,   /* in the findings' `jobs` */
    TILE_MAX = 512 << 10,
    PIECE_MAX = (uint64_t)SMIPC_REDUCE_GRAIN << 20 /* the copy functions count in 32 bits */
};

#define BOARD(head, name) FIELD(FIELD((head).table, smipc_step_table_t, board), smipc_board_t, name)

/* A block's shared memory. */
struct helper {
    workbench bench;
    smipc_tile_range_t tiles; /* of the job on the bench */
    uint32_t job;
    int64_t tile; /* below 0 for none */
    uint32_t launch;
    uint32_t ticket; /* 0 for the leader */
    bool is_over;
};

/* For one thread. The last block to come leaves the count as the next launch expects it. */
static __device__ __forceinline__ void take_ticket(const smipc_exchange_head_t &head,
                                                   uint32_t blocks, helper &own)
{
    const uint64_t arrived = blocks != 1 ? smipc_add(BOARD(head, arrived), 1) : 0;

    own.launch = (uint32_t)(arrived >> LAUNCH_SHIFT);
    own.ticket = (uint32_t)arrived;
    if (blocks != 1 && own.ticket == blocks - 1) {
        smipc_add(BOARD(head, arrived), ((uint64_t)1 << LAUNCH_SHIFT) - blocks);
    }
}

/* For one thread. */
static __device__ __forceinline__ void claim(const smipc_exchange_head_t &head, helper &own)
{
    own.tile = (int64_t)smipc_add(BOARD(head, unclaimed), UINT64_MAX) - 1;
}

static __device__ void find_job(const smipc_exchange_head_t &head, helper &own)
{
    const smipc_step_table_t &table = *smipc_global<const smipc_step_table_t>(head.table);
    const uint32_t count = (uint32_t)table.board.job_count;

    /* The first job is fetched on the chance that it is the only one. */
    const auto fetch = [&](uint32_t job) {
        FOR_OWN_PLACES(at, sizeof(smipc_job_t) / sizeof(uint64_t))
        {
            reinterpret_cast<uint64_t *>(&own.bench.job)[at] =
                reinterpret_cast<const uint64_t *>(&table.job[job])[at];
        }
    };

    for (uint32_t at = threadIdx.x; at == threadIdx.x || at < count; at += blockDim.x) {
        const smipc_tile_range_t tiles = table.tiles[at];

        if (at == threadIdx.x) {
            fetch(0);
        }
        if (at < count && tiles.first <= own.tile && own.tile < tiles.end) {
            own.job = at;
            own.tiles = tiles;
        }
    }
    __syncthreads();
    if (own.job != 0) {
        fetch(own.job);
        __syncthreads();
    }
    prepare(own.bench);
}

/* For the whole block, whose first thread has claimed a tile. Goes on until none is left. The board
 * stays as it is until the block has reported its tiles. */
template <bool reduces>
static __device__ __noinline__ void do_tiles(const smipc_exchange_head_t &head, helper &own)
{
    uint64_t count = 0;

    if (threadIdx.x == 0) {
        smipc_acquire();
    }
    __syncthreads();
    for (; own.tile >= 0; count++) {
        const uint64_t tile = (uint64_t)own.tile;
        const bool has_job = count != 0 && own.tiles.first <= tile && tile < own.tiles.end;

        __syncthreads();
        if (!has_job) {
            find_job(head, own);
        }

        const uint64_t size = own.bench.job.tile_size;
        const uint64_t start = (tile - own.tiles.first) * size;

        do_piece<reduces>(own.bench, start, least(own.bench.job.length - start, size));
        if (threadIdx.x == 0) {
            claim(head, own);
        }
        __syncthreads();
    }
    if (threadIdx.x == 0 && count != 0) {
        smipc_fence(SMIPC_SCOPE_GPU);
        smipc_add(BOARD(head, copied), count);
    }
}

/* For one thread. Returns with a claim, which may be void; or else false. */
static __device__ bool await_tiles(const smipc_exchange_head_t &head, helper &own, bool is_resident)
{
    const uint64_t deadline =
        smipc_nanoseconds() + (is_resident ? head.resident_patience : head.helper_patience);

    for (;;) {
        const int64_t unclaimed = (int64_t)smipc_peek(BOARD(head, unclaimed));
        const uint64_t closed = smipc_peek(BOARD(head, closed));

        if (unclaimed > 0) {
            claim(head, own);
            return true;
        }
        if (closed == (uint64_t)own.launch + 1 || smipc_nanoseconds() > deadline) {
            return false;
        }
        smipc_nap();
    }
}

template <bool reduces> static __device__ void help(const smipc_exchange_head_t &head, helper &own)
{
    const bool is_resident =
        threadIdx.x == 0 && smipc_add(BOARD(head, present), 1) < head.residents;

    for (;;) {
        if (threadIdx.x == 0) {
            own.is_over = !await_tiles(head, own, is_resident);
        }
        __syncthreads();
        if (own.is_over) {
            break;
        }
        do_tiles<reduces>(head, own);
        __syncthreads();
    }
    if (threadIdx.x == 0) {
        smipc_add(BOARD(head, present), UINT64_MAX);
    }
}

/* The rest is the leader's. */

/* For one thread. */
static __device__ __forceinline__ void dismiss_helpers(exchange &work, const helper &own)
{
    if (work.has_helpers) {
        smipc_store(BOARD(work.head, closed), (uint64_t)own.launch + 1);
    }
    work.has_helpers = false;
}

/* The small actions are listed from the start of `seen`, and the large ones from its end. */
static __device__ __forceinline__ void list_action(exchange &work, const smipc_task_t &task)
{
    const smipc_action_t &action = task.action;

    if (action.work == UNPACKS_LINES ||
        (action.length <= SMIPC_WARP_COPY && action.work != REDUCES)) {
        work.seen[atomicAdd(&work.pass.small_count, 1U)] = task.step.index;
    } else {
        work.seen[work.count - 1 - atomicAdd(&work.pass.large_count, 1U)] = task.step.index;
        atomicAdd(&work.pass.large_bytes,
                  (unsigned long long)action.length * (action.work == REDUCES ? 4 : 1));
    }
}

static __device__ __forceinline__ const smipc_task_t &large_task(const exchange &work, uint32_t at)
{
    return work.task[work.seen[work.count - 1 - at]];
}

/* Several at once, since one after another would each wait for its loads. */
static __device__ void copy_in_crews(const exchange &work, uint32_t count, bool are_large)
{
    const uint32_t warps = blockDim.x / WARP_THREADS;
    const uint32_t size =
        warps > 1 ? (count < warps ? warps / count : 1) * WARP_THREADS : blockDim.x;
    const uint32_t crews = blockDim.x / size;

    for (uint32_t i = threadIdx.x / size; threadIdx.x < crews * size && i < count; i += crews) {
        const smipc_action_t &action =
            (are_large ? large_task(work, i) : work.task[work.seen[i]]).action;
        side from = {};
        side to = {};

        if (action.work == UNPACKS_LINES) {
            unpack_lines(action.flat, action.position,
                         side_of(work.task[action.viewer].step.view, 0), (uint32_t)action.length,
                         {size, threadIdx.x % size});
        } else if (action.work != REDUCES) {
            sides_of(work, action, from, to);
            copy_between(from, to, (uint32_t)action.length, {size, threadIdx.x % size});
        }
    }
}

template <bool reduces>
static __device__ __noinline__ void work_alone(const exchange &work, workbench &bench)
{
    const bool is_little = work.pass.large_bytes <= SMIPC_LEADER_COPY;

    if (is_little) {
        copy_in_crews(work, work.pass.large_count, true);
    }
    for (uint32_t at = 0; at < work.pass.large_count; at++) {
        if (is_little && large_task(work, at).action.work != REDUCES) {
            continue;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            describe(work, large_task(work, at), bench.job);
        }
        __syncthreads();
        prepare(bench);
        for (uint64_t start = 0; start < bench.job.length; start += PIECE_MAX) {
            do_piece<reduces>(bench, start, least(bench.job.length - start, PIECE_MAX));
        }
    }
}

static __device__ __noinline__ void post_jobs(exchange &work)
{
    smipc_step_table_t &table = table_of(work.head);

    FOR_OWN_PLACES(at, work.pass.large_count)
    {
        const smipc_task_t &task = large_task(work, at);
        const bool is_reduction = task.action.work == REDUCES;
        const uint64_t unit = is_reduction ? SMIPC_REDUCTION_TILE : SMIPC_EXCHANGE_TILE;
        const uint64_t share =
            least(work.pass.large_bytes / gridDim.x, TILE_MAX) / (is_reduction ? 4 : 1);
        const uint64_t size = (share / unit + 1) * unit;
        const uint64_t tiles = (task.action.length + size - 1) / size;
        const uint64_t before = atomicAdd(&work.pass.jobs, tiles << TILE_SHIFT | 1);
        const uint32_t first = (uint32_t)(before >> TILE_SHIFT);

        table.tiles[(uint16_t)before] = {first, first + (uint32_t)tiles};
        table.job[(uint16_t)before].tile_size = (uint32_t)size;
        describe(work, task, table.job[(uint16_t)before]);
    }
    if (threadIdx.x == 0) {
        table.board.job_count = work.pass.large_count;
        table.board.copied = 0;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        smipc_publish(BOARD(work.head, unclaimed), work.pass.jobs >> TILE_SHIFT, SMIPC_SCOPE_GPU);
    }
    __syncthreads();
}

/* It ends with a barrier. */
template <bool reduces> static __device__ void do_actions(exchange &work, helper &own)
{
    const bool shares = work.has_helpers && work.pass.large_bytes > SMIPC_LEADER_COPY;

    if (shares) {
        post_jobs(work);
    }
    if (work.pass.small_count != 0) {
        copy_in_crews(work, work.pass.small_count, false);
    }
    if (shares) {
        if (threadIdx.x == 0) {
            claim(work.head, own);
        }
        do_tiles<reduces>(work.head, own);
        while (threadIdx.x == 0 &&
               smipc_poll(BOARD(work.head, copied)) != work.pass.jobs >> TILE_SHIFT) {
            smipc_nap();
        }
    } else if (work.pass.large_count != 0) {
        work_alone<reduces>(work, own.bench);
    }
    __syncthreads();
}

#endif
