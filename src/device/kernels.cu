/* Copy kernels. None waits for anything, and all are right for any block and grid size. */
#include "device/kernel_args.h"
#include "device/kernel_memory.cuh"
#include "device/reduce.cuh"

struct alignas(16) word16 {
    uint64_t low;
    uint64_t high;
};

static __device__ __forceinline__ uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

template <typename List> static __device__ uint64_t entry_of_tile(const List &list, uint64_t tile)
{
    uint64_t first = 0;

    for (uint64_t count = list.count; count > 1; count -= count / 2) {
        if (list.entry[first + count / 2].first_tile <= tile) {
            first += count / 2;
        }
    }
    return first;
}

template <typename Word> static __device__ __forceinline__ void move(uint64_t to, uint64_t from)
{
    *smipc_global<Word>(to) = *smipc_global<const Word>(from);
}

/* The whole block copies one tile whose two addresses are congruent modulo the word size. */
template <typename Word>
static __device__ void copy_words(uint64_t to, uint64_t from, uint32_t length)
{
    const uint32_t size = sizeof(Word);
    const uint32_t head = (uint32_t)least(length, (0 - to) % size);
    const uint32_t tail = length - (length - head) % size;
    const uint32_t step = blockDim.x * size;
    const uint32_t depth = 4; /* loads in flight per thread */
    uint32_t at = head + threadIdx.x * size;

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
    for (at = threadIdx.x; at < head; at += blockDim.x) {
        move<uint8_t>(to + at, from + at);
    }
    for (at = tail + threadIdx.x; at < length; at += blockDim.x) {
        move<uint8_t>(to + at, from + at);
    }
}

template <typename List> static __device__ void copy_ranges(const List &list)
{
    for (uint64_t tile = blockIdx.x; tile < list.tiles; tile += gridDim.x) {
        const smipc_range_copy_t &copy = list.entry[entry_of_tile(list, tile)];
        const uint64_t start = (tile - copy.first_tile) * SMIPC_RANGE_TILE;
        const uint32_t length = (uint32_t)least(copy.length - start, SMIPC_RANGE_TILE);
        const uint64_t skew = copy.to ^ copy.from;

        if (skew % 16 == 0) {
            copy_words<word16>(copy.to + start, copy.from + start, length);
        } else if (skew % 8 == 0) {
            copy_words<uint64_t>(copy.to + start, copy.from + start, length);
        } else if (skew % 4 == 0) {
            copy_words<uint32_t>(copy.to + start, copy.from + start, length);
        } else {
            copy_words<uint8_t>(copy.to + start, copy.from + start, length);
        }
    }
}

extern "C" __global__ void smipc_copy_few_ranges(const __grid_constant__ smipc_few_ranges_t list)
{
    copy_ranges(list);
}

extern "C" __global__ void smipc_copy_many_ranges(const __grid_constant__ smipc_many_ranges_t list)
{
    copy_ranges(list);
}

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

extern "C" __global__ void smipc_copy_shapes(const __grid_constant__ smipc_shaped_copies_t list)
{
    const uint64_t span = sizeof(word16);

    for (uint64_t tile = blockIdx.x; tile < list.tiles; tile += gridDim.x) {
        const smipc_shaped_copy_t &copy = list.entry[entry_of_tile(list, tile)];
        const uint64_t start = (tile - copy.first_tile) * SMIPC_SHAPE_TILE;
        const uint64_t end = least(copy.length, start + SMIPC_SHAPE_TILE);

        for (uint64_t mine = start + threadIdx.x * span; mine < end; mine += blockDim.x * span) {
            const uint64_t stop = least(end, mine + span);

            for (uint64_t position = mine; position < stop;) {
                uint64_t run = stop - position;
                const uint64_t from = locate(copy.from, position, run);
                const uint64_t to = locate(copy.to, position, run);

                copy_run(to, from, run);
                position += run;
            }
        }
    }
}
