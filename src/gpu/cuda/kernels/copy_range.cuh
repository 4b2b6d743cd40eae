/* Copies adjacent bytes with several threads, in the widest words that the addresses allow. */
#ifndef SMIPC_GPU_CUDA_KERNELS_COPY_RANGE_CUH
#define SMIPC_GPU_CUDA_KERNELS_COPY_RANGE_CUH

#include "gpu/cuda/kernels/kernel_memory.cuh"

struct alignas(16) word16 {
    uint64_t low;
    uint64_t high;
};

static __device__ __forceinline__ uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

template <typename Word> static __device__ __forceinline__ void move(uint64_t to, uint64_t from)
{
    *smipc_global<Word>(to) = *smipc_global<const Word>(from);
}

/* Some of a block's threads, and which of them this one is. */
struct crew {
    uint32_t size;
    uint32_t index;
};

/* For two addresses that are congruent modulo the word size. */
template <typename Word>
static __device__ void copy_words(uint64_t to, uint64_t from, uint32_t length, crew threads)
{
    const uint32_t size = sizeof(Word);
    const uint32_t head = (uint32_t)least(length, (0 - to) % size);
    const uint32_t tail = length - (length - head) % size;
    const uint32_t step = threads.size * size;
    const uint32_t depth = 4; /* loads in flight per thread */
    uint32_t at = head + threads.index * size;

    for (; at + (depth - 1) * step < tail; at += depth * step) {
        Word words[depth];

        for (uint32_t i = 0; i < depth; i++) {
            words[i] = *smipc_global<const Word>(from + at + i * step);
        }
        for (uint32_t i = 0; i < depth; i++) {
            *smipc_global<Word>(to + at + i * step) = words[i];
        }
    }
    for (; at < tail; at += step) {
        move<Word>(to + at, from + at);
    }
    for (at = threads.index; at < head; at += threads.size) {
        move<uint8_t>(to + at, from + at);
    }
    for (at = tail + threads.index; at < length; at += threads.size) {
        move<uint8_t>(to + at, from + at);
    }
}

static __device__ void copy_range(uint64_t to, uint64_t from, uint32_t length, crew threads)
{
    const uint64_t skew = to ^ from;

    if (skew % 16 == 0) {
        copy_words<word16>(to, from, length, threads);
    } else if (skew % 8 == 0) {
        copy_words<uint64_t>(to, from, length, threads);
    } else if (skew % 4 == 0) {
        copy_words<uint32_t>(to, from, length, threads);
    } else {
        copy_words<uint8_t>(to, from, length, threads);
    }
}

#endif
