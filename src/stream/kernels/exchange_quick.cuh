/* A wait for a few small messages, such as a halo. One thread takes several microseconds to decide
 * on them in turn, so here each has a block, which tries the usual case: a free eager slot, or its
 * envelope among the next few. The blocks only read the ports' counts. The last to make up its mind
 * moves those on, and does in passes whatever is left. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_CUH

#include "stream/kernels/exchange_passes.cuh"

enum : uint64_t {
    LEFT_SHIFT = 8,   /* the tally counts blocks, below a bit for each step that is left */
    STILL_MISSING = 1 /* no envelope is so small */
};

/* A block's shared memory. */
struct quick_state {
    uint64_t word[SMIPC_EAGER_SLOTS]; /* the port's is_busy, or its next envelopes */
    uint64_t tally;
    uint32_t number; /* of the first envelope */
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

/* Returns the tally with this block in it. */
static __device__ __forceinline__ uint64_t count_in(const smipc_exchange_head_t &head, bool is_done)
{
    const uint64_t own = is_done ? 1 : 1 + ((uint64_t)1 << (LEFT_SHIFT + blockIdx.x));

    return is_last_thread() ? atomicAdd(smipc_global<unsigned long long>(tally_of(head)), own) + own
                            : 0;
}

static __device__ __forceinline__ bool is_stuck(const smipc_exchange_head_t &head)
{
    const smipc_step_table_t &table = table_of(head);

    return (table.count | (table.has_failed ? 1U : 0U)) != 0;
}

/* The first words are on their way while the slot is looked at. */
template <typename Word>
static __device__ __forceinline__ void
send_quickly(const smipc_exchange_head_t &head, const smipc_quick_step_t &step, quick_state &state)
{
    const uint32_t stride = blockDim.x * sizeof(Word);
    const uint32_t first = threadIdx.x * sizeof(Word);
    Word held[2] = {};

    for (uint32_t i = 0; i < 2 && first + i * stride < step.length; i++) {
        held[i] = *smipc_global<const Word>(locate(step.rows, first + i * stride));
    }
    for (uint32_t slot = threadIdx.x; slot < SMIPC_EAGER_SLOTS; slot += blockDim.x) {
        state.word[slot] =
            *smipc_global<const volatile uint64_t>(ITEM(step.port, smipc_port_t, is_busy, slot));
    }
    if (is_last_thread()) {
        state.number = smipc_global<smipc_port_t>(step.port)->sent + step.ordinal;
        state.is_stuck = is_stuck(head);
    }
    __syncthreads();

    const uint32_t number = state.number;
    const uint32_t slot = number % SMIPC_EAGER_SLOTS;
    const uint64_t flat = eager_slot(step.peer, slot);
    const bool is_eager = !state.is_stuck && state.word[slot] == 0;
    const uint64_t tally = count_in(head, is_eager);

    if (is_eager) {
        for (uint32_t i = 0; i < 2 && first + i * stride < step.length; i++) {
            *smipc_global<Word>(flat + first + i * stride) = held[i];
        }
#pragma unroll 2
        for (uint32_t at = first + 2 * stride; at < step.length; at += stride) {
            move<Word>(flat + at, locate(step.rows, at));
        }
        if (threadIdx.x == 0) {
            smipc_global<smipc_port_t>(step.port)->is_busy[slot] = 1;
        }
    }
    __syncthreads();
    if (threadIdx.x == 0 && !state.is_stuck) {
        smipc_publish(ITEM(step.peer, smipc_port_t, envelope, number % SMIPC_ENVELOPES),
                      is_eager ? eager_envelope(number, step.tag, step.length)
                               : bare_envelope(number, step.tag, blockIdx.x, IN_FRAGMENTS),
                      scope_for(step.is_near));
        if (step.wakes) {
            wake_peer(step.port, true, step.tag);
        }
    }
    if (is_last_thread()) {
        state.tally = tally;
    }
}

/* The step's own, STILL_MISSING, or 0 if it takes more than this kernel does. */
static __device__ __forceinline__ uint64_t pick_envelope(const smipc_quick_step_t &step,
                                                         const quick_state &state)
{
    uint32_t ahead = step.ordinal;

#pragma unroll 1
    for (uint32_t i = 0; i < step.fellows; i++) {
        const uint64_t envelope = state.word[i];

        if (envelope == STILL_MISSING) {
            return STILL_MISSING;
        }
        if ((int32_t)envelope == step.tag && ahead-- == 0) {
            const uint32_t length = (uint16_t)(envelope >> LENGTH_SHIFT);

            return (envelope & EAGER) != 0 && length <= step.length &&
                           (length & (step.word - 1)) == 0
                       ? envelope
                       : 0;
        }
    }
    return 0;
}

/* Gives up as soon as another block has: what this one waits for may depend on that step. */
static __device__ __forceinline__ uint64_t await_envelope(const smipc_exchange_head_t &head,
                                                          const smipc_quick_step_t &step,
                                                          quick_state &state)
{
    const smipc_port_t &port = *smipc_global<smipc_port_t>(step.port);
    const uint32_t taken = port.taken;
    const uint64_t deadline = is_last_thread() ? smipc_nanoseconds() + SMIPC_QUICK_PATIENCE : 0;

    if (is_last_thread()) {
        state.is_stuck = is_stuck(head) || port.unexpected_count != 0;
    }
    for (;;) {
        for (uint32_t i = threadIdx.x; i < step.fellows; i += blockDim.x) {
            const uint64_t envelope =
                smipc_poll(ITEM(step.port, smipc_port_t, envelope, (taken + i) % SMIPC_ENVELOPES));

            state.word[i] = envelope >> LAP_SHIFT == lap_of(taken + i) ? envelope : STILL_MISSING;
        }
        if (is_last_thread()) {
            state.gives_up =
                head.mode == SMIPC_EXCHANGE_SLEEP ||
                *smipc_global<const volatile uint64_t>(tally_of(head)) >> LEFT_SHIFT != 0 ||
                smipc_nanoseconds() > deadline;
        }
        __syncthreads();

        const uint64_t envelope = state.is_stuck ? 0 : pick_envelope(step, state);

        if (envelope != STILL_MISSING || state.gives_up) {
            return envelope != STILL_MISSING ? envelope : 0;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            smipc_pause();
        }
    }
}

template <typename Word>
static __device__ __forceinline__ void receive_quickly(const smipc_exchange_head_t &head,
                                                       const smipc_quick_step_t &step,
                                                       quick_state &state)
{
    const uint32_t stride = blockDim.x * sizeof(Word);
    const uint32_t first = threadIdx.x * sizeof(Word);
    const uint64_t targets[2] = {locate(step.rows, first), locate(step.rows, first + stride)};
    const uint64_t envelope = await_envelope(head, step, state);
    const uint32_t length = (uint16_t)(envelope >> LENGTH_SHIFT);
    const uint64_t flat = eager_slot(step.port, place_of(envelope));
    const uint64_t tally = count_in(head, envelope != 0);
    Word held[2] = {};

    for (uint32_t i = 0; i < 2 && first + i * stride < length; i++) {
        held[i] = *smipc_global<const Word>(flat + first + i * stride);
    }
    for (uint32_t i = 0; i < 2 && first + i * stride < length; i++) {
        *smipc_global<Word>(targets[i]) = held[i];
    }
#pragma unroll 2
    for (uint32_t at = first + 2 * stride; at < length; at += stride) {
        move<Word>(locate(step.rows, at), flat + at);
    }
    if (is_last_thread()) {
        state.tally = tally;
    }
    __syncthreads();
    if (threadIdx.x == 0 && envelope != 0) {
        smipc_store(ITEM(step.peer, smipc_port_t, is_busy, place_of(envelope)), 0);
    }
}

template <typename Word>
static __device__ __forceinline__ void try_step(const smipc_exchange_head_t &head,
                                                const smipc_quick_step_t &step, quick_state &state)
{
    if (step.is_send) {
        send_quickly<Word>(head, step, state);
        __syncthreads();
    } else {
        receive_quickly<Word>(head, step, state);
    }
}

/* Every receive is matched again, to the same envelope as before. */
static __device__ __noinline__ void finish_in_passes(const smipc_quick_steps_t &list, uint64_t left)
{
    __shared__ block_state state;
    __shared__ task_room<SMIPC_QUICK_STEPS, SMIPC_QUICK_STEPS> room;

    FOR_OWN_PLACES(i, list.head.count)
    {
        const smipc_quick_step_t &quick = list.step[i];
        const bool is_left = (left >> i & 1) != 0;
        smipc_task_t &task = room.task[i];
        smipc_step_t &step = task.step;

        task = {};
        step.view.origin = quick.rows.address;
        step.view.shape.levels = quick.rows.unit != 0 ? 1 : 0;
        step.view.shape.level[0] = {quick.rows.unit, quick.rows.stride};
        step.length = quick.length;
        step.other = quick.port;
        step.tag = quick.tag;
        step.index = (uint16_t)i;
        step.after = SMIPC_NO_STEP;
        step.kind = quick.is_send ? SMIPC_STEP_SEND : SMIPC_STEP_RECEIVE;
        step.is_awaited = true;
        task.phase = quick.is_send && !is_left ? DONE : POSTED;
        task.is_delivered = !is_left;
    }
    if (threadIdx.x == 0) {
        begin(list.head, 1, state, room);
    }
    __syncthreads();
    run_wait(state, nullptr, 0);
}

static __device__ void exchange_quickly(const smipc_quick_steps_t &list)
{
    __shared__ quick_state state;
    const smipc_quick_step_t &own = list.step[blockIdx.x];

    if (own.word == sizeof(word16)) {
        try_step<word16>(list.head, own, state);
    } else if (own.word == sizeof(uint64_t)) {
        try_step<uint64_t>(list.head, own, state);
    } else {
        try_step<uint32_t>(list.head, own, state);
    }

    const uint64_t left = state.tally >> LEFT_SHIFT;

    if ((uint8_t)state.tally != gridDim.x) {
        return;
    }
    for (uint32_t i = threadIdx.x / WARP_THREADS; threadIdx.x % WARP_THREADS == 0 && i < gridDim.x;
         i += (blockDim.x + WARP_THREADS - 1) / WARP_THREADS) {
        const smipc_quick_step_t &step = list.step[i];
        smipc_port_t &port = *smipc_global<smipc_port_t>(step.port);

        if (step.is_last && (step.is_send || left == 0)) {
            atomicAdd(step.is_send ? &port.sent : &port.taken, (uint32_t)step.fellows);
        }
    }
    if (is_last_thread()) {
        smipc_store(tally_of(list.head), 0);
    }
    if (left != 0) {
        finish_in_passes(list, left);
    }
}

#endif
