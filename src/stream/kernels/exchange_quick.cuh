/* The quick way for messages. A pass takes a thread several microseconds, so here each step has a
 * block, or one for each part of a large one, which tries the usual case by itself: a free eager
 * slot or an offer, and its envelope among the next few. The blocks only read the ports' counts.
 * The last to finish moves those on; or if any has given up, it leads passes for what is left. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_QUICK_CUH

#include "stream/kernels/exchange_quick_receive.cuh"
#include "stream/kernels/exchange_quick_send.cuh"

/* For a step that an earlier launch of the wait has done or offered. */
static __device__ __forceinline__ void resume_step(const smipc_exchange_head_t &head,
                                                   const smipc_step_t &step, uint8_t progress,
                                                   quick_state &state, helper &own)
{
    const bool is_last = count_part(head, step, tally_for(IS_DONE), false, state, own) != 0;

    if (threadIdx.x == 0) {
        state.tally =
            is_last ? count_step(head, step,
                                 progress == IS_DONE ? progress : await_fetch(head, step), own)
                    : 0;
    }
}

/* For the last block, if all that is left waits for news. False if some has come meanwhile. */
static __device__ __noinline__ bool sleep_quickly(const smipc_exchange_head_t &head,
                                                  quick_state &state)
{
    const smipc_step_table_t &table = *smipc_global<const smipc_step_table_t>(head.table);

    if (threadIdx.x == 0) {
        lower_semaphore(head);
        state.gives_up = smipc_poll(WATCH(head, failure)) != 0;
    }
    __syncthreads();
    FOR_OWN_PLACES(i, head.count)
    {
        const uint64_t address = table.seen[i];
        const uint64_t number = table.key[i];

        list_pattern(head, i, head.count, table.progress[i] == IS_MISSING ? table.pattern[i] : 0);
        if (table.progress[i] != IS_DONE &&
            (number == FETCH ? smipc_peek(address) : fetch_envelope(address, number)) != 0) {
            state.gives_up = true;
        }
    }
    __syncthreads();
    if (threadIdx.x == 0 && state.gives_up) {
        smipc_store(WATCH(head, semaphore), 1);
    } else if (threadIdx.x == 0) {
        leave_wait(head, ASLEEP_IN_QUICK_WAY);
    }
    return !state.gives_up;
}

static __device__ __forceinline__ role exchange_quickly(const smipc_exchange_head_t &head,
                                                        const smipc_port_use_t *ports,
                                                        const smipc_step_t &step,
                                                        quick_state &state, helper &own)
{
    const uint8_t progress =
        head.is_resumed ? smipc_global<const smipc_step_table_t>(head.table)->progress[step.index]
                        : (uint8_t)IS_UNTOUCHED;
    bool leaves_work = false;

    if (progress == IS_DONE || progress == IS_OFFERED) {
        resume_step(head, step, progress, state, own);
    } else {
        leaves_work = step.kind == SMIPC_STEP_SEND ? send_quickly(head, step, state, own)
                                                   : receive_quickly(head, step, state, own);
    }
    __syncthreads();
    if ((uint16_t)state.tally != head.count) {
        return leaves_work ? HELPS : LEAVES;
    }
    if (is_last_thread() && head.count != 1) {
        smipc_store(tally_of(head), 0);
    }
    if (state.tally >> LEFT_SHIFT != 0) {
        if (head.mode == SMIPC_EXCHANGE_SLEEP && state.tally >> UNUSUAL_SHIFT == 0 &&
            sleep_quickly(head, state)) {
            return LEAVES;
        }
        if (threadIdx.x == 0 && gridDim.x != 1) {
            smipc_acquire();
            own.launch = (uint32_t)(smipc_add(BOARD(head, arrived), (uint64_t)1 << LAUNCH_SHIFT) >>
                                    LAUNCH_SHIFT);
        }
        return LEADS;
    }
    FOR_OWN_PLACES(i, head.port_count)
    {
        smipc_add(FIELD(ports[i].port, smipc_port_t, sent), ports[i].sends);
        smipc_add(FIELD(ports[i].port, smipc_port_t, taken), ports[i].receives);
        if (head.is_resumed) {
            smipc_store(FIELD(ports[i].port, smipc_port_t, wanted), 0);
        }
    }
    if (threadIdx.x == 0) {
        leave_wait(head, AWAKE);
    }
    if (is_last_thread()) {
        sign_receipt(head);
    }
    return LEAVES;
}

#endif
