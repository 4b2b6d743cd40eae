/* The 16-bit types wherever else a predefined datatype can go. Takes memory=KIND. */
#include "config.h"

#include "api/formats.h"

#include <smipc.h>
#include <stdlib.h>
#include <string.h>

enum {
    COUNT = 3000
};

static test_buffer_t allocate(size_t elements)
{
    return test_buffer_alloc(test_memory_from_name(test_option("memory", "host")), 2 * elements, 0);
}

static void for_each_format(void (*test)(const format_t *))
{
    for (int i = 0; i < FORMATS; i++) {
        const format_t format = format_at(i);

        test_describe("%s", format.name);
        test(&format);
    }
}

static void describe(const format_t *format)
{
    MPI_Datatype type = format->type;
    MPI_Aint lower = -1;
    MPI_Aint extent = 0;
    int numbers[4];

    MPI_Type_size(type, &numbers[0]);
    MPI_Type_get_extent(type, &lower, &extent);
    CHECK(numbers[0] == 2 && lower == 0 && extent == 2);
    MPI_Type_get_envelope(type, &numbers[0], &numbers[1], &numbers[2], &numbers[3]);
    CHECK_EQ(numbers[3], MPI_COMBINER_NAMED);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(type)) == type);
    CHECK_MPI_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE);

    const MPI_Op undefined[] = {MPI_LAND, MPI_BAND, MPI_LOR,    MPI_BOR,
                                MPI_LXOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
    for (size_t i = 0; i < TEST_COUNT(undefined); i++) {
        CHECK_MPI_ERROR(MPI_Allreduce(MPI_IN_PLACE, numbers, 1, type, undefined[i], MPI_COMM_WORLD),
                        MPI_ERR_OP);
    }
}

static void handles(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length = 0;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for_each_format(describe);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    CHECK(MPIX_C_FLOAT16 == smipc_float16_type() && MPIX_C_FLOAT16 != MPIX_BFLOAT16);
    MPI_Type_get_name(MPIX_BFLOAT16, name, &length);
    CHECK(strcmp(name, "MPIX_BFLOAT16") == 0);
}

/* The neighbours of the entries that smipc takes in the tables of Open MPI. */
static void no_type_is_displaced(void)
{
    bool truths[2] = {true, test_rank == 0};
    long double _Complex number = test_rank + 1;
    uint16_t integer = 0x3c00;

    MPI_Allreduce(MPI_IN_PLACE, &truths[0], 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &truths[1], 1, MPI_CXX_BOOL, MPI_LOR, MPI_COMM_WORLD);
    CHECK(truths[0] && truths[1]);
    MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_CXX_LONG_DOUBLE_COMPLEX, MPI_SUM, MPI_COMM_WORLD);
    CHECK(2 * number == test_ranks * test_ranks * (test_ranks + 1));
    MPI_Allreduce(MPI_IN_PLACE, &integer, 1, MPI_UINT16_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(integer, (uint16_t)(0x3c00 * test_ranks));
}

/* Every other element goes to the next rank. The bits, NaNs' too, must not change. */
static void exchange(const format_t *format)
{
    const int next = (test_rank + 1) % test_ranks;
    const int previous = (test_rank + test_ranks - 1) % test_ranks;
    test_buffer_t spread = allocate(2 * COUNT);
    test_buffer_t dense = allocate(COUNT);
    MPI_Datatype vector = MPI_DATATYPE_NULL;
    uint16_t sent[2 * COUNT];
    MPI_Status status;
    int count = 0;

    MPI_Type_vector(COUNT, 1, 2, format->type, &vector);
    MPI_Type_commit(&vector);
    test_buffer_fill(&spread, (uint64_t)test_rank, spread.size);
    MPI_Sendrecv(spread.data, 1, vector, next, 0, dense.data, COUNT, format->type, previous, 0,
                 MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, format->type, &count);
    CHECK_EQ(count, COUNT);
    MPI_Get_elements(&status, vector, &count);
    CHECK_EQ(count, COUNT);
    MPI_Type_free(&vector);

    uint16_t *received = (uint16_t *)test_buffer_snapshot(&dense);

    test_pattern_fill(sent, sizeof(sent), (uint64_t)previous, 0);
    for (size_t i = 0; i < COUNT; i++) {
        CHECK_EQ(received[i], sent[2 * i]);
    }
    free(received);

    MPI_Bcast(spread.data, 2 * COUNT, format->type, 0, MPI_COMM_WORLD);
    test_buffer_expect(&spread, 0, spread.size);
    test_buffer_free(&spread);
    test_buffer_free(&dense);
}

static void messages(void)
{
    for_each_format(exchange);
}

static void in_a_struct(const format_t *format)
{
    const int lengths[] = {1, 1};
    const MPI_Aint places[] = {0, 2};
    const MPI_Datatype members[] = {format->type, MPI_CHAR};
    MPI_Datatype contents[2];
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Aint addresses[2];
    int integers[3];

    MPI_Type_create_struct(2, lengths, places, members, &type);
    MPI_Type_get_extent(type, &addresses[0], &addresses[1]);
    CHECK_EQ(addresses[1], 4);
    MPI_Type_get_contents(type, 3, 2, 2, integers, addresses, contents);
    CHECK(contents[0] == format->type);
    MPI_Type_free(&type);
    MPI_Type_dup(format->type, &type);
    MPI_Type_free(&type);
}

static void derived_types(void)
{
    for_each_format(in_a_struct);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature */
static void exclusive_or(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPIX_C_FLOAT16 || *type == MPIX_BFLOAT16);
    for (int i = 0; i < *count; i++) {
        ((uint16_t *)inout)[i] ^= ((const uint16_t *)in)[i];
    }
}

static void reduce_by_own_operator(const format_t *format)
{
    test_buffer_t buffer = allocate(1);
    uint16_t bits = (uint16_t)(1U << test_rank);
    MPI_Op op = MPI_OP_NULL;

    MPI_Op_create(exclusive_or, true, &op);
    test_buffer_write(&buffer, 0, &bits, sizeof(bits));
    MPI_Allreduce(MPI_IN_PLACE, buffer.data, 1, format->type, op, MPI_COMM_WORLD);
    test_buffer_read(&buffer, 0, &bits, sizeof(bits));
    CHECK_EQ(bits, (1U << test_ranks) - 1);
    MPI_Op_free(&op);
    test_buffer_free(&buffer);
}

static void own_operator(void)
{
    for_each_format(reduce_by_own_operator);
}

/* Rank 0's window has, for each operator, two elements with a gap between them. */
static void accumulate(const format_t *format)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_REPLACE};
    const float results[] = {-1.5F + 2.0F * (float)test_ranks, -1.5F * (float)(1 << test_ranks),
                             -1.5F, 2, 2};
    const uint16_t two[] = {format_bits(format, 2), format_bits(format, 2)};
    uint16_t *elements = NULL;
    MPI_Datatype vector = MPI_DATATYPE_NULL;
    MPI_Win window = MPI_WIN_NULL;

    MPI_Type_vector(2, 1, 2, format->type, &vector);
    MPI_Type_commit(&vector);
    MPI_Win_allocate(TEST_COUNT(ops) * 8, 2, MPI_INFO_NULL, MPI_COMM_WORLD, &elements, &window);
    for (size_t i = 0; i < 4 * TEST_COUNT(ops); i++) {
        elements[i] = format_bits(format, -1.5F);
    }
    MPI_Win_fence(0, window);
    for (int i = 0; i < (int)TEST_COUNT(ops); i++) {
        MPI_Accumulate(two, 2, format->type, 0, 4 * i, 1, vector, ops[i], window);
        MPI_Accumulate(two, 1, format->type, 0, 4 * i + 3, 1, format->type, ops[i], window);
    }
    MPI_Win_fence(0, window);
    for (size_t i = 0; test_rank == 0 && i < 4 * TEST_COUNT(ops); i++) {
        format_expect(format, elements[i], i % 4 == 1 ? -1.5F : results[i / 4], i);
    }
    MPI_Win_free(&window);
    MPI_Type_free(&vector);
}

static void one_sided(void)
{
    for_each_format(accumulate);
}

/* Small integers, whose sums are exact even if Open MPI's own algorithms round at every step. */
static void sum_integers(const format_t *format)
{
    uint16_t bits[2][2] = {{format_bits(format, (float)test_rank), format_bits(format, -3)}};
    MPI_Request request = MPI_REQUEST_NULL;

    MPI_Iallreduce(bits[0], bits[1], 2, format->type, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, bits[0], 2, format->type, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < 2; i++) {
        format_expect(format, bits[i][0], (float)(test_ranks * (test_ranks - 1)) / 2, 0);
        format_expect(format, bits[i][1], -3.0F * (float)test_ranks, 1);
    }
}

static void small_sums(void)
{
    for_each_format(sum_integers);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"handles", handles},           {"no_type_is_displaced", no_type_is_displaced},
        {"messages", messages},         {"derived_types", derived_types},
        {"own_operator", own_operator}, {"one_sided", one_sided},
        {"small_sums", small_sums},
    };

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
