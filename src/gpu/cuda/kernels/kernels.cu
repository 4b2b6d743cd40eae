/* The module of kernels, and those that copy a list. These wait for nothing, and are right for any
 * block and grid size. */
#include "gpu/cuda/kernels/copy_shape.cuh"
#include "gpu/cuda/kernels/gate.cuh"
#include "gpu/cuda/kernels/reduce.cuh"
#include "gpu/cuda/kernels/waiter.cuh"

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
