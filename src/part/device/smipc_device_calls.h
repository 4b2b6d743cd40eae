/* The calls of smipc_device.h, which describes them.
 *
 * A piece goes straight into the receiver's buffer if that is mapped and its round has started.
 * Otherwise the sender leaves it in pinned memory, the hosts carry it to the receiver's pinned
 * memory, and the first thread to ask for it there fetches it. So no call needs a host to use CUDA,
 * which could wait for the very kernel that makes the call.
 *
 * All is inlined: a call would make each thread of the kernel copy the request to its stack. */
#ifndef SMIPC_DEVICE_CALLS_H
#define SMIPC_DEVICE_CALLS_H

#include "smipc_device_copy.h"
#include "smipc_device_state.h"

namespace smipc_device
{

/* The sender. */

/* What the leading thread knows of a piece's next round. */
struct turn {
    smipc_word_t mark; /* the piece's own */
    smipc_word_t started;

    __device__ __forceinline__ smipc_word_t round() const
    {
        return mark / 2 + 1;
    }
    __device__ __forceinline__ bool is_clear(const MPIX_Prequest &request, unsigned piece)
    {
        started = request.outbox != 0 ? poll_inbox(request, piece) : 0;
        return started / 2 >= round();
    }
};

/* Waits a little for the receiver's start, but only once in a round. Blocks that waited for good
 * could keep the receiver's kernel off a shared GPU. */
__device__ __forceinline__ bool await_start(const MPIX_Prequest &request, unsigned piece,
                                            turn &next)
{
    next.mark = peek(SMIPC_SLOT(request, piece, mark));
    if (next.is_clear(request, piece) || request.outbox == 0) {
        return request.outbox != 0;
    }

    const smipc_word_t deadline = nanoseconds() + peek(SMIPC_HEAD(request, patience));

    while (nanoseconds() < deadline) {
        const smipc_word_t given_up = peek(SMIPC_HEAD(request, given_up));

        if (next.is_clear(request, piece) || given_up == next.round()) {
            return next.started / 2 >= next.round();
        }
        pause();
    }
    store(SMIPC_HEAD(request, given_up), next.round());
    return next.is_clear(request, piece);
}

/* The piece's place in the staging buffer may still hold an earlier round. */
__device__ __forceinline__ int choose_way(const MPIX_Prequest &request, unsigned piece, turn &next)
{
    if (await_start(request, piece, next)) {
        return SMIPC_DIRECT;
    }

    const smipc_word_t staged = peek(SMIPC_SLOT(request, piece, staged));
    const smipc_word_t carried = entry_of(board_of(request), request.partitions + piece);
    long_wait waiting = {0};

    while (staged != 0 && poll(carried) < staged) {
        if (next.is_clear(request, piece)) {
            return waiting.end(request, SMIPC_DIRECT);
        }
        if (has_failed(request, nanoseconds())) {
            return waiting.end(request, SMIPC_FAILED);
        }
        waiting.go_on(request);
    }
    return waiting.end(request, SMIPC_STAGED);
}

__device__ __forceinline__ void announce_direct(const MPIX_Prequest &request, unsigned piece,
                                                const turn &next)
{
    const smipc_word_t mark = 2 * next.round();

    fence(request.is_far);
    raise(request.outbox + piece * SMIPC_WORD, mark);
    raise(SMIPC_SLOT(request, piece, mark), mark);
    if ((next.started & SMIPC_MARK_WATCHED) != 0) {
        raise(peek(SMIPC_HEAD(request, peer_pieces)) + piece * SMIPC_WORD, mark);
    }
    if ((next.mark & SMIPC_MARK_WATCHED) != 0) {
        raise(entry_of(board_of(request), piece), mark);
    }
}

__device__ __forceinline__ void announce_staged(const MPIX_Prequest &request, unsigned piece,
                                                const turn &next)
{
    const smipc_word_t board = board_of(request);

    store(SMIPC_SLOT(request, piece, staged), next.round());
    fence(true);
    raise(entry_of(board, piece), 2 * next.round() + SMIPC_MARK_STAGED);
    raise(SMIPC_SLOT(request, piece, mark), 2 * next.round());
    fence(true);
    raise(SMIPC_WORD_OF(smipc_part_board_t, board, doorbell), 1);
}

/* The first words are loaded while the leading thread finds out where they go. */
template <typename Group>
__device__ __forceinline__ int ready(int piece, const MPIX_Prequest &request)
{
    const int error = check(request, piece, request.is_send);

    if (error != SMIPC_DEVICE_SUCCESS || request.state == 0) {
        return error;
    }

    const smipc_word_t begin = piece * request.size;
    const smipc_word_t end = begin + request.size;
    const bool is_plain =
        (request.own.unit | request.peer.unit) == 0 &&
        (request.own.origin | request.peer.origin | request.size) % SMIPC_WORD == 0;
    batch<Group, smipc_word_t> first;
    turn next = {0, 0};

    Group::sync();
    first.load(request.own.origin, begin, is_plain ? end : begin);

    const int way =
        Group::share(Group::rank() == 0 ? choose_way(request, piece, next) : SMIPC_FAILED);

    if (way == SMIPC_FAILED) {
        return error_of(way);
    }

    smipc_part_view_t to = request.peer;

    if (way == SMIPC_STAGED) {
        to = smipc_part_view_t{peek(SMIPC_HEAD(request, staging)), 0, 0};
    }
    first.put(to.origin, begin, is_plain ? end : begin);
    if (!is_plain || first.bytes() < request.size) {
        copy<Group>(to, request.own, is_plain ? begin + first.bytes() : begin, end);
    }
    Group::sync();
    if (Group::rank() == 0 && way == SMIPC_DIRECT) {
        announce_direct(request, piece, next);
    } else if (Group::rank() == 0) {
        announce_staged(request, piece, next);
    }
    return SMIPC_DEVICE_SUCCESS;
}

template <typename Group>
__device__ __forceinline__ void *address(int piece, const MPIX_Prequest &request)
{
    if (check(request, piece, request.is_send) != SMIPC_DEVICE_SUCCESS || request.outbox == 0 ||
        request.peer.unit != 0) {
        return nullptr;
    }

    turn next = {0, 0};

    return Group::share(Group::rank() == 0 && await_start(request, piece, next))
               ? reinterpret_cast<void *>(request.peer.origin + piece * request.size)
               : nullptr;
}

template <typename Group>
__device__ __forceinline__ int notify(int piece, const MPIX_Prequest &request)
{
    int error = check(request, piece, request.is_send);

    if (error != SMIPC_DEVICE_SUCCESS || request.state == 0) {
        return error;
    }
    Group::sync();
    if (Group::rank() == 0) {
        turn next = {peek(SMIPC_SLOT(request, piece, mark)), 0};

        if (next.is_clear(request, piece)) {
            announce_direct(request, piece, next);
        } else {
            error = fail(request, SMIPC_DEVICE_ERR_REQUEST);
        }
    }
    return Group::share(error);
}

/* Has the round that was started last been made ready? */
__device__ __forceinline__ int look_at_send(const MPIX_Prequest &request, unsigned piece)
{
    const smipc_word_t goal = peek(SMIPC_SLOT(request, piece, goal));

    if (poll(SMIPC_SLOT(request, piece, mark)) / 2 >= goal) {
        return SMIPC_DIRECT;
    }
    return has_failed(request, nanoseconds()) ? SMIPC_FAILED : SMIPC_PENDING;
}

/* The receiver. */

__device__ __forceinline__ void tell_round(smipc_word_t board, smipc_word_t round)
{
    store(SMIPC_WORD_OF(smipc_part_board_t, board, doorbell), round);
}

/* SMIPC_STAGED makes the caller the one that fetches the partition. */
__device__ __forceinline__ int look_at_host(const MPIX_Prequest &request, unsigned partition,
                                            smipc_word_t round)
{
    const overlap pieces(request, partition);
    const smipc_word_t board = board_of(request);

    tell_round(board, round);
#pragma unroll 1
    for (unsigned piece = pieces.first; piece <= pieces.last; piece++) {
        if (poll(inbox_of(request, piece)) / 2 < round &&
            poll(entry_of(board, piece)) / 2 < round) {
            return SMIPC_PENDING;
        }
    }
    return exchange(SMIPC_SLOT(request, partition, staged), round) != round ? SMIPC_STAGED
                                                                            : SMIPC_PENDING;
}

/* Its usual loads depend on nothing, so they cost one trip to the GPU's memory. */
__device__ __forceinline__ int look_at_receive(const MPIX_Prequest &request, unsigned partition)
{
    const smipc_word_t round = peek(SMIPC_SLOT(request, partition, mark)) / 2;
    const smipc_word_t fetched = peek(SMIPC_SLOT(request, partition, goal));
    const smipc_word_t next_look = peek(SMIPC_SLOT(request, partition, next_look));

    if (poll_inbox(request, partition) / 2 >= round ||
        (fetched >= round && poll(SMIPC_SLOT(request, partition, goal)) >= round)) {
        return SMIPC_DIRECT;
    }

    const smipc_word_t now = nanoseconds();

    if (now < next_look) {
        return SMIPC_PENDING;
    }
    if (has_failed(request, now)) {
        return SMIPC_FAILED;
    }
    store(SMIPC_SLOT(request, partition, next_look), now + request.look_interval);
    return look_at_host(request, partition, round);
}

template <typename Group>
__device__ __forceinline__ void fetch(const MPIX_Prequest &request, unsigned partition)
{
    const overlap pieces(request, partition);
    const smipc_word_t round = peek(SMIPC_SLOT(request, partition, mark)) / 2;
    const smipc_word_t board = board_of(request);
    const smipc_word_t piece_size = peek(SMIPC_HEAD(request, piece_size));
    const smipc_part_view_t staging = {peek(SMIPC_HEAD(request, staging)), 0, 0};

#pragma unroll 1
    for (unsigned piece = pieces.first; piece <= pieces.last; piece++) {
        if (peek(inbox_of(request, piece)) / 2 < round &&
            poll(entry_of(board, piece)) == 2 * round + SMIPC_MARK_STAGED) {
            copy<Group>(request.own, staging,
                        piece == pieces.first ? partition * request.size : piece * piece_size,
                        piece == pieces.last ? (partition + 1) * request.size
                                             : (piece + 1) * piece_size);
        }
    }
    Group::sync();
    if (Group::rank() == 0) {
        fence(request.is_far);
        raise(SMIPC_SLOT(request, partition, goal), round);
        raise(entry_of(board, request.peer_partitions + partition), round);
    }
    Group::sync();
}

/* Both ends. */

__device__ __forceinline__ void begin_round(const MPIX_Prequest &request, unsigned partition)
{
    const smipc_word_t round = peek(SMIPC_SLOT(request, partition, mark)) / 2 + 1;

    if (request.is_send) {
        store(SMIPC_SLOT(request, partition, goal), round);
        return;
    }
    if (request.outbox != 0) {
        fence(request.is_far);
        raise(request.outbox + partition * SMIPC_WORD, 2 * round);
    } else {
        tell_round(board_of(request), round);
    }
    store(SMIPC_SLOT(request, partition, mark), 2 * round);
    store(SMIPC_SLOT(request, partition, next_look),
          round % SMIPC_ROUNDS_PER_LOOK != 0 ? nanoseconds() + request.look_interval : 0);
}

template <typename Group>
__device__ __forceinline__ int start(int partition, const MPIX_Prequest &request)
{
    const int error = check(request, partition, true);

    if (error == SMIPC_DEVICE_SUCCESS && request.state != 0) {
        Group::sync();
        if (Group::rank() == 0) {
            begin_round(request, partition);
        }
        Group::sync();
    }
    return error;
}

/* Returns an outcome other than SMIPC_STAGED. The leading thread looks until `is_over` says so. */
template <typename Group, typename Limit>
__device__ __forceinline__ int settle(const MPIX_Prequest &request, unsigned partition,
                                      Limit is_over)
{
    int outcome = SMIPC_PENDING;
    long_wait waiting = {0};

    Group::sync();
    while (Group::rank() == 0) {
        outcome = request.is_send ? look_at_send(request, partition)
                                  : look_at_receive(request, partition);
        if (outcome != SMIPC_PENDING) {
            break;
        }
        waiting.go_on(request);
        if (is_over()) {
            break;
        }
    }
    outcome = Group::share(waiting.end(request, outcome));
    if (outcome == SMIPC_STAGED) {
        fetch<Group>(request, partition);
        return SMIPC_DIRECT;
    }
    return outcome;
}

template <bool value> struct always {
    __device__ __forceinline__ bool operator()() const
    {
        return value;
    }
};

/* An error raises the flag too, or a loop that looks only at the flag would never end. */
template <typename Group>
__device__ __forceinline__ int arrived(const MPIX_Prequest &request, int partition, int *flag)
{
    const int error = check(request, partition, request.is_send != 1);
    const int outcome = error != SMIPC_DEVICE_SUCCESS || request.state == 0
                            ? static_cast<int>(SMIPC_DIRECT)
                            : settle<Group>(request, partition, always<true>());

    *flag = outcome != SMIPC_PENDING;
    return error != SMIPC_DEVICE_SUCCESS ? error : error_of(outcome);
}

template <typename Group>
__device__ __forceinline__ int wait(int partition, const MPIX_Prequest &request)
{
    const int error = check(request, partition, true);

    return error != SMIPC_DEVICE_SUCCESS || request.state == 0
               ? error
               : error_of(settle<Group>(request, partition, always<false>()));
}

} // namespace smipc_device

#define SMIPC_DEVICE_CALL(result, name, function, group)                                           \
    __device__ __forceinline__ result name(int partition, const MPIX_Prequest &prequest)           \
    {                                                                                              \
        return smipc_device::function<smipc_device::group>(partition, prequest);                   \
    }

#define SMIPC_DEVICE_CALLS(suffix, group)                                                          \
    SMIPC_DEVICE_CALL(int, MPIX_Pstart##suffix, start, group)                                      \
    SMIPC_DEVICE_CALL(int, MPIX_Pready##suffix, ready, group)                                      \
    SMIPC_DEVICE_CALL(int, MPIX_Pwait##suffix, wait, group)                                        \
    SMIPC_DEVICE_CALL(void *, MPIX_Paddress##suffix, address, group)                               \
    SMIPC_DEVICE_CALL(int, MPIX_Pnotify##suffix, notify, group)                                    \
    __device__ __forceinline__ int MPIX_Parrived##suffix(const MPIX_Prequest &prequest,            \
                                                         int partition, int *flag)                 \
    {                                                                                              \
        return smipc_device::arrived<smipc_device::group>(prequest, partition, flag);              \
    }

SMIPC_DEVICE_CALLS(, thread)
SMIPC_DEVICE_CALLS(_warp, warp)
SMIPC_DEVICE_CALLS(_block, block)

#undef SMIPC_DEVICE_CALLS
#undef SMIPC_DEVICE_CALL

#endif
