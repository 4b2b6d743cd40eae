/* Every predefined operator on every type that it is defined for, at the type's extreme values.
 * Options: those of rma/common.h, where `origin` is also the memory of the collectives, and
 * repeats=N for longer buffers. */
#include "config.h"

#include "ops/reference.h"
#include "rma/common.h"

#include <stdlib.h>

typedef struct {
    format_t format;
    const char *op_name;
    MPI_Op op;
} trial_t;

static test_buffer_t input;
static test_buffer_t output;
static rma_window_t window;

static void describe(const trial_t *trial, const char *call)
{
    test_describe("%s, %s on %s", call, trial->op_name, trial->format.number.name);
}

static void try_all(void (*check)(const trial_t *trial), bool is_one_sided)
{
    format_t format;

    for (size_t type = 0; reference_format(type, &format); type++) {
        if (format.extent == 0) {
            continue;
        }
        for (size_t i = 0; i < predefined_op_count; i++) {
            if ((predefined_ops[i].classes & format.number.class) != 0) {
                check(&(trial_t){format, predefined_ops[i].name, predefined_ops[i].op});
            }
        }
        if (is_one_sided) {
            check(&(trial_t){format, "MPI_REPLACE", MPI_REPLACE});
            check(&(trial_t){format, "MPI_NO_OP", MPI_NO_OP});
        }
    }
}

static void allocate_buffers(size_t count)
{
    input = rma_origin(count * LARGEST_EXTENT);
    output = rma_origin(count * LARGEST_EXTENT);
}

static void free_buffers(void)
{
    test_buffer_free(&input);
    test_buffer_free(&output);
}

static value_t *operands_of(const trial_t *trial, size_t count, int rank, int ranks)
{
    value_t *values = test_calloc(count, sizeof(*values));

    for (size_t i = 0; i < count; i++) {
        values[i] = reference_operand(&trial->format, trial->op, i, rank, ranks);
    }
    return values;
}

static void upload(const trial_t *trial, const test_buffer_t *buffer, const value_t *values,
                   size_t count)
{
    void *array = test_calloc(count, trial->format.extent);

    for (size_t i = 0; i < count; i++) {
        reference_store(&trial->format, array, i, values[i]);
    }
    test_buffer_write(buffer, 0, array, count * trial->format.extent);
    free(array);
}

static void expect(const trial_t *trial, const test_buffer_t *buffer, const value_t *values,
                   size_t count)
{
    void *array = test_calloc(count, trial->format.extent);

    test_buffer_read(buffer, 0, array, count * trial->format.extent);
    for (size_t i = 0; i < count; i++) {
        reference_expect(&trial->format, array, i, values[i]);
    }
    free(array);
}

/* Over the first `last + 1` of the ranks. */
static value_t *totals_of(const trial_t *trial, size_t count, int last, int ranks)
{
    value_t *totals = operands_of(trial, count, 0, ranks);

    for (int rank = 1; rank <= last; rank++) {
        for (size_t i = 0; i < count; i++) {
            totals[i] =
                reference_combine(&trial->format, trial->op, totals[i],
                                  reference_operand(&trial->format, trial->op, i, rank, ranks));
        }
    }
    return totals;
}

static size_t block_count(void)
{
    return COMBINATIONS * test_number_option("repeats", 1);
}

static void check_local(const trial_t *trial)
{
    const size_t count = block_count();
    value_t *first = operands_of(trial, count, 0, 2);
    value_t *second = operands_of(trial, count, 1, 2);
    value_t *totals = totals_of(trial, count, 1, 2);

    describe(trial, "MPI_Reduce_local");
    upload(trial, &input, first, count);
    upload(trial, &output, second, count);
    MPI_Reduce_local(input.data, output.data, (int)count, trial->format.number.type, trial->op);
    expect(trial, &output, totals, count);
    free(first);
    free(second);
    free(totals);
}

static void local(void)
{
    allocate_buffers(block_count());
    try_all(check_local, false);
    free_buffers();
}

static void check_collectives(const trial_t *trial)
{
    const size_t block = block_count();
    const size_t count = block * (size_t)test_ranks;
    value_t *own = operands_of(trial, count, test_rank, test_ranks);
    value_t *totals = totals_of(trial, count, test_ranks - 1, test_ranks);
    value_t *prefixes = totals_of(trial, count, test_rank, test_ranks);
    MPI_Request request = MPI_REQUEST_NULL;

#define ARGUMENTS(count) input.data, output.data, (int)(count), trial->format.number.type, trial->op
    upload(trial, &input, own, count);

    describe(trial, "MPI_Allreduce");
    MPI_Allreduce(ARGUMENTS(count), MPI_COMM_WORLD);
    expect(trial, &output, totals, count);

    describe(trial, "MPI_Scan");
    MPI_Scan(ARGUMENTS(count), MPI_COMM_WORLD);
    expect(trial, &output, prefixes, count);

    describe(trial, "MPI_Reduce");
    MPI_Reduce(ARGUMENTS(count), 0, MPI_COMM_WORLD);
    expect(trial, &output, test_rank == 0 ? totals : prefixes, count);

    describe(trial, "MPI_Reduce_scatter_block");
    MPI_Reduce_scatter_block(ARGUMENTS(block), MPI_COMM_WORLD);
    expect(trial, &output, totals + block * (size_t)test_rank, block);

    describe(trial, "MPI_Iallreduce");
    upload(trial, &output, own, count);
    MPI_Iallreduce(MPI_IN_PLACE, output.data, (int)count, trial->format.number.type, trial->op,
                   MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect(trial, &output, totals, count);
    free(own);
    free(totals);
    free(prefixes);
}

static void collectives(void)
{
    allocate_buffers(block_count() * (size_t)test_ranks);
    try_all(check_collectives, false);
    free_buffers();
}

/* One call's part of the buffers. With a stride, the target and the result have derived types with
 * gaps, and the operand has one that starts after its origin. */
typedef struct {
    bool fetches;
    int count;
    int stride; /* in elements, or 0 for a predefined type */
} access_t;

/* A few elements take other paths than many. Each starts at a multiple of 8, as rma_at needs. */
static const access_t accesses[] = {
    {true, 1, 0},           {false, 1, 0}, {true, 30, 0},           {false, 30, 0},
    {true, 6, 2},           {false, 6, 2}, {true, COMBINATIONS, 0}, {false, COMBINATIONS, 0},
    {true, COMBINATIONS, 2}};

enum {
    ACCESS_ELEMENTS = 616
};

static size_t room_for(const access_t *access)
{
    const size_t used = (size_t)access->count * (access->stride == 0 ? 1 : (size_t)access->stride);

    return (used + 7) / 8 * 8;
}

static void accumulate(const trial_t *trial, const access_t *access, size_t first)
{
    const size_t offset = first * trial->format.extent;
    const MPI_Aint at = rma_at(&window, rma_next(), offset);
    const int count = access->stride == 0 ? access->count : 1;
    const uint8_t *operand = input.data + offset;
    MPI_Datatype element = trial->format.number.type;
    MPI_Datatype shifted = element;
    MPI_Datatype spread = element;

    if (access->stride != 0) {
        MPI_Type_create_indexed_block(1, access->count, (const int[]){1}, element, &shifted);
        MPI_Type_vector(access->count, 1, access->stride, element, &spread);
        MPI_Type_commit(&shifted);
        MPI_Type_commit(&spread);
    }
    if (!access->fetches) {
        MPI_Accumulate(operand, count, shifted, rma_next(), at, count, spread, trial->op,
                       window.win);
    } else if (access->count == 1) {
        MPI_Fetch_and_op(operand, output.data + offset, element, rma_next(), at, trial->op,
                         window.win);
    } else {
        MPI_Get_accumulate(operand, count, shifted, output.data + offset, count, spread, rma_next(),
                           at, count, spread, trial->op, window.win);
    }
    if (access->stride != 0) {
        MPI_Type_free(&shifted);
        MPI_Type_free(&spread);
    }
}

/* All ranks do the same to the next, so each knows what must become of its own window. */
static void check_accumulates(const trial_t *trial)
{
    value_t *targets = operands_of(trial, ACCESS_ELEMENTS, 0, 2);
    value_t *operands = operands_of(trial, ACCESS_ELEMENTS, 1, 2);
    value_t *results = operands_of(trial, ACCESS_ELEMENTS, 1, 2);
    size_t first = 0;

    describe(trial, "the accumulates");
    upload(trial, &window.memory, targets, ACCESS_ELEMENTS);
    upload(trial, &input, operands, ACCESS_ELEMENTS);
    upload(trial, &output, results, ACCESS_ELEMENTS);
    MPI_Win_fence(0, window.win);
    for (const access_t *access = accesses; access < accesses + TEST_COUNT(accesses); access++) {
        CHECK(first + room_for(access) <= ACCESS_ELEMENTS);
        if (access->fetches || trial->op != MPI_NO_OP) {
            accumulate(trial, access, first);
        }
        for (size_t i = 0; i < (size_t)access->count; i++) {
            const size_t at = first + (access->stride == 0 ? i : i * (size_t)access->stride);

            results[at] = access->fetches ? targets[at] : results[at];
            targets[at] = reference_combine(&trial->format, trial->op, targets[at],
                                            operands[first + i + (access->stride == 0 ? 0 : 1)]);
        }
        first += room_for(access);
    }
    MPI_Win_fence(0, window.win);
    expect(trial, &window.memory, targets, ACCESS_ELEMENTS);
    describe(trial, "the results of the accumulates");
    expect(trial, &output, results, ACCESS_ELEMENTS);
    free(targets);
    free(operands);
    free(results);
}

static void accumulates(void)
{
    window = rma_window_of_zeros((size_t)ACCESS_ELEMENTS * LARGEST_EXTENT);
    allocate_buffers(ACCESS_ELEMENTS);
    try_all(check_accumulates, true);
    rma_window_free(&window);
    free_buffers();
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(local), TEST(collectives), TEST(accumulates)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
