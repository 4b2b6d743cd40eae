/* Copies bytes that are not adjacent: those of any shape, and more quickly those of one stride. */
#ifndef SMIPC_GPU_CUDA_KERNELS_COPY_SHAPE_CUH
#define SMIPC_GPU_CUDA_KERNELS_COPY_SHAPE_CUH

#include "gpu/cuda/kernels/copy_range.cuh"
#include "gpu/kernel_args.h"

enum {
    WARP_THREADS = 32
};

/* Steps into the repetition that holds `position`, and cuts `run` at its end. */
static __device__ __forceinline__ void descend(smipc_level_t repeat, uint64_t &address,
                                               uint64_t &position, uint64_t &run)
{
    const uint64_t index = position / repeat.unit;

    address += index * (uint64_t)repeat.stride;
    position -= index * repeat.unit;
    run = least(run, repeat.unit - position);
}

static __device__ __forceinline__ const smipc_node_t *node_at(uint64_t nodes, uint64_t index)
{
    return smipc_global<const smipc_node_t>(nodes + index * sizeof(smipc_node_t));
}

/* The address of a packed position. Cuts `run` to the bytes that are adjacent from there on. */
static __device__ uint64_t locate(const smipc_view_t &view, uint64_t position, uint64_t &run)
{
    uint64_t address = view.origin;
    uint64_t first = view.shape.first_root;

    position += view.position;
    for (uint32_t depth = 0; depth < view.shape.levels; depth++) {
        descend(view.shape.level[depth], address, position, run);
    }
    for (uint32_t count = view.shape.roots; count > 0;) {
        for (; count > 1; count -= count / 2) {
            if (node_at(view.nodes, first + count / 2)->start <= position) {
                first += count / 2;
            }
        }

        const smipc_node_t node = *node_at(view.nodes, first);

        address += (uint64_t)node.displacement;
        position -= node.start;
        descend(node.repeat, address, position, run);
        first = node.first_child;
        count = node.children;
    }
    return address + position;
}

/* One thread copies at most 16 adjacent bytes, in the widest words that their addresses allow. */
static __device__ void copy_run(uint64_t to, uint64_t from, uint64_t length)
{
    const uint64_t skew = to | from | length;

    for (uint64_t at = 0; at < length;) {
        if (skew % 16 == 0) {
            move<word16>(to + at, from + at);
            at += 16;
        } else if (skew % 8 == 0) {
            move<uint64_t>(to + at, from + at);
            at += 8;
        } else if (skew % 4 == 0) {
            move<uint32_t>(to + at, from + at);
            at += 4;
        } else {
            move<uint8_t>(to + at, from + at);
            at += 1;
        }
    }
}

static __device__ __forceinline__ uint64_t locate(const smipc_rows_t &rows, uint32_t position)
{
    return rows.address +
           (rows.unit == 0 ? position
                           : (uint64_t)(position / rows.unit) * rows.stride + position % rows.unit);
}

template <typename Word>
static __device__ void copy_row_words(const smipc_command_range_t &range, crew threads)
{
    const uint32_t length = (uint32_t)range.length;
    const uint32_t step = threads.size * sizeof(Word);
    const uint32_t depth = 4; /* loads in flight per thread */

    for (uint32_t at = threads.index * sizeof(Word); at < length; at += depth * step) {
        Word words[depth] = {};

        for (uint32_t i = 0; i < depth && at + i * step < length; i++) {
            words[i] = *smipc_global<const Word>(locate(range.from, at + i * step));
        }
        for (uint32_t i = 0; i < depth && at + i * step < length; i++) {
            *smipc_global<Word>(locate(range.to, at + i * step)) = words[i];
        }
    }
}

/* A strided range must be made of 4-byte words. */
static inline __device__ void copy_rows(const smipc_command_range_t &range, crew threads)
{
    if (threads.index >= range.length) {
        return;
    }
    if ((range.from.unit | range.to.unit) == 0) {
        copy_range(range.to.address, range.from.address, (uint32_t)range.length, threads);
    } else if (SMIPC_RANGE_ALIGNMENTS(range) % sizeof(uint64_t) == 0) {
        copy_row_words<uint64_t>(range, threads);
    } else {
        copy_row_words<uint32_t>(range, threads);
    }
}

#endif
