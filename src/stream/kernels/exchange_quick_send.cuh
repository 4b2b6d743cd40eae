/* A send in the quick way: into an eager slot or a buffer that was wished for, or by an offer. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_SEND_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_SEND_CUH

#include "stream/kernels/exchange_quick_parts.cuh"

static __device__ __forceinline__ void announce(const smipc_step_t &step, uint64_t number,
                                                uint64_t envelope, uint64_t scope)
{
    const uint64_t flag = ITEM(step.peer, smipc_port_t, envelope, number % SMIPC_ENVELOPES);

    if (scope == SMIPC_SCOPE_NONE) {
        smipc_store(flag, envelope);
    } else {
        smipc_publish(flag, envelope, scope);
    }
    if (step.wakes) {
        wake_peer(step.other, true, step.tag);
    }
}

/* Both are for one thread, and return the progress. */
static __device__ __forceinline__ uint8_t await_fetch(const smipc_exchange_head_t &head,
                                                      const smipc_step_t &step)
{
    const uint64_t is_fetched = reply_for(step);

    for (const uint64_t deadline = smipc_nanoseconds() + head.patience;;) {
        const uint64_t word = smipc_peek(is_fetched);
        const bool is_late = gives_up(head, deadline);

        if (word != 0) {
            smipc_store(is_fetched, 0);
            return IS_DONE;
        }
        if (is_late) {
            note_wait(head, step, is_fetched, FETCH);
            return IS_OFFERED;
        }
        smipc_pause();
    }
}

static __device__ __forceinline__ uint8_t offer_and_wait(const smipc_exchange_head_t &head,
                                                         const smipc_step_t &step, uint64_t number,
                                                         uint64_t lent)
{
    announce(step, number, bare_envelope(step, number, make_offer(step, lent)),
             scope_for(step.is_near));
    if (lent == 0 && step.length > SMIPC_EAGER_SLOT_SIZE) {
        count_staged(head);
    }
    return await_fetch(head, step);
}

/* For the whole block, which has the number of the send's envelope. A wish counts only if no other
 * envelope lies between those that its receive has seen and this launch's. It changes only once
 * that receive has ended, so one that is whole and fits this send stays as it is. */
static __device__ __noinline__ void find_wish(const smipc_step_t &step, quick_state &state)
{
    const uint64_t from = 1 + state.number - step.send.ordinal;

    FOR_OWN_PLACES(i, SMIPC_QUICK_STEPS)
    {
        const uint64_t flag = ITEM(step.other, smipc_port_t, wish_from, i);
        const smipc_wish_t &wish = *smipc_global<const smipc_wish_t>(wish_of(step.other, i));

        if (smipc_poll(flag) == from && wish.tag == step.tag &&
            wish.ordinal == step.send.tag_ordinal && wish.capacity >= step.length) {
            smipc_fence(SMIPC_SCOPE_GPU);
            if (smipc_poll(flag) == from) {
                state.wish = wish_of(step.other, i);
            }
        }
    }
    __syncthreads();
}

/* For one thread of a send's last part. Returns the progress. Each part has decided by itself, and
 * a wish may have come between their looks. */
static __device__ __forceinline__ uint8_t end_parts(const smipc_exchange_head_t &head,
                                                    const smipc_step_t &step,
                                                    const quick_state &state, uint64_t parts)
{
    const uint64_t delivered = parts >> DELIVERED_SHIFT;
    const uint64_t number = state.number;

    if (delivered == step.parts) {
        announce(step, number, bare_envelope(step, number, AS_WISHED), SMIPC_SCOPE_GPU);
        return IS_DONE;
    }
    return (uint16_t)(parts >> LEFT_SHIFT) != 0 || (delivered != 0 && state.lent == 0)
               ? (uint8_t)IS_UNTOUCHED
               : offer_and_wait(head, step, number, state.lent);
}

/* Returns whether the block should stay to help. */
static __device__ __forceinline__ bool send_without_slot(const smipc_exchange_head_t &head,
                                                         const smipc_step_t &step,
                                                         quick_state &state, helper &own)
{
    if (step.send.may_fill && !state.is_stuck) {
        find_wish(step, state);
    }

    /* A send that has counted on a loan has no blocks for packing. */
    const bool delivers = state.wish != 0;
    const bool copies = delivers || (!state.is_stuck && state.lent == 0 &&
                                     step.send.loan.serial == 0 && step.send.outbox != 0);
    const bool is_left = !copies && (state.is_stuck || state.lent == 0);

    if (copies) {
        copy_part(step, side_of(step.view, 0),
                  delivers ? side_of(smipc_global<const smipc_wish_t>(state.wish)->view, 0)
                           : side{nullptr, step.send.outbox},
                  step.length);
    }

    const uint64_t amount = tally_for(is_left ? IS_UNTOUCHED : IS_DONE) +
                            ((delivers ? uint64_t{1} : 0) << DELIVERED_SHIFT);
    const uint64_t parts = count_part(head, step, amount, copies, state, own);

    if (parts != 0 && threadIdx.x == 0) {
        state.tally = count_step(head, step, end_parts(head, step, state, parts), own);
    }
    return is_left;
}

/* The first words are on their way while the slot is looked at. Returns whether the block should
 * stay to help. */
static __device__ __forceinline__ bool send_quickly(const smipc_exchange_head_t &head,
                                                    const smipc_step_t &step, quick_state &state,
                                                    helper &own)
{
    const bool is_small = step.length <= SMIPC_EAGER_SLOT_SIZE;
    const bool has_lines = step.is_in_words && step.length <= SMIPC_MESSAGE_IN_LINES;
    const uint32_t words_end = has_lines ? (uint32_t)step.length : 0;
    const uint32_t stride = blockDim.x * sizeof(uint64_t);
    const uint32_t first = threadIdx.x * sizeof(uint64_t);
    const planes words = planes_of(step.view, 0);
    uint64_t held[2] = {};

    for (uint32_t i = 0; i < 2 && first + i * stride < words_end; i++) {
        held[i] = *smipc_global<const uint64_t>(locate(words, first + i * stride));
    }
    FOR_OWN_PLACES(i, is_small ? 2 * SMIPC_EAGER_SLOTS : 0)
    {
        state.word[i] = smipc_peek(ITEM(step.other, smipc_port_t, slot_filled, i));
    }
    if (is_last_thread()) {
        const uint64_t sent = port_at(step.other).sent;
        const bool is_blocked = is_stuck(head);
        const uint64_t lent = lent_address(head, step.send.loan, false);

        state.number = sent + step.send.ordinal;
        state.is_stuck = is_blocked;
        state.lent = lent;
        state.wish = 0;
        state.tally = 0;
    }
    __syncthreads();

    const uint64_t number = state.number;
    const uint32_t slot = number % SMIPC_EAGER_SLOTS;
    const uint64_t fill = state.word[slot];

    if (!is_small || state.is_stuck || step.send.ordinal >= SMIPC_EAGER_SLOTS ||
        fill != state.word[SMIPC_EAGER_SLOTS + slot]) {
        return send_without_slot(head, step, state, own);
    }

    const uint64_t tally = is_last_thread() ? count_step(head, step, IS_DONE, own) : 0;
    const uint64_t lines = lines_of_slot(step.peer, slot);

    for (uint32_t i = 0; i < 2 && first + i * stride < words_end; i++) {
        put_line(lines + first + i * stride, SMIPC_MESSAGE_IN_LINES, number + 1, held[i]);
    }
#pragma unroll 2
    for (uint32_t at = first + 2 * stride; at < words_end; at += stride) {
        put_line(lines + at, SMIPC_MESSAGE_IN_LINES, number + 1,
                 *smipc_global<const uint64_t>(locate(words, at)));
    }
    if (!has_lines) {
        copy_part(step, side_of(step.view, 0), {nullptr, eager_slot(step.peer, slot)}, step.length);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        announce(step, number,
                 eager_envelope(step, number, fill) | (has_lines ? IN_LINES : uint64_t{0}),
                 has_lines ? (uint8_t)SMIPC_SCOPE_NONE : scope_for(step.is_near));
        smipc_store(ITEM(step.other, smipc_port_t, slot_filled, slot), fill ^ 1);
    }
    if (is_last_thread()) {
        state.tally = tally;
    }
    return false;
}

#endif
