/* A receive in the quick way, whose envelope is among the next few of its port. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_RECEIVE_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_RECEIVE_CUH

#include "stream/kernels/exchange_quick_parts.cuh"

/* The step's own, or STILL_MISSING; or 0 if it is not among them. Sets its place. */
static __device__ __forceinline__ uint64_t pick_envelope(const smipc_step_t &step,
                                                         const quick_state &state, uint32_t &place)
{
    const uint32_t fellows = step.receive.fellows;
    const int32_t tag = step.tag;
    uint32_t ahead = step.receive.ordinal;

#pragma unroll 1
    for (place = 0; place < fellows; place++) {
        const uint64_t envelope = state.word[place];

        if (envelope == STILL_MISSING || ((int32_t)envelope == tag && ahead-- == 0)) {
            return envelope;
        }
    }
    return 0;
}

/* As pick_envelope, once the block has it or gives up. */
static __device__ __forceinline__ uint64_t await_envelope(const smipc_exchange_head_t &head,
                                                          const smipc_step_t &step,
                                                          quick_state &state, uint64_t &number)
{
    const smipc_port_t &port = port_at(step.other);
    const uint64_t taken = port.taken;
    const uint64_t deadline = is_last_thread() ? smipc_nanoseconds() + head.patience : 0;

    if (is_last_thread()) {
        state.is_stuck = is_stuck(head) || port.unexpected_count != 0;
        state.tally = 0;
    }
    for (;;) {
        uint32_t place = 0;

        FOR_OWN_PLACES(i, step.receive.fellows)
        {
            const uint64_t envelope =
                smipc_poll(ITEM(step.other, smipc_port_t, envelope, (taken + i) % SMIPC_ENVELOPES));

            state.word[i] = envelope >> LAP_SHIFT == lap_of(taken + i) ? envelope : STILL_MISSING;
        }
        if (is_last_thread()) {
            state.gives_up = gives_up(head, deadline);
        }
        __syncthreads();

        const uint64_t envelope = state.is_stuck ? 0 : pick_envelope(step, state, place);

        if (envelope != STILL_MISSING || state.gives_up) {
            number = taken + place;
            return envelope;
        }
        __syncthreads();
        if (threadIdx.x == 0) {
            smipc_pause();
        }
    }
}

static __device__ __forceinline__ void receive_lines(const smipc_step_t &step, uint64_t lines,
                                                     uint64_t number, uint32_t length)
{
    const uint32_t stride = blockDim.x * sizeof(uint64_t);
    const planes words = planes_of(step.view, 0);

    if (!step.is_in_words) {
        return unpack_lines(lines, number, side_of(step.view, 0), length,
                            {blockDim.x, threadIdx.x});
    }
    for (uint32_t at = threadIdx.x * sizeof(uint64_t); at < length; at += 2 * stride) {
        uint64_t word[2] = {};
        bool has_come[2] = {};

        for (uint32_t i = 0; i < 2 && at + i * stride < length; i++) {
            has_come[i] =
                get_line(lines + at + i * stride, SMIPC_MESSAGE_IN_LINES, number + 1, word[i]);
        }
        for (uint32_t i = 0; i < 2 && at + i * stride < length; i++) {
            *smipc_global<uint64_t>(locate(words, at + i * stride)) =
                has_come[i]
                    ? word[i]
                    : await_line(lines + at + i * stride, SMIPC_MESSAGE_IN_LINES, number + 1);
        }
    }
}

/* For one thread, before a sleep. The sender may then fill the buffer, which spares it a sleep of
 * its own. */
static __device__ __noinline__ void make_wish(const smipc_exchange_head_t &head,
                                              const smipc_step_t &step)
{
    const uint64_t flag = ITEM(step.peer, smipc_port_t, wish_from, step.index);
    const uint64_t from = 1 + port_at(step.other).taken;
    const uint64_t lent = lent_address(head, step.receive.loan, true);
    smipc_wish_t wish = {step.tag, step.receive.ordinal, step.length, step.view};

    if (lent == 0 || smipc_peek(flag) == from) {
        return;
    }
    wish.view.origin = lent;
    smipc_store(flag, 0);
    smipc_fence(SMIPC_SCOPE_GPU);
    *smipc_global<smipc_wish_t>(wish_of(step.peer, step.index)) = wish;
    smipc_publish(flag, from, SMIPC_SCOPE_GPU);
}

/* Returns whether the block should stay to help. */
static __device__ __forceinline__ bool receive_quickly(const smipc_exchange_head_t &head,
                                                       const smipc_step_t &step, quick_state &state,
                                                       helper &own)
{
    uint64_t number = 0;
    const uint64_t envelope = await_envelope(head, step, state, number);
    const bool is_eager = (envelope & EAGER) != 0;
    const uint16_t way = length_or_way(envelope);
    const bool is_there = !is_eager && way == AS_WISHED;
    uint64_t length = is_there ? 0 : way;
    side from = {nullptr, eager_slot(step.other, slot_of(envelope))};

    if (!is_eager && way != IN_FRAGMENTS && !is_there) {
        const smipc_offer_t &offer =
            *smipc_global<const smipc_offer_t>(offer_of(step.other, place_of(envelope)));

        length = offer.length;
        from = way == FROM_SHAPED_BUFFER
                   ? side{&offer.view, 0}
                   : side{nullptr,
                          offer.view.origin + (way == FROM_OUTBOX ? port_at(step.other).shift : 0)};
    }

    const bool is_left = (!is_eager && way == IN_FRAGMENTS) || length > step.length;
    const uint8_t progress = envelope == STILL_MISSING ? IS_MISSING
                             : is_left                 ? IS_UNTOUCHED
                                                       : IS_DONE;

    if (progress == IS_MISSING && head.mode == SMIPC_EXCHANGE_SLEEP && is_last_thread()) {
        note_wait(head, step, step.other, number);
        smipc_shared_word(FIELD(step.other, smipc_port_t, wanted))
            .fetch_or(wanted_bits(step.tag), cuda::std::memory_order_relaxed);
        table_of(head).pattern[step.index] = pattern_of(step);
        if (blockIdx.x == step.first_block) {
            make_wish(head, step);
        }
    }

    const uint64_t tally =
        step.parts == 1 && is_last_thread() ? count_step(head, step, progress, own) : 0;

    if (!is_left && (!is_eager || (envelope & IN_LINES) == 0)) {
        copy_part(step, from, side_of(step.view, 0), length);
    } else if (!is_left && blockIdx.x == step.first_block) {
        receive_lines(step, lines_of_slot(step.other, slot_of(envelope)), number, (uint32_t)length);
    }

    const uint64_t parts = count_part(head, step, tally_for(progress), false, state, own);
    const bool helps = is_left && (progress != IS_MISSING || head.mode != SMIPC_EXCHANGE_SLEEP);

    if (parts == 0 || !is_last_thread()) {
        return helps;
    }
    if (parts >> LEFT_SHIFT == 0 && is_eager) {
        smipc_store(ITEM(step.peer, smipc_port_t, slot_freed, slot_of(envelope)),
                    envelope >> FILL_SHIFT & 1);
    } else if (parts >> LEFT_SHIFT == 0 && !is_there) {
        smipc_store(ITEM(step.peer, smipc_port_t, reply, place_of(envelope)), 1);
        if (step.wakes) {
            wake_peer(step.other, false, 0);
        }
    }
    state.tally = step.parts == 1 ? tally
                                  : count_step(head, step,
                                               parts >> UNUSUAL_SHIFT != 0 ? IS_UNTOUCHED
                                               : parts >> LEFT_SHIFT != 0  ? IS_MISSING
                                                                           : IS_DONE,
                                               own);
    return helps;
}

#endif
