/* Collective cases that a trial cannot express. */
#include "config.h"

#include "coll/image.h"
#include "coll/trial.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum {
    FEW = 50,
    MANY = 20000
};

static const test_memory_t host_and_device[] = {TEST_PAGEABLE, TEST_DEVICE};

static image_t operand(MPI_Datatype type, MPI_Op op, uint64_t seed)
{
    const image_t image = image_create(FEW * type_extent(type), 0);
    void *packed = test_calloc(FEW, type_size(type));
    operands_fill(packed, FEW, type, op, seed);
    image_unpack(&image, 0, packed, FEW, type);
    free(packed);
    return image;
}

static void reduce_locally(MPI_Datatype type, MPI_Op op, const test_buffer_t *in_buffer,
                           const test_buffer_t *inout_buffer)
{
    image_t in = operand(type, op, 1);
    image_t inout = operand(type, op, 2);
    MPI_Reduce_local(image_upload(&in, in_buffer), image_upload(&inout, inout_buffer), FEW, type,
                     op);
    MPI_Reduce_local(in.origin, inout.origin, FEW, type, op);
    image_expect(&in, in_buffer);
    image_expect(&inout, inout_buffer);
    image_free(&in);
    image_free(&inout);
}

static void test_reduce_local(void)
{
    static const test_memory_t kinds[][2] = {{TEST_DEVICE, TEST_DEVICE},
                                             {TEST_PAGEABLE, TEST_DEVICE},
                                             {TEST_DEVICE, TEST_PAGEABLE},
                                             {TEST_POOL, TEST_VMM}};
    for (size_t i = 0; i < TEST_COUNT(kinds); i++) {
        test_describe("%s and %s", test_memory_name(kinds[i][0]), test_memory_name(kinds[i][1]));
        test_buffer_t in = test_buffer_alloc(kinds[i][0], 4096, 0);
        test_buffer_t inout = test_buffer_alloc(kinds[i][1], 4096, 0);
        reduce_locally(MPI_DOUBLE, MPI_SUM, &in, &inout);
        reduce_locally(MPI_2INT, MPI_MINLOC, &in, &inout);
        reduce_locally(triples[TRIPLE_SHUFFLED], op_compose, &in, &inout);
        test_buffer_free(&in);
        test_buffer_free(&inout);
    }
}

/* A request keeps its datatype, its operator and its communicator alive. */
static void free_handles_early(test_memory_t kind)
{
    for (form_t form = NONBLOCKING; form <= PERSISTENT; form++) {
        MPI_Datatype type = triples[TRIPLE_STRIDED];
        image_t expected = operand(type, op_compose, 0);
        for (int rank = 1; rank < test_ranks; rank++) {
            image_t next = operand(type, op_compose, (uint64_t)rank);
            MPI_Reduce_local(expected.origin, next.origin, FEW, type, op_compose);
            image_free(&expected);
            expected = next;
        }
        image_t own = operand(type, op_compose, (uint64_t)test_rank);
        test_buffer_t buffer = test_buffer_alloc(kind, own.size, 0);
        call_t call = {ALLREDUCE, form, .op = compose_create(), .send = {.address = MPI_IN_PLACE},
                       .receive = {image_upload(&own, &buffer), .counts = {FEW},
                                   .types = {triple_create(TRIPLE_STRIDED)}}};
        MPI_Comm_dup(MPI_COMM_WORLD, &call.comm);
        MPI_Request request = call_make(&call);
        MPI_Type_free(&call.receive.types[0]);
        MPI_Op_free(&call.op);
        MPI_Comm_free(&call.comm);
        /* This would take the place of anything that was really freed. */
        MPI_Datatype other_type = triple_create(TRIPLE_DENSE);
        request_complete(form, request);
        image_expect(&expected, &buffer);
        MPI_Type_free(&other_type);
        test_buffer_free(&buffer);
        image_free(&own);
        image_free(&expected);
    }
}

static void test_handles_freed_early(void)
{
    free_handles_early(TEST_DEVICE);
    free_handles_early(TEST_PAGEABLE);
}

/* Rank 0's call has to wait behind one on GPU memory, which the others start only later. By then
 * its arrays are gone, and its datatypes freed. */
static void test_queued_neighbours(void)
{
    const int before = (test_rank + test_ranks - 1) % test_ranks;
    const int after = (test_rank + 1) % test_ranks;
    const int sources[] = {before};
    const int destinations[] = {after};
    const int weights[] = {1};
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, FEW, 0);
    MPI_Comm ring = MPI_COMM_NULL;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, sources, weights, 1, destinations, weights,
                                   MPI_INFO_NULL, false, &ring);
    for (int variant = 0; variant < 3; variant++) {
        test_describe("variant %d", variant);
        const int sent[] = {-1, test_rank, variant};
        int received[] = {-1, -1, -1};
        MPI_Request requests[2];
        struct {
            int count;
            int displacement;
            MPI_Aint offset;
            MPI_Datatype type;
        } arrays = {2, 1, sizeof(int), MPI_DATATYPE_NULL};
        MPI_Type_dup(MPI_INT, &arrays.type);
        if (0 != test_rank) {
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        MPI_Ibcast(buffer.data, FEW, MPI_BYTE, 0, ring, &requests[0]);
        if (0 == variant) {
            MPI_Ineighbor_allgatherv(sent + 1, 2, arrays.type, received, &arrays.count,
                                     &arrays.displacement, arrays.type, ring, &requests[1]);
        } else if (1 == variant) {
            MPI_Ineighbor_alltoallv(sent, &arrays.count, &arrays.displacement, arrays.type,
                                    received, &arrays.count, &arrays.displacement, arrays.type,
                                    ring, &requests[1]);
        } else {
            MPI_Ineighbor_alltoallw(sent, &arrays.count, &arrays.offset, &arrays.type, received,
                                    &arrays.count, &arrays.offset, &arrays.type, ring,
                                    &requests[1]);
        }
        MPI_Type_free(&arrays.type);
        explicit_bzero(&arrays, sizeof(arrays));
        for (int rank = 1; 0 == test_rank && rank < test_ranks; rank++) {
            MPI_Send(NULL, 0, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(-1 == received[0] && before == received[1] && variant == received[2]);
    }
    MPI_Comm_free(&ring);
    test_buffer_free(&buffer);
}

/* Every rank gets the same block, which lies before the root's address. The root's staging holds
 * it once, so the sum of the counts may be more than a displacement can be. */
static void test_overlapping_blocks(void)
{
    const size_t size = test_number_option("size", FEW);
    test_buffer_t block = test_buffer_alloc(TEST_DEVICE, size, 0);
    for (form_t form = 0; form < FORMS; form++) {
        test_describe("form %d", form);
        call_t call = {SCATTERV, form, MPI_COMM_WORLD,
                       .send = {block.data + size, .types = {MPI_BYTE}},
                       .receive = {0 == test_rank ? MPI_IN_PLACE : block.data,
                                   .counts = {(int)size}, .types = {MPI_BYTE}}};
        for (int rank = 0; rank < test_ranks; rank++) {
            call.send.counts[rank] = (int)size;
            call.send.displacements[rank] = -(int)size;
        }
        test_buffer_fill(&block, form, 0 == test_rank ? size : 0);
        call_complete(&call);
        test_buffer_expect(&block, form, size);
    }
    test_buffer_free(&block);
}

static MPI_Datatype absolute_type(const test_buffer_t *buffer)
{
    const int length = (int)buffer->size;
    MPI_Aint address = 0;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Get_address(buffer->data, &address);
    MPI_Type_create_hindexed(1, &length, &address, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* From MPI_BOTTOM, each block can be an allocation of its own, here of alternating kinds. */
static void test_absolute_addresses(void)
{
    for (int i = 0; i < 2 * FORMS; i++) {
        const size_t size = i < FORMS ? FEW : 4 * MANY;
        test_describe("form %d, %zu bytes", i % FORMS, size);
        call_t call = {ALLTOALLW, i % FORMS, .comm = MPI_COMM_WORLD};
        test_buffer_t buffers[2 * MAX_PEERS];
        const int peers = test_ranks;
        for (int peer = 0; peer < peers; peer++) {
            test_buffer_t *outgoing = &buffers[peer];
            test_buffer_t *incoming = &buffers[MAX_PEERS + peer];
            *outgoing = test_buffer_alloc(host_and_device[peer % 2], size, 0);
            *incoming = test_buffer_alloc(host_and_device[peer % 2], size, 0);
            test_buffer_fill(outgoing, (uint64_t)test_rank * MAX_PEERS + peer, size);
            call.send.counts[peer] = call.receive.counts[peer] = 1;
            call.send.types[peer] = absolute_type(outgoing);
            call.receive.types[peer] = absolute_type(incoming);
        }
        call_complete(&call);
        for (int peer = 0; peer < peers; peer++) {
            test_buffer_expect(&buffers[MAX_PEERS + peer], (uint64_t)peer * MAX_PEERS + test_rank,
                               size);
            test_buffer_free(&buffers[peer]);
            test_buffer_free(&buffers[MAX_PEERS + peer]);
            MPI_Type_free(&call.send.types[peer]);
            MPI_Type_free(&call.receive.types[peer]);
        }
    }
}

/* A ring, whose neighbours are the rank before and the rank after. */
static void test_neighbours(void)
{
    const int periodic = true;
    MPI_Comm ring = MPI_COMM_NULL;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_ranks, &periodic, false, &ring);
    const int neighbours[] = {(test_rank + test_ranks - 1) % test_ranks,
                              (test_rank + 1) % test_ranks};
    MPI_Datatype type = triples[TRIPLE_SHUFFLED];
    const MPI_Datatype types[] = {type, type};
    for (int i = 0; i < 2 * 5 * FORMS; i++) {
        const int variant = i % 5;
        const bool gathers = variant < 2;
        const form_t form = i / 5 % FORMS;
        const int count = i < 5 * FORMS ? FEW : MANY;
        test_describe("variant %d, form %d, %d elements", variant, form, count);
        const size_t block = (size_t)count * type_extent(type);
        const int counts[] = {count, count};
        const int displacements[] = {0, count};
        const MPI_Aint offsets[] = {0, (MPI_Aint)block};
        image_t sent = image_create(2 * block, 0);
        image_t expected = image_create(2 * block, 0);
        test_buffer_t source = test_buffer_alloc(TEST_DEVICE, sent.size, 0);
        test_buffer_t target = test_buffer_alloc(TEST_DEVICE, sent.size, 0);
        void *out = image_upload(&expected, &target);
        for (size_t side = 0; side < 2; side++) {
            image_fill(&sent, side * block, 2 * (uint64_t)test_rank + side, count, type);
            image_fill(&expected, side * block,
                       2 * (uint64_t)neighbours[side] + (gathers ? 0 : 1 - side), count, type);
        }
        const void *in = image_upload(&sent, &source);

        MPI_Request request = MPI_REQUEST_NULL;
#define CALL_NEIGHBOURS(name, ...)                                                                 \
    CALL_IN_FORM(form, Neighbor_##name, neighbor_##name, &request, __VA_ARGS__, ring)
        if (0 == variant) {
            CALL_NEIGHBOURS(allgather, in, count, type, out, count, type);
        } else if (1 == variant) {
            CALL_NEIGHBOURS(allgatherv, in, count, type, out, counts, displacements, type);
        } else if (2 == variant) {
            CALL_NEIGHBOURS(alltoall, in, count, type, out, count, type);
        } else if (3 == variant) {
            CALL_NEIGHBOURS(alltoallv, in, counts, displacements, type, out, counts, displacements,
                            type);
        } else {
            CALL_NEIGHBOURS(alltoallw, in, counts, offsets, types, out, counts, offsets, types);
        }
        request_complete(form, request);
        image_expect(&expected, &target);
        test_buffer_free(&source);
        test_buffer_free(&target);
        image_free(&sent);
        image_free(&expected);
    }
    MPI_Comm_free(&ring);
}

/* Rank 0 has no memory for its operand, whose elements all lie in one place. Were it to return an
 * error, the others would wait for ever. */
static void test_staging_errors(void)
{
    test_buffer_t buffer = test_buffer_alloc(TEST_DEVICE, FEW, 0);
    MPI_Datatype repeated = MPI_DATATYPE_NULL;
    MPI_Datatype vast = MPI_DATATYPE_NULL;
    MPI_Request request = MPI_REQUEST_NULL;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Type_create_hvector(1 << 28, 1, 0, MPI_INT, &repeated);
    MPI_Type_create_resized(repeated, 0, 0, &vast);
    MPI_Type_commit(&vast);
    if (test_rank != 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (strcmp(test_option("call", "scan"), "scan") == 0) {
        MPI_Scan(MPI_IN_PLACE, buffer.data, 1 << 30, vast, op_add, MPI_COMM_WORLD);
    } else {
        MPI_Iscan(MPI_IN_PLACE, buffer.data, 1 << 30, vast, op_add, MPI_COMM_WORLD, &request);
    }
    FAIL("the job went on");
}

#if SMIPC_HAVE_CUDA
static long peak_host_kibibytes(void)
{
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_maxrss;
}

/* Only the blocks and their margins are ever touched, so the fake driver needs little memory. */
static void gather_far_apart(const test_buffer_t *buffer, form_t form, int count)
{
    MPI_Datatype type = triples[TRIPLE_STRIDED];
    const size_t extent = type_extent(type);
    const size_t stride =
        (buffer->size - (size_t)(MANY + FEW) * extent) / (test_ranks - 1) / extent;
    call_t call = {ALLGATHERV, form, MPI_COMM_WORLD,
                   .send = {.address = MPI_IN_PLACE, .types = {MPI_DATATYPE_NULL}},
                   .receive = {buffer->data + IMAGE_MARGIN, .types = {type}}};
    image_t blocks[MAX_PEERS];
    test_buffer_t places[MAX_PEERS];
    const int ranks = test_ranks;
    for (int rank = 0; rank < ranks; rank++) {
        call.receive.counts[rank] = count + rank;
        call.receive.displacements[rank] = (int)(stride * (size_t)rank);
        places[rank] = *buffer;
        places[rank].data += stride * (size_t)rank * extent;
        blocks[rank] = image_create((size_t)(count + rank) * extent, 0);
        image_upload(&blocks[rank], &places[rank]);
        image_fill(&blocks[rank], 0, (uint64_t)rank, count + rank, type);
        if (rank == test_rank) {
            image_upload(&blocks[rank], &places[rank]);
        }
    }
    CHECK(stride * (size_t)(ranks - 1) * extent > (size_t)4 << 30);
    call_complete(&call);
    for (int rank = 0; rank < ranks; rank++) {
        image_expect(&blocks[rank], &places[rank]);
        image_free(&blocks[rank]);
    }
}

static void test_far_displacements(void)
{
    CHECK(test_ranks > 1);
    test_buffer_t buffer = {.kind = TEST_DEVICE,
                            .size = ((size_t)4 << 30) + (16 << 20),
                            .context = test_cuda_context()};
    CUdeviceptr address = 0;
    CU(cuMemAlloc, &address, buffer.size);
    buffer.data = (uint8_t *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
    const long before = peak_host_kibibytes();
    for (form_t form = 0; form < FORMS; form++) {
        test_describe("form %d", form);
        gather_far_apart(&buffer, form, FEW);
        gather_far_apart(&buffer, form, MANY);
    }
    CHECK(peak_host_kibibytes() - before < 1 << 20);
    CU(cuMemFree, address);
}
#endif

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"reduce_local", test_reduce_local},
        {"handles_freed_early", test_handles_freed_early},
        {"absolute_addresses", test_absolute_addresses},
        {"neighbours", test_neighbours},
        {"queued_neighbours", test_queued_neighbours},
        {"overlapping_blocks", test_overlapping_blocks},
        {"staging_errors", test_staging_errors},
#if SMIPC_HAVE_CUDA
        {"far_displacements", test_far_displacements},
#endif
    };
    return elements_main(argc, argv, tests, TEST_COUNT(tests));
}
