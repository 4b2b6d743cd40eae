/* The copies of a pass. The block that arrives first leads, and deals large ones out in tiles. It
 * waits only for blocks that have claimed a tile, so it does not matter how many find room. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_COPY_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_COPY_CUH

#include "gpu/cuda/kernels/copy_shape.cuh"
#include "stream/kernels/exchange_steps.cuh"

enum : uint64_t {
    NO_TILE = UINT64_MAX,
    BOARD_IS_CLOSED = (uint64_t)1 << 63, /* in `offered` */
    PIECE_MAX = 1 << 30                  /* the copy functions count in 32 bits */
};

static __device__ __noinline__ void copy_runs(const smipc_view_t &view, uint64_t position,
                                              uint64_t flat, uint32_t length, bool packs,
                                              crew threads)
{
    const uint32_t span = sizeof(word16);

    for (uint32_t mine = threads.index * span; mine < length; mine += threads.size * span) {
        const uint32_t stop = (uint32_t)least(length, mine + span);

        for (uint32_t at = mine; at < stop;) {
            uint64_t run = stop - at;
            const uint64_t address = locate(view, position + at, run);

            copy_run(packs ? flat + at : address, packs ? address : flat + at, run);
            at += (uint32_t)run;
        }
    }
}

/* False unless the piece is adjacent bytes, or starts a row of one stride of 4-byte words. */
static __device__ bool find_rows(const smipc_view_t &view, uint64_t position, uint64_t others,
                                 smipc_rows_t &rows)
{
    const smipc_level_t level = view.shape.level[0];

    position += view.position;
    if (!smipc_shape_is_rows(&view.shape)) {
        return false;
    }
    if (view.shape.levels == 0) {
        rows = {view.origin + position, 0, 0};
        return true;
    }

    const uint64_t row = position != 0 ? position / level.unit : 0;

    rows = {view.origin + row * (uint64_t)level.stride, (uint32_t)level.unit,
            (uint32_t)level.stride};
    return row * level.unit == position &&
           (rows.address | rows.unit | rows.stride | others) % sizeof(uint32_t) == 0;
}

static __device__ void copy_piece(const smipc_view_t &view, const smipc_action_t &action,
                                  uint64_t start, uint32_t length, crew threads)
{
    const smipc_rows_t flat = {action.flat + start, 0, 0};
    smipc_rows_t rows;

    if (find_rows(view, action.position + start, flat.address | length, rows)) {
        copy_rows({length, action.packs ? rows : flat, action.packs ? flat : rows}, threads);
    } else {
        copy_runs(view, action.position + start, flat.address, length, action.packs, threads);
    }
}

/* Small copies share the warps, since one after another would each wait for its loads. */
static __device__ void copy_alone(const exchange &work, uint32_t count, uint64_t longest)
{
    const uint32_t warps = blockDim.x / WARP_THREADS;
    uint32_t size = blockDim.x;

    if (warps > 1 && longest <= SMIPC_EXCHANGE_TILE) {
        size = (count < warps ? warps / count : 1) * WARP_THREADS;
    }

    const uint32_t crews = blockDim.x / size;

    for (uint32_t i = threadIdx.x / size; threadIdx.x < crews * size && i < count; i += crews) {
        const smipc_action_t &action = work.action[i];

        for (uint64_t start = 0; start < action.length; start += PIECE_MAX) {
            copy_piece(work.step[action.step].view, action, start,
                       (uint32_t)least(action.length - start, PIECE_MAX),
                       {size, threadIdx.x % size});
        }
    }
}

static __device__ __forceinline__ uint64_t board_of(const smipc_exchange_head_t &head)
{
    return FIELD(head.table, smipc_step_table_t, board);
}

static __device__ __forceinline__ uint64_t count_up(uint64_t address)
{
    return atomicAdd(smipc_global<unsigned long long>(address), 1ULL);
}

/* A block's claim, in shared memory. It may be for a tile of a later pass. */
struct claim {
    uint64_t tile;
    uint64_t offered;
};

static __device__ __noinline__ void copy_claimed(uint64_t address, uint64_t tile)
{
    const smipc_step_table_t &table = *smipc_global<smipc_step_table_t>(address);
    const smipc_board_t &board = table.board;
    uint64_t index = 0;

    while (index + 1 < board.action_count && board.action[index + 1].first_tile <= tile) {
        index++;
    }

    const smipc_action_t action = board.action[index];
    const uint64_t start = (tile - action.first_tile) * board.tile_size;

    copy_piece(table.step[action.step].view, action, start,
               (uint32_t)least(action.length - start, board.tile_size), {blockDim.x, threadIdx.x});
}

/* Copies tiles until the block's claim is for one that is not on offer. */
static __device__ void copy_offered(const smipc_exchange_head_t &head, claim &own)
{
    const uint64_t board = board_of(head);

    for (;;) {
        if (threadIdx.x == 0) {
            own.tile =
                own.tile != NO_TILE ? own.tile : count_up(FIELD(board, smipc_board_t, claimed));
            own.offered = smipc_poll(FIELD(board, smipc_board_t, offered));
        }
        __syncthreads();
        if (own.tile >= (own.offered & ~BOARD_IS_CLOSED)) {
            return;
        }
        copy_claimed(head.table, own.tile);
        __syncthreads();
        if (threadIdx.x == 0) {
            smipc_full_fence(SMIPC_SCOPE_GPU);
            count_up(FIELD(board, smipc_board_t, copied));
            own.tile = NO_TILE;
        }
    }
}

static __device__ void offer(exchange &work, uint32_t count, uint64_t total)
{
    smipc_board_t &board = *smipc_global<smipc_board_t>(board_of(work.head));
    const uint64_t size =
        least((total / gridDim.x / SMIPC_EXCHANGE_TILE / 2 + 1) * SMIPC_EXCHANGE_TILE, PIECE_MAX);
    uint64_t tiles = board.offered;

    for (uint32_t i = 0; i < count; i++) {
        work.action[i].first_tile = (uint32_t)tiles;
        board.action[i] = work.action[i];
        tiles += (work.action[i].length + size - 1) / size;
    }
    board.action_count = count;
    board.tile_size = size;
    smipc_publish(FIELD(board_of(work.head), smipc_board_t, offered), tiles, SMIPC_SCOPE_GPU);
}

static __device__ __noinline__ void copy_together(exchange &work, uint32_t count, uint64_t total,
                                                  claim &own)
{
    if (threadIdx.x == 0) {
        offer(work, count, total);
    }
    copy_offered(work.head, own);
    while (threadIdx.x == 0 &&
           smipc_poll(FIELD(board_of(work.head), smipc_board_t, copied)) != own.offered) {
        smipc_pause();
    }
}

static __device__ void copy_actions(exchange &work, uint32_t count, claim &own)
{
    uint64_t total = 0;
    uint64_t longest = 0;

    for (uint32_t i = 0; i < count; i++) {
        total += work.action[i].length;
        longest = work.action[i].length > longest ? work.action[i].length : longest;
    }
    if (work.blocks > 1 && total > 2 * SMIPC_EXCHANGE_TILE) {
        copy_together(work, count, total, own);
    } else {
        copy_alone(work, count, longest);
    }
}

/* Ends when the leader does. */
static __device__ __noinline__ void help(const smipc_exchange_head_t &head, claim &own)
{
    for (;;) {
        copy_offered(head, own);
        if ((own.offered & BOARD_IS_CLOSED) != 0) {
            return;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            smipc_pause();
        }
    }
}

/* For one thread of each block. True for the last, which leaves the board as the next launch
 * expects it. */
static __device__ bool leave_board(const smipc_exchange_head_t &head, bool is_leader)
{
    smipc_board_t &board = *smipc_global<smipc_board_t>(board_of(head));

    if (is_leader) {
        smipc_store(FIELD(board_of(head), smipc_board_t, offered), board.offered | BOARD_IS_CLOSED);
    }
    smipc_full_fence(SMIPC_SCOPE_GPU);
    if (count_up(FIELD(board_of(head), smipc_board_t, left)) != gridDim.x - 1) {
        return false;
    }
    board.arrived = board.left = board.offered = board.claimed = board.copied = 0;
    return true;
}

#endif
