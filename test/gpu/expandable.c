/* Memory as PyTorch's expandable_segments has it: one reserved range, in which physical
 * allocations, here chunks, come and go, and in which a buffer may start and end anywhere.
 *
 * Options: chunk=MIB (20), chunks=N (5). */
#include "config.h"

#include "gpu/common.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define RESERVED (2048 * MIB)
#define BOUNCE_BLOCK (32 * MIB)

enum {
    PIECE = 40 << 10, /* two of them are above the eager limit */
    MOST_BLOCKS = 8
};

static CUdeviceptr heap;
static size_t chunk_size;
static size_t chunks;
static uint64_t other_unmaps; /* than those of this test's chunks at the peers */
static CUmemAccessDesc own_gpu = {{CU_MEM_LOCATION_TYPE_DEVICE, 0},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

static void map_chunks(size_t first, size_t end)
{
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .requestedHandleTypes =
                                                CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                            .location = own_gpu.location};

    for (size_t i = first; i < end; i++) {
        CUmemGenericAllocationHandle chunk = 0;

        CU(cuMemCreate, &chunk, chunk_size, &properties, 0);
        CU(cuMemMap, heap + i * chunk_size, chunk_size, 0, chunk, 0);
        CU(cuMemRelease, chunk);
    }
    CU(cuMemSetAccess, heap + first * chunk_size, (end - first) * chunk_size, &own_gpu, 1);
}

static void unmap_chunks(size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        CU(cuMemUnmap, heap + i * chunk_size, chunk_size);
    }
}

static uint64_t calls(const char *name)
{
    return FAKE(fakecuda_library_calls, name);
}

static void open_heap(void)
{
    test_cuda_context();
    chunk_size = test_number_option("chunk", 20) * MIB;
    chunks = test_number_option("chunks", 5);
    CU(cuCtxGetDevice, &own_gpu.location.id);
    CU(cuMemAddressReserve, &heap, RESERVED, 0, 0, 0);
    map_chunks(0, chunks);
    /* At its first GPU buffer smipc proves its hooks, by a call that may reach the driver. */
    MPI_Sendrecv(gpu_pointer(heap), 1, MPI_BYTE, 0, 0, gpu_pointer(heap + 1), 1, MPI_BYTE, 0, 0,
                 MPI_COMM_SELF, MPI_STATUS_IGNORE);
    other_unmaps = gpu_is_fake() ? calls("cuMemUnmap") - calls("cuMemMap") : 0;
}

static void close_heap(size_t mapped_chunks)
{
    unmap_chunks(0, mapped_chunks);
    CU(cuMemAddressFree, heap, RESERVED);
}

static test_buffer_t buffer_at(size_t offset, size_t size)
{
    return (test_buffer_t){.kind = TEST_VMM_FD,
                           .data = gpu_pointer(heap + offset),
                           .size = size,
                           .base = gpu_pointer(heap + offset - TEST_GUARD_SIZE),
                           .capacity = size + 2 * (size_t)TEST_GUARD_SIZE,
                           .context = test_cuda_context()};
}

/* From near the end of one chunk to near the start of a later one. No two calls have one size. */
static void sum_over(size_t first, size_t last)
{
    static size_t margin = PIECE;

    margin += 4 * KIB;
    test_describe("a sum over chunks %zu to %zu", first, last);

    const test_buffer_t buffer =
        buffer_at((first + 1) * chunk_size - margin, (last - first - 1) * chunk_size + 2 * margin);
    const unsigned long long before = test_counter("direct_collectives");
    const uint64_t seed = gpu_sum_prepare(&buffer);

    CHECK_MPI(gpu_sum(&buffer));
    test_buffer_expect(&buffer, seed, buffer.size);
    CHECK_EQ(test_counter("direct_collectives") - before, 1);
}

/* Rank 0 sends a piece of two chunks, which spans those between at little cost. Rank 1 has to map
 * them, since its own memory cannot be shared. Rank 0 calls `meanwhile`, unless that is NULL, once
 * the send has begun. True if the message has gone by IPC. */
static bool pass_pieces(size_t first, size_t last, void (*meanwhile)(void))
{
    const unsigned long long before = test_counter("ipc_messages");
    const uint64_t seed = gpu_new_seed();

    test_describe("pieces of chunks %zu and %zu", first, last);
    if (test_rank == 0) {
        const test_buffer_t pieces[] = {buffer_at(first * chunk_size + MIB, PIECE),
                                        buffer_at(last * chunk_size + MIB, PIECE)};
        MPI_Datatype type = MPI_DATATYPE_NULL;
        MPI_Request request = MPI_REQUEST_NULL;
        static uint8_t bytes[2 * PIECE];

        test_pattern_fill(bytes, sizeof(bytes), seed, 0);
        test_buffer_write(&pieces[0], 0, bytes, PIECE);
        test_buffer_write(&pieces[1], 0, bytes + PIECE, PIECE);
        MPI_Type_create_hvector(2, PIECE, pieces[1].data - pieces[0].data, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        MPI_Isend(pieces[0].data, 1, type, 1, 0, MPI_COMM_WORLD, &request);
        if (meanwhile != NULL) {
            meanwhile();
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Type_free(&type);
    } else if (test_rank == 1) {
        test_buffer_t target = test_buffer_alloc(TEST_POOL, 2 * (size_t)PIECE, 0);

        MPI_Recv(target.data, 2 * PIECE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        test_buffer_expect(&target, seed, target.size);
        test_buffer_free(&target);
    }
    return test_rank > 1 || test_counter("ipc_messages") != before;
}

static void use_every_span(size_t end)
{
    for (size_t first = 0; first + 1 < end; first++) {
        sum_over(first, first + 1);
        for (size_t last = first + 1; last < end; last++) {
            CHECK(pass_pieces(first, last, NULL));
        }
    }
}

/* Each rank has had `created` chunks, and has freed some on `frees` occasions. A peer's scratch
 * memory may count as a miss too. */
static void expect_one_mapping_each(size_t created, size_t frees)
{
    const size_t peers = (size_t)test_ranks - 1;

    CHECK(test_counter("import_misses") <= (created + 1) * peers);
    if (gpu_is_fake()) {
        printf("rank %d: %zu chunks each: %d exported, %d mapped, %d ranges reserved\n", test_rank,
               created, (int)calls("cuMemExportToShareableHandle"), (int)calls("cuMemMap"),
               (int)calls("cuMemAddressReserve"));
        CHECK(calls("cuMemExportToShareableHandle") <= created * peers);
        CHECK(calls("cuMemImportFromShareableHandle") <= created * peers);
        CHECK(calls("cuMemMap") <= created * peers);
        CHECK(calls("cuMemSetAccess") <= created * peers);
        /* Which chunks a rank maps depends on who comes last to each sum. So a free may take all
         * that it has of a peer's, and it then gives the range back. */
        CHECK(calls("cuMemAddressReserve") <= (1 + frees) * peers);
        CHECK(calls("cuMemAddressReserve") <= calls("cuMemAddressFree") + peers);
    }
}

/* Each rank has `left` chunks. */
static void expect_kept(size_t left)
{
    const size_t peers = (size_t)test_ranks - 1;

    gpu_barrier();
    if (gpu_is_fake()) {
        const uint64_t kept = calls("cuMemMap") - (calls("cuMemUnmap") - other_unmaps);

        CHECK_MSG(kept <= left * peers, "%d chunks are mapped", (int)kept);
        CHECK(left != 0 || calls("cuMemAddressFree") == calls("cuMemAddressReserve"));
    }
    CHECK(left != 0 || test_counter("import_bytes") % BOUNCE_BLOCK == 0);
    gpu_barrier();
}

static void each_chunk_is_mapped_once(void)
{
    (void)test_counter("import_misses");
    open_heap();
    use_every_span(chunks);
    sum_over(0, 2);
    sum_over(1, 4);
    expect_one_mapping_each(chunks, 0);

    /* As empty_cache does, while tensors are left in two chunks. */
    unmap_chunks(2, chunks);
    expect_kept(2);
    use_every_span(2);
    expect_one_mapping_each(chunks, 1);

    /* The addresses come back with other memory, and then so with no barrier before. */
    map_chunks(2, chunks);
    use_every_span(chunks);
    unmap_chunks(1, 2);
    map_chunks(1, 2);
    use_every_span(3);
    expect_one_mapping_each(2 * chunks - 1, 2);

    close_heap(chunks);
    expect_kept(0);
}

/* Rank 1 makes no MPI call after rank 0's free. Its own free of VMM memory has to do. */
static void a_free_closes_what_peers_have_freed(void)
{
    open_heap();
    CHECK(pass_pieces(0, chunks - 1, NULL));
    gpu_barrier();

    const unsigned long long mapped = test_counter("import_bytes");

    if (test_rank == 0) {
        gpu_signal_await();
        close_heap(chunks);
        gpu_signal_raise();
    } else {
        gpu_signal_raise();
        gpu_signal_await();
        close_heap(chunks);
        CHECK(test_counter("import_bytes") + chunks * chunk_size <= mapped);
    }
}

static void a_buffer_spans_many_mappings(void)
{
    open_heap();
    CHECK(pass_pieces(chunks / 3, chunks / 2, NULL));
    CHECK(pass_pieces(0, chunks - 1, NULL));
    sum_over(0, 3);
    close_heap(chunks);
    expect_kept(0);
}

/* For a job that hears no frees, and may keep two descriptors. */
static void mappings_beyond_the_kept_descriptors_are_bounced(void)
{
    open_heap();
    CHECK(pass_pieces(0, 1, NULL));
    CHECK(!pass_pieces(1, 2, NULL));
    unmap_chunks(0, 1);
    map_chunks(0, 1);
    for (size_t i = 0; i < chunks; i++) {
        gpu_barrier(); /* each checks an export or more */
    }
    CHECK(pass_pieces(1, 2, NULL));
    close_heap(chunks);
}

/* Strided blocks lie in the even chunks, and the odd ones have no memory. The ranks take turns at
 * sending, so that each is once the owner of the GPU and once not. */
static void gaps_have_no_memory(void)
{
    static const int lengths[] = {1, 5, PIECE};
    static uint8_t bytes[MOST_BLOCKS * PIECE];

    open_heap();
    CHECK(chunks % 2 == 1 && chunks < 2 * (size_t)MOST_BLOCKS);
    for (size_t i = 1; i < chunks; i += 2) {
        unmap_chunks(i, i + 1);
    }
    for (size_t round = 0; round < 2 * TEST_COUNT(lengths); round++) {
        const size_t blocks = chunks / 2 + 1;
        const size_t length = (size_t)lengths[round / 2];
        const int sender = (int)(round % 2);
        const uint64_t seed = gpu_new_seed();
        MPI_Datatype type = MPI_DATATYPE_NULL;

        test_describe("blocks of %zu bytes from rank %d", length, sender);
        MPI_Type_create_hvector((int)blocks, (int)length, (MPI_Aint)(2 * chunk_size), MPI_BYTE,
                                &type);
        MPI_Type_commit(&type);
        if (test_rank == sender) {
            test_pattern_fill(bytes, blocks * length, seed, 0);
            for (size_t i = 0; i < blocks; i++) {
                const test_buffer_t block = buffer_at(2 * i * chunk_size + MIB, length);

                test_buffer_write(&block, 0, bytes + i * length, length);
            }
            MPI_Send(gpu_pointer(heap + MIB), 1, type, 1 - sender, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(gpu_pointer(heap + MIB), 1, type, sender, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            for (size_t i = 0; i < blocks; i++) {
                const test_buffer_t block = buffer_at(2 * i * chunk_size + MIB, length);

                test_buffer_read(&block, 0, bytes + i * length, length);
            }
            test_pattern_expect(bytes, blocks * length, seed, 0);
        }
        MPI_Type_free(&type);
    }
    for (size_t i = 1; i < chunks; i += 2) {
        map_chunks(i, i + 1);
    }
    close_heap(chunks);
}

static pthread_t unmapper;
static useconds_t unmapper_delay;

static void *replace_second_chunk(void *unused)
{
    (void)unused;
    usleep(unmapper_delay);
    unmap_chunks(1, 2);
    map_chunks(1, 2);
    return NULL;
}

static void start_unmapper(void)
{
    CHECK_EQ(pthread_create(&unmapper, NULL, replace_second_chunk, NULL), 0);
}

/* The message has no data in the second chunk, so the program may unmap that while the receiver
 * asks for it. Exports and unmaps each take overlap_us. The unmap begins first amid the export of
 * the first chunk, and then amid that of the second. */
static void another_thread_unmaps_a_gap(void)
{
    const useconds_t overlap = (useconds_t)test_number_option("overlap_us", 0);

    gpu_round_trip(TEST_POOL, LARGE);
    for (unmapper_delay = overlap / 2; unmapper_delay < 2 * overlap; unmapper_delay += overlap) {
        open_heap();
        gpu_barrier();
        (void)pass_pieces(0, 2, start_unmapper);
        CHECK(test_rank != 0 || pthread_join(unmapper, NULL) == 0);
        CHECK(pass_pieces(0, 2, NULL));
        close_heap(chunks);
        gpu_barrier();
    }
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        TEST(each_chunk_is_mapped_once),    TEST(a_free_closes_what_peers_have_freed),
        TEST(a_buffer_spans_many_mappings), TEST(mappings_beyond_the_kept_descriptors_are_bounced),
        TEST(gaps_have_no_memory),          TEST(another_thread_unmaps_a_gap),
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
