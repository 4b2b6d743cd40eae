/* How the calls of smipc_device.h find a request's words, and learn of its failure. Nothing here is
 * public. */
#ifndef SMIPC_DEVICE_STATE_H
#define SMIPC_DEVICE_STATE_H

#include "smipc_device_sync.h"

/* NVRTC has no offsetof. */
#define SMIPC_WORD_OF(type, address, field)                                                        \
    ((address) + reinterpret_cast<smipc_word_t>(&static_cast<type *>(0)->field)) /* NOLINT */
#define SMIPC_HEAD(request, field) SMIPC_WORD_OF(smipc_part_head_t, (request).state, field)
#define SMIPC_SLOT(request, partition, field)                                                      \
    SMIPC_WORD_OF(smipc_part_slot_t, slot_of(request, partition), field)

namespace smipc_device
{

enum {
    SMIPC_WORD = sizeof(smipc_word_t),
    SMIPC_CHECK_INTERVAL = 1000000, /* nanoseconds between looks for a failure */
    SMIPC_ROUNDS_PER_LOOK = 256,  /* so that a kernel which never waits long still sees a failure */
    SMIPC_OWNER_DIED = 0x40000000 /* Linux's mark in a robust mutex */
};

enum outcome {
    SMIPC_DIRECT, /* the data is in the receiver's buffer, or may go there */
    SMIPC_STAGED,
    SMIPC_PENDING,
    SMIPC_FAILED
};

__device__ __forceinline__ smipc_word_t slot_of(const MPIX_Prequest &request, unsigned partition)
{
    return request.state + sizeof(smipc_part_head_t) + partition * sizeof(smipc_part_slot_t);
}

__device__ __forceinline__ smipc_word_t inbox_of(const MPIX_Prequest &request, unsigned index)
{
    return slot_of(request, request.partitions) + index * SMIPC_WORD;
}

__device__ __forceinline__ smipc_word_t board_of(const MPIX_Prequest &request)
{
    return peek(SMIPC_HEAD(request, board));
}

/* A word behind the board. */
__device__ __forceinline__ smipc_word_t entry_of(smipc_word_t board, unsigned index)
{
    return board + sizeof(smipc_part_board_t) + index * SMIPC_WORD;
}

/* The peer's partitions that hold a part of one of this end's. */
struct overlap {
    unsigned first;
    unsigned last;

    __device__ __forceinline__ overlap(const MPIX_Prequest &request, unsigned partition)
        : first(partition), last(partition)
    {
        if (request.peer_partitions != request.partitions) {
            first = partition * request.peer_partitions / request.partitions;
            last = ((partition + 1) * request.peer_partitions - 1) / request.partitions;
        }
    }
};

/* The oldest mark that the peer has sent for them. */
__device__ __forceinline__ smipc_word_t poll_inbox(const MPIX_Prequest &request, unsigned partition)
{
    const overlap others(request, partition);
    smipc_word_t least = poll(inbox_of(request, others.first));

#pragma unroll 1
    for (unsigned other = others.first + 1; other <= others.last; other++) {
        const smipc_word_t mark = poll(inbox_of(request, other));

        least = mark < least ? mark : least;
    }
    return least;
}

__device__ __forceinline__ int fail(const MPIX_Prequest &request, int error)
{
    if (request.state != 0) {
        const smipc_word_t failure = SMIPC_WORD_OF(smipc_part_board_t, board_of(request), failure);

        if (peek(failure) == 0) {
            store(failure, error);
        }
    }
    return error;
}

__device__ __forceinline__ int check(const MPIX_Prequest &request, int partition, bool is_its_call)
{
    if (!is_its_call || request.request == 0) {
        return fail(request, SMIPC_DEVICE_ERR_REQUEST);
    }
    return static_cast<unsigned>(partition) < request.partitions
               ? static_cast<int>(SMIPC_DEVICE_SUCCESS)
               : fail(request, SMIPC_DEVICE_ERR_ARG);
}

/* It seldom reads host memory, unless the answer is yes. */
__device__ __forceinline__ bool has_failed(const MPIX_Prequest &request, smipc_word_t now)
{
    if (now < peek(SMIPC_HEAD(request, next_check))) {
        return false;
    }

    const smipc_word_t process = peek(SMIPC_HEAD(request, process));

    if (((peek(peek(SMIPC_HEAD(request, life))) | peek(peek(SMIPC_HEAD(request, peer_life)))) &
         SMIPC_OWNER_DIED) != 0) {
        fail(request, SMIPC_DEVICE_ERR_OTHER);
        return true;
    }
    store(SMIPC_WORD_OF(smipc_part_process_t, process, heartbeat), now);
    if ((peek(SMIPC_WORD_OF(smipc_part_process_t, process, is_ending)) |
         peek(SMIPC_WORD_OF(smipc_part_board_t, board_of(request), failure))) != 0) {
        return true;
    }
    store(SMIPC_HEAD(request, next_check), now + SMIPC_CHECK_INTERVAL);
    return false;
}

/* Tells the host of a long wait, so that it can tell a kernel that is off the GPU from none. A wait
 * that ends takes that back for all, and the others soon say it again. */
struct long_wait {
    smipc_word_t next_time; /* odd once it has told */

    __device__ __forceinline__ static void tell(const MPIX_Prequest &request, bool is_waiting)
    {
        store(SMIPC_WORD_OF(smipc_part_process_t, peek(SMIPC_HEAD(request, process)), is_waiting),
              is_waiting);
    }
    __device__ __forceinline__ void go_on(const MPIX_Prequest &request)
    {
        const smipc_word_t now = nanoseconds();

        if (now >= next_time) {
            if (next_time != 0) {
                tell(request, true);
            }
            next_time = (now + SMIPC_CHECK_INTERVAL) / 2 * 2 + (next_time != 0);
        }
        pause();
    }
    __device__ __forceinline__ int end(const MPIX_Prequest &request, int outcome) const
    {
        if (next_time % 2 != 0) {
            tell(request, false);
        }
        return outcome;
    }
};

__device__ __forceinline__ int error_of(int outcome)
{
    return outcome == SMIPC_FAILED ? SMIPC_DEVICE_ERR_OTHER : SMIPC_DEVICE_SUCCESS;
}

} // namespace smipc_device

#endif
