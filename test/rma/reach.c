/* Which bytes an access reaches, when its two sides differ in length or its target is in several
 * regions. Options: those of rma/common.h. */
#include "config.h"

#include "rma/common.h"

#include <stdlib.h>
#include <string.h>

enum {
    WORDS = 4096, /* of every buffer */
    SIZE = WORDS * sizeof(long),
    WINDOW_VALUES = 1000000, /* word i starts as this plus i; the origin's start as i */
    FEW = 6,
    MANY = 900 /* more than osc/rdma accumulates at once */
};

typedef enum {
    PUT,
    GET,
    SUM,
    REPLACE,
    FETCH_AND_SUM,
    FETCH_MORE_THAN_SUM, /* the operand is one word short */
    VERBS
} verb_t;

/* Some of a buffer's words. */
typedef struct {
    MPI_Datatype type;
    int count;
    int first;
    int stride;
} side_t;

static side_t adjacent(int words)
{
    return (side_t){MPI_LONG, words, 0, 1};
}

static side_t every_other(int words)
{
    side_t side = {.count = 1, .stride = 2};

    MPI_Type_vector(words, 1, side.stride, MPI_LONG, &side.type);
    MPI_Type_commit(&side.type);
    return side;
}

static void free_side(side_t *side)
{
    if (side->type != MPI_LONG) {
        MPI_Type_free(&side->type);
    }
}

static long *reset(const test_buffer_t *buffer, long base)
{
    long *values = test_calloc(WORDS, sizeof(long));

    for (long i = 0; i < WORDS; i++) {
        values[i] = base + i;
    }
    test_buffer_write(buffer, 0, values, SIZE);
    return values;
}

static void expect_and_free(const test_buffer_t *buffer, long *expected)
{
    uint8_t *actual = test_buffer_snapshot(buffer);

    test_bytes_expect(actual, expected, SIZE);
    free(actual);
    free(expected);
}

static int operand_words(verb_t verb, int words)
{
    return verb == GET ? 0 : verb == FETCH_MORE_THAN_SUM ? words - 1 : words;
}

/* The result and the target may have more than `words`. */
static int issue(verb_t verb, int words, const test_buffer_t own[2], side_t result, int rank,
                 MPI_Aint at, side_t target, MPI_Win win)
{
#define OPERAND own[0].data, operand_words(verb, words), MPI_LONG
#define RESULT own[1].data, result.count, result.type
#define TARGET rank, at, target.count, target.type
    switch (verb) {
    case PUT:
        return MPI_Put(OPERAND, TARGET, win);
    case GET:
        return MPI_Get(RESULT, TARGET, win);
    case FETCH_AND_SUM:
    case FETCH_MORE_THAN_SUM:
        return MPI_Get_accumulate(OPERAND, RESULT, TARGET, MPI_SUM, win);
    default:
        return MPI_Accumulate(OPERAND, TARGET, verb == SUM ? MPI_SUM : MPI_REPLACE, win);
    }
}

static bool fetches(verb_t verb)
{
    return verb == GET || verb >= FETCH_AND_SUM;
}

/* Every rank makes the same access, so each knows what must become of its own window. */
static void check_access(const rma_window_t *window, int rank, verb_t verb, int words,
                         side_t result, side_t target)
{
    test_buffer_t own[] = {rma_origin(SIZE), rma_origin(SIZE)};
    long *operands = reset(&own[0], 0);
    long *results = reset(&own[1], 0);
    long *targets = reset(&window->memory, WINDOW_VALUES);

    test_describe("verb %d, %d words, strides %d and %d", (int)verb, words, result.stride,
                  target.stride);
    MPI_Win_fence(0, window->win);
    issue(verb, words, own, result, rank, rma_at(window, rank, (size_t)target.first * sizeof(long)),
          target, window->win);
    MPI_Win_fence(0, window->win);
    for (ptrdiff_t i = 0; i < words; i++) {
        long *word = &targets[target.first + i * target.stride];

        if (fetches(verb)) {
            results[i * result.stride] = *word;
        }
        if (i < operand_words(verb, words)) {
            *word = operands[i] + (verb == PUT || verb == REPLACE ? 0 : *word);
        }
    }
    expect_and_free(&own[0], operands);
    expect_and_free(&own[1], results);
    expect_and_free(&window->memory, targets);
    test_buffer_free(&own[0]);
    test_buffer_free(&own[1]);
    free_side(&result);
    free_side(&target);
}

/* As in a message, the side that receives may be the longer. */
static void room_to_spare(void)
{
    rma_window_t window = rma_window_of_zeros(SIZE);

    for (int trial = 0; trial < 4 * VERBS; trial++) {
        const verb_t verb = (verb_t)(trial / 4);
        const int words = trial % 2 == 0 ? FEW : MANY;
        side_t (*const shape)(int) = trial / 2 % 2 == 0 ? adjacent : every_other;

        check_access(&window, rma_next(), verb, words, shape(words + 3),
                     shape(fetches(verb) ? words : words + 3));
    }
    rma_window_free(&window);
}

/* A dynamic window of rma/common.h has its two halves attached apart. */
static void adjacent_regions(void)
{
    rma_window_t window = rma_window_of_zeros(SIZE);

    for (int trial = 0; trial < 4 * VERBS; trial++) {
        const int words = trial % 2 == 0 ? FEW : MANY;
        side_t target = (trial / 2 % 2 == 0 ? adjacent : every_other)(words);

        target.first = WORDS / 2 - words / 2;
        check_access(&window, trial % 3 == 0 ? test_rank : rma_next(), (verb_t)(trial / 4), words,
                     adjacent(words), target);
    }
    rma_window_free(&window);
}

static int sum_at(const MPI_Aint *addresses, int count, const test_buffer_t *operand, MPI_Win win)
{
    MPI_Datatype type = MPI_DATATYPE_NULL;

    MPI_Type_create_hindexed_block(count, 1, addresses, MPI_LONG, &type);
    MPI_Type_commit(&type);
    MPI_Win_lock(MPI_LOCK_SHARED, rma_next(), 0, win);

    const int started =
        MPI_Accumulate(operand->data, count, MPI_LONG, rma_next(), 0, 1, type, MPI_SUM, win);
    const int ended = MPI_Win_unlock(rma_next(), win);

    MPI_Type_free(&type);
    return started != MPI_SUCCESS ? started : ended;
}

/* One datatype has addresses in two allocations, of which only the first halves are attached. */
static void distant_regions(void)
{
    const test_memory_t kind = rma_kind("memory", (size_t)test_rank);
    test_buffer_t regions[] = {test_buffer_alloc(kind, SIZE, 0), test_buffer_alloc(kind, SIZE, 0)};
    test_buffer_t operand = rma_origin(SIZE);
    long *expected[] = {reset(&regions[0], WINDOW_VALUES), reset(&regions[1], WINDOW_VALUES)};
    MPI_Aint own[2];
    MPI_Aint next[3];
    MPI_Win win = MPI_WIN_NULL;

    free(reset(&operand, 1));
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int i = 0; i < 2; i++) {
        CHECK_MPI(MPI_Win_attach(win, regions[i].data, SIZE / 2));
        MPI_Get_address(regions[i].data, &own[i]);
        expected[i][0] += 1 + i;
    }
    MPI_Sendrecv(own, 2, MPI_AINT, rma_previous(), 0, next, 2, MPI_AINT, rma_next(), 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    next[2] = (next[0] < next[1] ? next[0] : next[1]) + SIZE / 2; /* between the regions */
    CHECK_MPI_ERROR(sum_at(next, 3, &operand, win), MPI_ERR_RMA_RANGE);
    CHECK_MPI(sum_at(next, 2, &operand, win));
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 2; i++) {
        CHECK_MPI(MPI_Win_detach(win, regions[i].data));
        expect_and_free(&regions[i], expected[i]);
        test_buffer_free(&regions[i]);
    }
    CHECK_MPI(MPI_Win_free(&win));
    test_buffer_free(&operand);
}

int main(int argc, char **argv)
{
    static const test_entry_t tests[] = {TEST(room_to_spare), TEST(adjacent_regions),
                                         TEST(distant_regions)};

    return test_main(argc, argv, tests, TEST_COUNT(tests));
}
