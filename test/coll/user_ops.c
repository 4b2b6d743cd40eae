/* An operator of the program's, on datatypes whose elements do not lie between one origin and the
 * next. Options: memory=KIND (device); host_ranks=N, the first ranks that pass host memory anyway;
 * pinned=0 if no memory can be pinned. */
#include "config.h"

#include "coll/draw.h"

#include <stdlib.h>
#include <string.h>

enum {
    GAP = -7,
    MARGIN = 2048, /* ints on either side of the elements' origins */
    SEVERAL_PIECES = 140001
};

/* An element is two runs of ints. All numbers count ints. */
typedef struct {
    const char *name;
    int starts[2];
    int run;
    int extent;
} layout_t;

static layout_t layout;
static MPI_Datatype layout_type;
static test_memory_t own_memory;

/* A kernel could use the address. */
static void expect_reachable(const int *address)
{
#if SMIPC_HAVE_CUDA
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    CUdeviceptr on_device = 0;
    void *value = &on_device;
    if (TEST_PAGEABLE != own_memory && 0 != test_number_option("pinned", 1)) {
        CU(cuPointerGetAttributes, 1, &attribute, &value, (uintptr_t)address);
        CHECK_EQ(on_device, (uintptr_t)address);
    }
#else
    (void)address;
#endif
}

/* Where a value of the packed data lies. */
static ptrdiff_t place_of(int index)
{
    return (ptrdiff_t)(index / (2 * layout.run)) * layout.extent +
           layout.starts[index / layout.run % 2] + index % layout.run;
}

static int values_in(int count)
{
    return 2 * layout.run * count;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature */
static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    const int *from = in;
    int *to = inout;
    CHECK(layout_type == *type);
    for (int i = 0; i < values_in(*count); i++) {
        if (0 == i || values_in(*count) - 1 == i) {
            expect_reachable(&from[place_of(i)]);
            expect_reachable(&to[place_of(i)]);
        }
        to[place_of(i)] += from[place_of(i)];
    }
}

static void use_layout(layout_t chosen)
{
    MPI_Datatype runs = MPI_DATATYPE_NULL;
    layout = chosen;
    MPI_Type_create_indexed_block(2, layout.run, layout.starts, MPI_INT, &runs);
    MPI_Type_create_resized(runs, 0, layout.extent * (MPI_Aint)sizeof(int), &layout_type);
    MPI_Type_commit(&layout_type);
    MPI_Type_free(&runs);
    own_memory =
        test_rank < (int)test_number_option("host_ranks", 0) ? TEST_PAGEABLE : trial_memory;
}

typedef struct {
    test_buffer_t buffer;
    int *image; /* what it should hold */
    size_t origin;
} operand_t;

static operand_t operand_create(int count)
{
    const size_t reach = (size_t)count * (size_t)abs(layout.extent);
    const size_t length = reach + 2 * (size_t)MARGIN;
    const operand_t operand = {test_buffer_alloc(own_memory, length * sizeof(int), 0),
                               test_calloc(length, sizeof(int)),
                               MARGIN + (layout.extent < 0 ? reach : 0)};
    for (size_t i = 0; i < length; i++) {
        operand.image[i] = GAP;
    }
    return operand;
}

/* Sets `count` elements to the sums over ranks [first, end), from element `skipped` on. */
static void operand_set(const operand_t *operand, int count, int skipped, int first, int end)
{
    for (int i = 0; i < values_in(count); i++) {
        operand->image[(ptrdiff_t)operand->origin + place_of(i)] =
            (end - first) * (values_in(skipped) + i) + (end - first) * (first + end - 1) / 2;
    }
}

static void *operand_upload(const operand_t *operand)
{
    test_buffer_write(&operand->buffer, 0, operand->image, operand->buffer.size);
    return operand->buffer.data + operand->origin * sizeof(int);
}

static void operand_check_and_free(operand_t *operand)
{
    uint8_t *actual = test_buffer_snapshot(&operand->buffer);
    test_bytes_expect(actual, (const uint8_t *)operand->image, operand->buffer.size);
    free(actual);
    free(operand->image);
    test_buffer_free(&operand->buffer);
}

static void reduce(collective_t collective, form_t form, int count, MPI_Op op)
{
    const bool scatters = REDUCE_SCATTER == collective || REDUCE_SCATTER_BLOCK == collective;
    const int inputs = scatters ? count * test_ranks : count;
    const int root = test_ranks - 1;
    operand_t send = operand_create(inputs);
    operand_t receive = operand_create(count);
    test_describe("%s, form %d, %d x %s", collective_name(collective), form, count, layout.name);
    operand_set(&send, inputs, 0, test_rank, test_rank + 1);

    call_t call = {collective,
                   form,
                   MPI_COMM_WORLD,
                   root,
                   op,
                   .send = {.address = operand_upload(&send)},
                   .receive = {operand_upload(&receive), .types = {layout_type}}};
    for (int rank = 0; rank < test_ranks; rank++) {
        call.receive.counts[rank] = count;
    }
    const bool has_result =
        REDUCE == collective ? root == test_rank : EXSCAN != collective || 0 != test_rank;
    call.receive.address = has_result ? call.receive.address : NULL;
    call_complete(&call);
    operand_set(&receive, has_result ? count : 0, scatters ? test_rank * count : 0, 0,
                SCAN == collective     ? test_rank + 1
                : EXSCAN == collective ? test_rank
                                       : test_ranks);
    operand_check_and_free(&send);
    operand_check_and_free(&receive);
}

static const layout_t layouts[] = {
    {"dense", {0, 1}, 1, 2},
    {"after its origin", {1024, 1025}, 1, 2},
    {"before its origin", {-1024, -1022}, 1, 3},
    {"interleaved", {0, 1025}, 1, 2},
    {"descending", {0, 1}, 1, -2},
};

/* Open MPI chooses its algorithm by the size, and by whether the operator commutes. */
static void test_layouts(void)
{
    MPI_Op ops[2];
    MPI_Op_create(add, true, &ops[0]);
    MPI_Op_create(add, false, &ops[1]);
    for (size_t i = 0; i < TEST_COUNT(layouts); i++) {
        use_layout(layouts[i]);
        for (collective_t collective = FIRST_REDUCTION; collective < COLLECTIVES; collective++) {
            for (form_t form = 0; form < FORMS; form++) {
                reduce(collective, form, 2 + (int)i, ops[(i + form) % 2]);
                reduce(collective, form, BLOCKING == form ? MANY : FEW, ops[0]);
            }
        }
        reduce(ALLREDUCE, BLOCKING, 2000, ops[0]);
        reduce(ALLREDUCE, 1 + i % 2, MANY, ops[0]);
        MPI_Type_free(&layout_type);
    }
    MPI_Op_free(&ops[0]);
    MPI_Op_free(&ops[1]);
}

static void reduce_locally(layout_t chosen, int count)
{
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create(add, true, &op);
    use_layout(chosen);
    test_describe("%d x %s", count, layout.name);
    operand_t in = operand_create(count);
    operand_t inout = operand_create(count);
    operand_set(&in, count, 0, 0, 1);
    operand_set(&inout, count, 0, 1, 2);
    MPI_Reduce_local(operand_upload(&in), operand_upload(&inout), count, layout_type, op);
    operand_set(&inout, count, 0, 0, 2);
    operand_check_and_free(&in);
    operand_check_and_free(&inout);
    MPI_Type_free(&layout_type);
    MPI_Op_free(&op);
}

static void test_local(void)
{
    for (size_t i = 0; i < TEST_COUNT(layouts); i++) {
        reduce_locally(layouts[i], FEW);
        reduce_locally(layouts[i], SEVERAL_PIECES);
    }
}

/* One element is more than the operator is otherwise given at once. */
static void test_large_element(void)
{
    reduce_locally((layout_t){"large", {1, 300002}, 300000, 600002}, 2);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {
        {"layouts", test_layouts},
        {"local", test_local},
        {"large_element", test_large_element},
    };
    return trials_main(argc, argv, tests, TEST_COUNT(tests));
}
