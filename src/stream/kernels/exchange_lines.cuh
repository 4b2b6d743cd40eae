/* Lines: data that carries its flags, so that it needs no fence and no second trip.
 *
 * Each half of an 8-byte word travels in a word of its own, `pitch` apart, below 32 bits that stand
 * for a number. The memory starts as zero and holds nothing but lines, and the numbers start at 1
 * and never repeat. */
#ifndef SMIPC_STREAM_KERNELS_EXCHANGE_LINES_CUH
#define SMIPC_STREAM_KERNELS_EXCHANGE_LINES_CUH

#include "gpu/cuda/kernels/kernel_sync.cuh"

/* The second differs between numbers whose lower halves are equal. */
static __device__ __forceinline__ uint32_t line_flag(uint64_t number, uint32_t half)
{
    return (uint32_t)number + half * (uint32_t)(number >> 32);
}

static __device__ __forceinline__ void put_line(uint64_t line, uint64_t pitch, uint64_t number,
                                                uint64_t word)
{
    smipc_store(line, (uint64_t)line_flag(number, 0) << 32 | (uint32_t)word);
    smipc_store(line + pitch, (uint64_t)line_flag(number, 1) << 32 | word >> 32);
}

/* False if it has not come. */
static __device__ __forceinline__ bool get_line(uint64_t line, uint64_t pitch, uint64_t number,
                                                uint64_t &word)
{
    const uint64_t low = smipc_peek(line);
    const uint64_t high = smipc_peek(line + pitch);

    word = high << 32 | (uint32_t)low;
    return low >> 32 == line_flag(number, 0) && high >> 32 == line_flag(number, 1);
}

/* For a line that its sender is known to have stored, so that it is on its way. */
static __device__ __forceinline__ uint64_t await_line(uint64_t line, uint64_t pitch,
                                                      uint64_t number)
{
    uint64_t word = 0;

    while (!get_line(line, pitch, number, word)) {
        smipc_pause();
    }
    return word;
}

#endif
