/* The waiting kernel: one block, launched ahead, that polls a mailbox for batches to copy. It ends
 * when told to, or by itself. Before that it announces that it has closed, and then looks once
 * more: a host that posts a command and still finds it open can count on it. */
#ifndef SMIPC_GPU_CUDA_KERNELS_WAITER_CUH
#define SMIPC_GPU_CUDA_KERNELS_WAITER_CUH

#include "gpu/cuda/kernels/copy_shape.cuh"
#include "gpu/cuda/kernels/gate.cuh"

enum {
    COMMAND_WORDS = offsetof(smipc_command_t, unused) / sizeof(uint64_t)
};

/* What one trip over the bus brings. */
struct mail {
    union {
        smipc_command_t command;
        uint64_t word[COMMAND_WORDS];
    } letter[SMIPC_COMMANDS_AT_ONCE];
    uint64_t presence;
};

/* What the block does next: it copies the ranges of the first commands, and then perhaps ends. */
struct plan {
    uint32_t commands;
    uint32_t ranges;
    bool ends;
    const smipc_command_range_t *range[SMIPC_COMMANDS_AT_ONCE * SMIPC_COMMAND_RANGES];
};

/* Thread 0's. */
struct watch {
    uint64_t ticket;
    uint64_t started_at;
    uint64_t news_at;
    uint64_t presence;
    bool is_closed;
};

/* By the block's last threads, since the first may be waiting for its flags to land. */
static __device__ void fetch(const smipc_wait_t &wait, uint64_t number, uint32_t commands,
                             mail &post)
{
    for (uint32_t i = blockDim.x - 1 - threadIdx.x; i <= commands * COMMAND_WORDS;
         i += blockDim.x) {
        const uint32_t command = i / COMMAND_WORDS;
        const uint64_t place =
            (number + command) % SMIPC_MAILBOX_COMMANDS * sizeof(smipc_command_t);
        const uint64_t word = smipc_poll(
            wait.mailbox + (command < commands ? place + i % COMMAND_WORDS * sizeof(uint64_t)
                                               : offsetof(smipc_mailbox_t, presence)));

        *(command < commands ? &post.letter[command].word[i % COMMAND_WORDS] : &post.presence) =
            word;
    }
}

static __device__ bool is_whole(const smipc_command_t &command, const uint64_t *words)
{
    const uint32_t size =
        offsetof(smipc_command_t, range) + command.count * sizeof(smipc_command_range_t);
    bool has_all = true;

    for (uint32_t i = 0; i < size / sizeof(uint64_t); i++) {
        has_all &= words[i] != 0;
    }
    return has_all;
}

static __device__ void take_commands(uint64_t number, uint32_t fetched, const mail &post,
                                     plan &next)
{
    next.ranges = 0;
    next.ends = false;
    for (next.commands = 0; next.commands < fetched; next.commands++) {
        const smipc_command_t &command = post.letter[next.commands].command;

        next.ends = command.number > number + next.commands;
        if (command.number != number + next.commands ||
            !is_whole(command, post.letter[next.commands].word)) {
            return;
        }
        for (uint32_t i = 0; i < command.count; i++) {
            next.range[next.ranges++] = &command.range[i];
        }
    }
}

static __device__ void close_if_due(const smipc_wait_t &wait, uint64_t presence, plan &next,
                                    watch &seen)
{
    const uint64_t now = smipc_nanoseconds();

    if (next.ends || seen.is_closed) {
        next.ends = next.ends || next.commands == 0;
        return;
    }
    if (next.commands != 0 || presence != seen.presence) {
        seen.presence = presence;
        seen.news_at = now;
    }
    if (now - seen.news_at > (presence % 2 != 0 ? wait.timeout : wait.linger) ||
        now - seen.started_at > wait.lifetime) {
        seen.is_closed = true;
        smipc_store(wait.mailbox + offsetof(smipc_mailbox_t, closed), seen.ticket);
        smipc_full_fence(SMIPC_SCOPE_SYSTEM);
    }
}

/* The ranges share the warps, since one after another would each wait for its loads. */
static __device__ void copy_commands(const plan &next)
{
    const uint32_t share = blockDim.x / next.ranges / WARP_THREADS * WARP_THREADS;
    const uint32_t size = share != 0 ? share : blockDim.x;

    for (uint32_t i = threadIdx.x / size; i < next.ranges; i += share != 0 ? next.ranges : 1) {
        copy_rows(*next.range[i], {size, threadIdx.x % size});
    }
}

/* The commands of one queue differ in scope only now and then, so the widest serves all. */
static __device__ void raise_flags(const smipc_signal_t *signals, uint32_t count)
{
    uint64_t scope = SMIPC_SCOPE_GPU;

    for (uint32_t i = 0; i < count; i++) {
        scope = signals[i].scope > scope ? signals[i].scope : scope;
    }
    for (uint32_t i = 0; i < count; i++) {
        smipc_publish(signals[i].flag, signals[i].sequence, scope);
        scope = SMIPC_SCOPE_NONE;
    }
}

/* A graph's arguments are fixed, so these come by mail. A kernel that starts so late that they are
 * its successor's stands in for that one. */
static __device__ smipc_pass_t read_launch(const smipc_wait_t &wait, uint64_t &first_command)
{
    __shared__ uint64_t launch;

    first_command = *smipc_global<uint64_t>(wait.gate + offsetof(smipc_gate_t, next_command));
    if (threadIdx.x == 0) {
        launch = smipc_poll(wait.mailbox + offsetof(smipc_mailbox_t, launch));
    }
    __syncthreads();

    const int32_t ahead = (int32_t)((uint32_t)launch - (uint32_t)first_command);

    first_command += ahead > 0 ? (uint64_t)ahead : 0;
    return {wait.gate, launch >> 32};
}

extern "C" __global__ void __launch_bounds__(SMIPC_WAITER_THREADS)
    smipc_wait_and_copy(const __grid_constant__ smipc_wait_t wait)
{
    __shared__ mail post;
    __shared__ plan next;
    __shared__ smipc_signal_t signals[SMIPC_COMMANDS_AT_ONCE]; /* these outlast the next fetch */
    uint64_t number = 0;
    const smipc_pass_t pass = read_launch(wait, number);
    const uint64_t start = threadIdx.x == 0 ? smipc_nanoseconds() : 0;
    watch seen = {pass.ticket, start, start, 0, false};
    uint32_t fetched = SMIPC_COMMANDS_AT_ONCE;

    for (bool goes_on = enter_gate(pass); goes_on;) {
        fetch(wait, number, fetched, post);
        __syncthreads();
        if (threadIdx.x == 0) {
            take_commands(number, fetched, post, next);
            close_if_due(wait, post.presence, next, seen);
        }
        __syncthreads();

        const uint32_t commands = next.commands;

        goes_on = !next.ends;
        if (commands != 0) {
            for (uint32_t i = 0; threadIdx.x == 0 && i < commands; i++) {
                signals[i] = post.letter[i].command.signal;
            }
            copy_commands(next);
            __syncthreads();
            if (threadIdx.x == 0) {
                raise_flags(signals, commands);
            }
            __syncthreads(); /* that fence would wait for the next fetch */
            if (threadIdx.x == 0) {
                smipc_full_fence(
                    SMIPC_SCOPE_SYSTEM); /* a host that finds the gate empty must find the flags */
            }
        }
        number += commands;
        fetched = commands != 0 ? SMIPC_COMMANDS_AT_ONCE : 1; /* a short trip is a quick one */
    }
    if (threadIdx.x == 0) {
        *smipc_global<uint64_t>(wait.gate + offsetof(smipc_gate_t, next_command)) = number;
        leave_gate(pass);
    }
}

#endif
