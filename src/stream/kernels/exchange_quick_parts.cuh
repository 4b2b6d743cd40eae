/* What the blocks of a quick way share: their parts of a step, and the tallies by which the last
 * one knows that it is. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_PARTS_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_PARTS_CUH

#include "stream/kernels/exchange_passes.cuh"

enum : uint64_t {
    /* A tally counts all, below those that have left something, below those of them that need the
     * passes. That of a send's parts has at the top those that have reached the receiver. */
    LEFT_SHIFT = 16,
    UNUSUAL_SHIFT = 32,
    DELIVERED_SHIFT = 48,
    STILL_MISSING = 1, /* no envelope is so small */
    PART_ALIGNMENT = 512,
    FETCH = UINT64_MAX
};

/* A block's shared memory. */
struct quick_state {
    uint64_t word[SMIPC_QUICK_STEPS]; /* the port's slots, or its next envelopes */
    uint64_t number;                  /* of an envelope */
    uint64_t lent;
    uint64_t wish; /* its address, or 0 */
    uint64_t parts;
    uint64_t tally; /* with this block's step in it; 0 if another block counts that in */
    bool is_stuck;
    bool gives_up;
};

static __device__ __forceinline__ uint64_t tally_of(const smipc_exchange_head_t &head)
{
    return FIELD(head.table, smipc_step_table_t, tally);
}

static __device__ __forceinline__ bool is_last_thread()
{
    return threadIdx.x == blockDim.x - 1;
}

static __device__ __forceinline__ bool is_stuck(const smipc_exchange_head_t &head)
{
    const smipc_step_table_t &table = *smipc_global<const smipc_step_table_t>(head.table);

    return (table.count | (table.has_failed ? 1U : 0U)) != 0;
}

/* For one thread. */
static __device__ __forceinline__ void count_staged(const smipc_exchange_head_t &head)
{
    smipc_store(WATCH(head, staged),
                smipc_add(FIELD(head.table, smipc_step_table_t, staged), 1) + 1);
}

/* Where ranks take turns, only the passes do, and only as a last resort. */
static __device__ __forceinline__ bool never_polls(const smipc_exchange_head_t &head)
{
    return head.mode == SMIPC_EXCHANGE_SLEEP || head.is_resumed;
}

/* A block gives up as soon as another has: what it waits for may depend on that step. */
static __device__ __forceinline__ bool gives_up(const smipc_exchange_head_t &head,
                                                uint64_t deadline)
{
    return never_polls(head) ||
           (head.count != 1 && smipc_peek(tally_of(head)) >> LEFT_SHIFT != 0) ||
           smipc_nanoseconds() > deadline;
}

static __device__ __forceinline__ uint64_t tally_for(uint8_t progress)
{
    return 1 + (progress != IS_DONE ? (uint64_t)1 << LEFT_SHIFT : 0) +
           (progress == IS_UNTOUCHED ? (uint64_t)1 << UNUSUAL_SHIFT : 0);
}

/* For one thread. A block that leaves something stays as a helper, so it must know the launch
 * before any other can become the leader. */
static __device__ __forceinline__ uint64_t count_in(const smipc_exchange_head_t &head,
                                                    uint64_t counter, bool is_alone,
                                                    uint64_t amount, helper &own)
{
    if ((uint16_t)(amount >> LEFT_SHIFT) != 0 || head.is_resumed) {
        own.launch = (uint32_t)(smipc_peek(BOARD(head, arrived)) >> LAUNCH_SHIFT);
        smipc_fence(SMIPC_SCOPE_GPU);
    }
    return is_alone ? amount : smipc_add(counter, amount) + amount;
}

static __device__ __forceinline__ uint64_t count_step(const smipc_exchange_head_t &head,
                                                      const smipc_step_t &step, uint8_t progress,
                                                      helper &own)
{
    if (progress != IS_DONE || head.is_resumed) {
        table_of(head).progress[step.index] = progress;
    }
    return count_in(head, tally_of(head), head.count == 1, tally_for(progress), own);
}

/* It has a barrier. Returns the tally of the step's parts if this is the last, and else 0. */
static __device__ __forceinline__ uint64_t count_part(const smipc_exchange_head_t &head,
                                                      const smipc_step_t &step, uint64_t amount,
                                                      bool has_copied, quick_state &state,
                                                      helper &own)
{
    const uint64_t counter = ITEM(head.table, smipc_step_table_t, parts, step.index);

    __syncthreads();
    if (step.parts == 1) {
        return amount;
    }
    if (threadIdx.x == 0) {
        smipc_fence(has_copied ? SMIPC_SCOPE_GPU : SMIPC_SCOPE_NONE);
        state.parts = count_in(head, counter, false, amount, own);
        if ((uint16_t)state.parts == step.parts) {
            smipc_store(counter, 0);
        }
    }
    __syncthreads();
    return (uint16_t)state.parts == step.parts ? state.parts : 0;
}

/* Notes what a step waits for, in case the launch is to sleep: the envelope of a number, or with
 * FETCH any change of a word. */
static __device__ __forceinline__ void note_wait(const smipc_exchange_head_t &head,
                                                 const smipc_step_t &step, uint64_t address,
                                                 uint64_t number)
{
    table_of(head).seen[step.index] = address;
    table_of(head).key[step.index] = number;
}

/* This block's part of a copy of `length` bytes. */
static __device__ __forceinline__ void copy_part(const smipc_step_t &step, side from, side to,
                                                 uint64_t length)
{
    const uint64_t size = step.parts == 1 ? length
                                          : ((uint32_t)(length / PART_ALIGNMENT) / step.parts + 1) *
                                                (uint64_t)PART_ALIGNMENT;
    const uint64_t start = least((blockIdx.x - step.first_block) * size, length);
    const uint32_t share = (uint32_t)least(size, length - start);
    const crew threads = {blockDim.x, threadIdx.x};

    from.at += start;
    to.at += start;
    if (from.view == nullptr && to.view == nullptr && (from.at | to.at) % sizeof(word16) == 0) {
        copy_words<word16>(to.at, from.at, share, threads);
    } else {
        copy_between(from, to, share, threads);
    }
}

#endif
