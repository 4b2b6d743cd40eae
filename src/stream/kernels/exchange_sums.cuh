/* A small reduction of a team. Each rank stores its operand in lines at all the others, and
 * combines all operands by itself, a chunk at a time. The reductions use two banks by turns: no
 * rank can be two ahead of another, since each needs everybody's lines. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_SUMS_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_SUMS_CUH

#include "gpu/cuda/kernels/combine.cuh"
#include "stream/kernels/exchange_lines.cuh"
#include "stream/kernels/exchange_team.cuh"

enum : uint32_t {
    CHUNK_WORDS = SMIPC_LINE_CHUNK / sizeof(uint64_t)
};

/* A block's shared memory. */
struct sum_room {
    uint64_t word[SMIPC_RANKS_IN_LINES][CHUNK_WORDS];
    bool is_incomplete;
};

static __device__ __forceinline__ uint32_t chunks_of(const smipc_team_part_t &part)
{
    return (uint32_t)(part.length + SMIPC_LINE_CHUNK - 1) / SMIPC_LINE_CHUNK;
}

static __device__ __forceinline__ uint32_t pitch_of(const smipc_team_part_t &part)
{
    return smipc_line_pitch(part.size);
}

/* Where the line of a rank's byte `at` lies in a team. */
static __device__ __forceinline__ uint64_t line_in(uint64_t team, const smipc_team_part_t &part,
                                                   uint64_t round, uint32_t rank, uint32_t at)
{
    return team + SMIPC_TEAM_LINES + round % 2 * SMIPC_TEAM_BANK + 2 * rank * pitch_of(part) + at;
}

/* The thread's words of a chunk: `i` counts them, and `at` their bytes in the operand. */
#define FOR_OWN_WORDS(length, chunk)                                                               \
    for (uint32_t i = threadIdx.x, at = 0;                                                         \
         i < CHUNK_WORDS && (at = (chunk)*SMIPC_LINE_CHUNK + 8U * i) < (length); i += blockDim.x)

static __device__ __forceinline__ uint64_t load_word(uint64_t address, uint64_t room)
{
    uint64_t word = 0;

    if (address % sizeof(word) == 0 && room >= sizeof(word)) {
        return *smipc_global<const uint64_t>(address);
    }
#pragma unroll 1
    for (uint32_t byte = 0; byte < sizeof(word) && byte < room; byte++) {
        word |= (uint64_t)*smipc_global<const uint8_t>(address + byte) << 8 * byte;
    }
    return word;
}

static __device__ __forceinline__ void store_word(uint64_t address, uint64_t room, uint64_t word)
{
    if (address % sizeof(word) == 0 && room >= sizeof(word)) {
        *smipc_global<uint64_t>(address) = word;
        return;
    }
#pragma unroll 1
    for (uint32_t byte = 0; byte < sizeof(word) && byte < room; byte++) {
        *smipc_global<uint8_t>(address + byte) = (uint8_t)(word >> 8 * byte);
    }
}

static __device__ __forceinline__ void load_chunk(const smipc_team_part_t &part, uint32_t chunk,
                                                  sum_room &room)
{
    FOR_OWN_WORDS(part.length, chunk)
    {
        room.word[part.rank][i] = load_word(part.input + at, part.length - at);
    }
}

/* After that. team_of(rank) is the address of a rank's team. */
template <typename Teams>
static __device__ __forceinline__ void send_chunk(const smipc_team_part_t &part, uint64_t round,
                                                  uint32_t chunk, const sum_room &room,
                                                  Teams team_of)
{
    const uint32_t own = part.rank;

    FOR_OWN_WORDS(part.length, chunk)
    {
#pragma unroll 1
        for (uint32_t rank = 0; rank < part.size; rank++) {
            if (rank != own) {
                put_line(line_in(team_of(rank), part, round, own, at), pitch_of(part), round,
                         room.word[own][i]);
            }
        }
    }
}

/* One try at the thread's words. */
static __device__ __forceinline__ bool receive_chunk(const smipc_team_part_t &part, uint64_t round,
                                                     uint32_t chunk, sum_room &room)
{
    const uint32_t depth = 4; /* lines in flight per thread */
    const uint32_t size = part.size;
    bool is_whole = true;

    FOR_OWN_WORDS(part.length, chunk)
    {
#pragma unroll 1
        for (uint32_t first = 0; first < size; first += depth) {
            uint64_t words[depth];
            bool has_come[depth];

#pragma unroll
            for (uint32_t j = 0; j < depth; j++) {
                has_come[j] =
                    get_line(line_in(part.team, part, round, least(first + j, size - 1), at),
                             pitch_of(part), round, words[j]);
            }
#pragma unroll
            for (uint32_t j = 0; j < depth; j++) {
                if (first + j < size && first + j != part.rank) {
                    room.word[first + j][i] = words[j];
                    is_whole &= has_come[j];
                }
            }
        }
    }
    return is_whole;
}

template <typename T> struct word_reducer {
    /* `words` points to rank 0's, which the result replaces. */
    static __device__ __forceinline__ void run(smipc_operator_t op, uint32_t ranks, uint64_t *words)
    {
        if constexpr (!is_pair<T> && sizeof(T) <= sizeof(uint64_t)) {
            constexpr uint32_t count = sizeof(uint64_t) / sizeof(T);
            typename number<T>::value totals[count] = {};
            T items[count];

#pragma unroll 1
            for (uint32_t rank = 0; rank < ranks; rank++) {
                typename number<T>::value next[count];

                memcpy(items, &words[rank * CHUNK_WORDS], sizeof(items));
                for (uint32_t i = 0; i < count; i++) {
                    next[i] = number<T>::load(items[i]);
                    totals[i] = rank == 0 ? next[i] : totals[i];
                }
                if (rank != 0) {
                    combine<T, count>(op, totals, next);
                }
            }
            for (uint32_t i = 0; i < count; i++) {
                items[i] = number<T>::store(totals[i]);
            }
            memcpy(words, items, sizeof(items));
        }
    }
};

static __device__ __noinline__ void sum_chunk(const smipc_team_part_t &part, uint32_t chunk,
                                              sum_room &room)
{
    const smipc_arithmetic_t arithmetic = part.arithmetic;
    const uint32_t ranks = part.size;
    const uint64_t output = part.output;
    const uint64_t length = part.end;

    FOR_OWN_WORDS(length, chunk)
    {
        dispatch<word_reducer>(arithmetic, arithmetic.op, ranks, &room.word[0][i]);
        store_word(output + at, length - at, room.word[0][i]);
    }
}

/* For the whole leader, in each pass. The task's envelope has a bit for each chunk that is left. */
static __device__ __noinline__ void advance_sum(exchange &work, sum_room &room)
{
    smipc_task_t &task = work.task[work.sum];
    const smipc_step_t &step = task.step;
    const smipc_step_t &result = work.task[step.reduce.join].step;
    const smipc_team_part_t part = smipc_team_part_of(&step, &result);
    const bool begins = task.phase == NEW && is_ready(work, task);
    const uint64_t round = team_at(step.other).line_round + (begins ? 1 : 0);
    uint64_t left = begins ? ((uint64_t)1 << chunks_of(part)) - 1 : task.envelope;

    for (uint32_t chunk = 0; begins && chunk < chunks_of(part); chunk++) {
        load_chunk(part, chunk, room);
        send_chunk(part, round, chunk, room,
                   [&](uint32_t rank) { return team_at(step.other).team[rank]; });
    }
    if (threadIdx.x == 0) {
        room.is_incomplete = false;
    }
    __syncthreads();
    for (; left != 0; left &= left - 1) {
        const uint32_t chunk = (uint32_t)__ffs((int)left) - 1;

        if (!receive_chunk(part, round, chunk, room)) {
            room.is_incomplete = true;
        }
        __syncthreads();
        if (room.is_incomplete) {
            break;
        }
        load_chunk(part, chunk, room);
        sum_chunk(part, chunk, room);
        __syncthreads();
    }
    if (threadIdx.x == 0 && (begins || task.phase == POSTED)) {
        smipc_global<smipc_stream_team_t>(step.other)->line_round = round;
        work.pass.has_news |= begins || left != task.envelope;
        task.envelope = left;
        task.phase = left != 0 ? POSTED : ENDING;
        if (left == 0) {
            add_action(work, task);
            task.moved = result.length;
        }
    }
    __syncthreads();
}

#endif
