/* Large messages and operands that peers fetch from the program's own buffers. */
#include "config.h"

#include "stream/common.h"

#include <stdlib.h>

enum {
    SIZE = 300 * KIB,
    ROUNDS_IN_PLACE = 3
};

typedef void step_t(const lane_t *lane, const test_buffer_t *out, const test_buffer_t *in,
                    size_t round);

static test_memory_t lent_kind(void)
{
    return test_number_option("vmm", 0) != 0 ? TEST_VMM_FD : TEST_DEVICE;
}

static unsigned long long staged(const lane_t *lane)
{
    lane_sync(lane);
    return test_counter("stream_staged");
}

/* Until several rounds in a row have been fetched in place on all ranks. A loan that never comes
 * about ends the test by its timeout. */
static void repeat_until_lent(const lane_t *lane, const test_buffer_t *out, const test_buffer_t *in,
                              step_t *step)
{
    for (size_t round = 0, in_place = 0; in_place < ROUNDS_IN_PLACE; round++) {
        const unsigned long long before = staged(lane);

        step(lane, out, in, round);

        int was_staged = staged(lane) != before;

        MPI_Allreduce(MPI_IN_PLACE, &was_staged, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
        in_place = was_staged ? 0 : in_place + 1;
    }
}

/* The second buffers take the place of the first, probably at their addresses. */
static void repeat_on_new_buffers(step_t *step)
{
    lane_t lane = lane_open();

    for (size_t turn = 0; turn < 2; turn++) {
        test_buffer_t out = test_buffer_alloc(lent_kind(), SIZE, turn * 8);
        test_buffer_t in = test_buffer_alloc(lent_kind(), SIZE, 0);

        test_describe("turn %zu", turn);
        repeat_until_lent(&lane, &out, &in, step);
        test_buffer_free(&in);
        test_buffer_free(&out);
    }
    lane_close(&lane);
}

static void shift_layout(const lane_t *lane, const test_buffer_t *out, const test_buffer_t *in,
                         size_t round)
{
    const gpu_layout_t layout = round % 2 == 0 ? GPU_CONTIGUOUS : GPU_STRIDED;
    const uint64_t seed = gpu_new_seed();
    MPI_Datatype type = gpu_layout_type(layout, SIZE);

    test_buffer_fill(out, seed + (uint64_t)test_rank, SIZE);
    test_buffer_clear(in);
    CHECK_MPI(MPIX_Sendrecv_enqueue(out->data, 1, type, lane->next, 0, in->data, 1, type,
                                    lane->previous, 0, lane->comm, MPI_STATUS_IGNORE));
    MPI_Type_free(&type);
    lane_sync(lane);
    gpu_layout_expect(in, layout, seed + (uint64_t)lane->previous);
}

static void messages(void)
{
    repeat_on_new_buffers(shift_layout);
}

/* All ranks get the result, or each a share of odd length, or only one. */
static void reduce_shares(const lane_t *lane, const test_buffer_t *out, const test_buffer_t *in,
                          size_t round)
{
    const size_t share = (SIZE / sizeof(uint32_t) / (size_t)test_ranks - 1) | 1;
    const size_t count = share * (size_t)test_ranks;
    const uint32_t ranks = (uint32_t)test_ranks;
    uint32_t *numbers = test_calloc(count, sizeof(*numbers));
    size_t first = 0;
    size_t length = count;

    for (size_t i = 0; i < count; i++) {
        numbers[i] = (uint32_t)(i + round) * (uint32_t)(test_rank + 1);
    }
    test_buffer_write(out, 0, numbers, count * sizeof(*numbers));
    test_buffer_clear(in);
    if (round % 3 == 0) {
        CHECK_MPI(MPIX_Allreduce_enqueue(out->data, in->data, (int)count, MPI_UINT32_T, MPI_SUM,
                                         lane->comm));
    } else if (round % 3 == 1) {
        CHECK_MPI(MPIX_Reduce_scatter_block_enqueue(out->data, in->data, (int)share, MPI_UINT32_T,
                                                    MPI_SUM, lane->comm));
        first = share * (size_t)test_rank;
        length = share;
    } else {
        CHECK_MPI(MPIX_Reduce_enqueue(out->data, in->data, (int)count, MPI_UINT32_T, MPI_SUM, 1,
                                      lane->comm));
        length = test_rank == 1 ? count : 0;
    }
    lane_sync(lane);
    test_buffer_read(in, 0, numbers, count * sizeof(*numbers));
    for (size_t i = 0; i < length; i++) {
        CHECK_EQ(numbers[i], (uint32_t)(first + i + round) * (ranks * (ranks + 1) / 2));
    }
    test_blank_expect(numbers + length, (count - length) * sizeof(*numbers), "beyond the share");
    free(numbers);
}

static void reductions(void)
{
    repeat_on_new_buffers(reduce_shares);
}

/* Only rank 0's memory cannot be lent, and it lends its scratch memory instead. */
static void reductions_beside_a_pool(void)
{
    lane_t lane = lane_open();
    test_buffer_t out = test_buffer_alloc(test_rank == 0 ? TEST_POOL : TEST_DEVICE, SIZE, 0);
    test_buffer_t in = test_buffer_alloc(out.kind, SIZE, 0);

    for (size_t round = 0; round < 12; round++) {
        const unsigned long long before = staged(&lane);

        reduce_shares(&lane, &out, &in, round);
        CHECK(test_rank != 0 || staged(&lane) == before + 1);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    test_buffer_free(&in);
    test_buffer_free(&out);
    lane_close(&lane);
}

/* Rank 0 has made its last MPI call before rank 1 captures its send. The message says when one has
 * been fetched in place. */
static void graph_without_mpi(void)
{
    lane_t lane = lane_open();
    test_buffer_t buffer = test_buffer_alloc(lent_kind(), SIZE, 0);
    uint8_t is_last = 0;

    if (test_rank == 1) {
        gpu_signal_await();
    }
    lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CHECK_MPI(test_rank == 1 ? MPIX_Send_enqueue(buffer.data, SIZE, MPI_BYTE, 0, 0, lane.comm)
                             : MPIX_Recv_enqueue(buffer.data, SIZE, MPI_BYTE, 1, 0, lane.comm,
                                                 MPI_STATUS_IGNORE));

    CUgraphExec graph = lane_instantiate(&lane);

    if (test_rank == 0) {
        gpu_signal_raise();
    }
    for (bool was_in_place = false; is_last == 0;) {
        const unsigned long long before = staged(&lane);

        is_last = was_in_place ? 1 : 0;
        test_buffer_write(&buffer, SIZE - 1, &is_last, 1);
        CU(cuGraphLaunch, graph, lane.cuda);
        was_in_place = staged(&lane) == before && test_rank == 1;
        test_buffer_read(&buffer, SIZE - 1, &is_last, 1);
    }
    CU(cuGraphExecDestroy, graph);
    test_buffer_free(&buffer);
    lane_close(&lane);
}

/* Returns whether the new buffer has the old one's address on all ranks. */
static bool allocate_again(test_buffer_t *buffer)
{
    const uintptr_t before = (uintptr_t)buffer->data;

    test_buffer_free(buffer);
    *buffer = test_buffer_alloc(TEST_DEVICE, SIZE, 0);

    int is_same = (uintptr_t)buffer->data == before;

    MPI_Allreduce(MPI_IN_PLACE, &is_same, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return is_same;
}

/* The graph is captured once the peers have mapped its buffers. */
static void graph_outlives_memory(void)
{
    lane_t lane = lane_open();
    test_buffer_t out = test_buffer_alloc(TEST_DEVICE, SIZE, 0);
    test_buffer_t in = test_buffer_alloc(TEST_DEVICE, SIZE, 0);

    repeat_until_lent(&lane, &out, &in, shift_layout);
    lane_capture(&lane, CU_STREAM_CAPTURE_MODE_GLOBAL);
    lane_shift(&lane, &out, &in, SIZE, 0);

    CUgraphExec graph = lane_instantiate(&lane);

    for (size_t round = 0; round < 3; round++) {
        test_buffer_fill(&out, lane_seed(test_rank, round), SIZE);
        CU(cuGraphLaunch, graph, lane.cuda);
        lane_sync(&lane);
        test_buffer_expect(&in, lane_seed(lane.previous, round), SIZE);
        if (!allocate_again(&out)) {
            test_skip("the driver chose another address");
        }
    }
    CU(cuGraphExecDestroy, graph);
    test_buffer_free(&in);
    test_buffer_free(&out);
    lane_close(&lane);
}

static void map_chunk(CUdeviceptr address, size_t size)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle chunk = 0;

    CU(cuCtxGetDevice, &access.location.id);
    CU(cuMemCreate, &chunk, size,
       &(CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                              .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                              .location = access.location},
       0);
    CU(cuMemMap, address, size, 0, chunk, 0);
    CU(cuMemRelease, chunk);
    CU(cuMemSetAccess, address, size, &access, 1);
}

/* The buffer spans two VMM mappings, and keeps the first. */
static void replaced_mapping(void)
{
    const size_t chunk = 2 * MIB;
    lane_t lane = lane_open();
    test_buffer_t in = test_buffer_alloc(TEST_DEVICE, SIZE, 0);
    CUdeviceptr heap = 0;

    CU(cuMemAddressReserve, &heap, 2 * chunk, 0, 0, 0);
    map_chunk(heap, chunk);

    const test_buffer_t out = {.kind = TEST_VMM_FD,
                               .data = gpu_pointer(heap + chunk - SIZE / 2),
                               .size = SIZE,
                               .base = gpu_pointer(heap + chunk - SIZE / 2 - TEST_GUARD_SIZE),
                               .capacity = SIZE + 2 * (size_t)TEST_GUARD_SIZE,
                               .context = test_cuda_context()};

    for (int turn = 0; turn < 3; turn++) {
        map_chunk(heap + chunk, chunk);
        repeat_until_lent(&lane, &out, &in, shift_layout);
        CU(cuMemUnmap, heap + chunk, chunk);
    }
    CU(cuMemUnmap, heap, chunk);
    CU(cuMemAddressFree, heap, 2 * chunk);
    test_buffer_free(&in);
    lane_close(&lane);
}

/* Many of the buffers are gone before their peer has come to map them. They are of each kind. */
static void freed_buffers(void)
{
    lane_t lane = lane_open();

    for (size_t round = 0; round < gpu_rounds(40, 10); round++) {
        const size_t size = SIZE + round % 3 * MIB;
        test_buffer_t out = lane_buffer(round, size, 0);
        test_buffer_t in = lane_buffer(round, size, 0);

        for (size_t use = 0; use <= round % 3; use++) {
            test_buffer_fill(&out, lane_seed(test_rank, 3 * round + use), size);
            lane_shift(&lane, &out, &in, size, 0);
            lane_sync(&lane);
            test_buffer_expect(&in, lane_seed(lane.previous, 3 * round + use), size);
        }
        test_buffer_free(&out);
        test_buffer_free(&in);
    }
    gpu_barrier();
    gpu_barrier();
    if (gpu_is_fake()) {
        CHECK(FAKE(fakecuda_open_handles) < (size_t)test_ranks + 1);
    }
    lane_close(&lane);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(messages),          TEST(reductions),
                                         TEST(graph_without_mpi), TEST(graph_outlives_memory),
                                         TEST(freed_buffers),     TEST(reductions_beside_a_pool),
                                         TEST(replaced_mapping)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
