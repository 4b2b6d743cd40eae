/* The module of kernels, and those that copy a list. These wait for nothing, and are right for any
 * block and grid size. */
#include "device/copy_range.cuh"
#include "device/gate.cuh"
#include "device/reduce.cuh"
#include "device/waiter.cuh"

template <typename List> static __device__ uint64_t entry_of_tile(const List &list, uint64_t tile)
{
    uint64_t first = 0;

    for (uint64_t count = list.head.count; count > 1; count -= count / 2) {
        if (list.entry[first + count / 2].first_tile <= tile) {
            first += count / 2;
        }
    }
    return first;
}

static __device__ void copy_tile(const smipc_range_copy_t &copy, uint64_t tile)
{
    const uint64_t start = tile * SMIPC_RANGE_TILE;

    copy_range(copy.to + start, copy.from + start,
               (uint32_t)least(copy.length - start, SMIPC_RANGE_TILE), {blockDim.x, threadIdx.x});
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

static __device__ void copy_tile(const smipc_shaped_copy_t &copy, uint64_t tile)
{
    const uint64_t span = sizeof(word16);
    const uint64_t start = tile * SMIPC_SHAPE_TILE;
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

template <typename List> static __device__ void copy_list(const List &list)
{
    const bool is_admitted = enter_gate(list.head.pass);

    for (uint64_t tile = blockIdx.x; is_admitted && tile < list.head.tiles; tile += gridDim.x) {
        const auto &copy = list.entry[entry_of_tile(list, tile)];

        copy_tile(copy, tile - copy.first_tile);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        finish_block(list.head, is_admitted);
    }
}

extern "C" __global__ void smipc_copy_few_ranges(const __grid_constant__ smipc_few_ranges_t list)
{
    copy_list(list);
}

extern "C" __global__ void smipc_copy_many_ranges(const __grid_constant__ smipc_many_ranges_t list)
{
    copy_list(list);
}

extern "C" __global__ void smipc_copy_few_shapes(const __grid_constant__ smipc_few_shapes_t list)
{
    copy_list(list);
}

extern "C" __global__ void smipc_copy_many_shapes(const __grid_constant__ smipc_many_shapes_t list)
{
    copy_list(list);
}
